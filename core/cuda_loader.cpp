#include "core/cuda_loader.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "core/activity.h"
#include "core/fail.h"
#include "core/own_folder.h"
#include "core/recorder.h"
#include "trainer/autograd.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

std::array<std::atomic<Backend*>, kMaxGpus> tested_backends;
std::atomic<bool> has_loaded = false;
// The one that this thread is testing, which no other may use yet.
thread_local Backend* backend_on_trial = nullptr;

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

std::string module_path(bool needs_driver) {
  if (const char* chosen = secure_getenv("TRAINER_CUDA_LIBRARY"); chosen != nullptr && *chosen != '\0') return chosen;
  const fs::path path = own_folder() / "libtrainer_cuda.so";
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    throw NoGpu(fmt::format("{} is missing: build libtrainer where nvcc and cuDNN are installed.", path.string()),
                has_nvidia_card());
  }
  // A machine with no driver is spared loading the rest.
  if (needs_driver && dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) fail_without_driver();
  return path;
}

const CudaModule& load_module(bool needs_driver) {
  const std::string path = module_path(needs_driver);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto* found =
      library != nullptr ? static_cast<const CudaModule*>(dlsym(library, "trainer_cuda_module")) : nullptr;
  if (found == nullptr) {
    fail<DeviceError>("the CUDA back end does not load ({}): build or install it together with libtrainer.", dlerror());
  }
  if (std::string_view(found->version) != TRAINER_VERSION) {
    fail<DeviceError>("{} has the version {} and libtrainer {}: install the two together.", path, found->version,
                      TRAINER_VERSION);
  }
  has_loaded = true;
  return *found;
}

/// In the caller's thread, which may be loading a library, and then holds a lock that a new thread would wait for.
void test_backend(const CudaModule& module, Backend* opened, int index) {
  Recorder::interrupt();
  const GradientScope tape(true);
  backend_on_trial = opened;
  const std::unique_ptr<Backend, void (*)(Backend*)> trial(opened, [](Backend*) { backend_on_trial = nullptr; });
  module.self_test(Device::cuda(index));
}

Backend& open_backend(int index) {
  struct Opened {
    std::mutex mutex;
    std::array<Backend*, kMaxGpus> backends{};
  };
  static Opened opened;
  const std::lock_guard lock(opened.mutex);
  Backend*& backend = opened.backends[index];
  const Activity activity("starting cuda:{1}", {}, index);
  if (backend == nullptr) backend = cuda_module().open(index);
  if (tested_backends[index] == nullptr) test_backend(cuda_module(), backend, index);
  tested_backends[index] = backend;
  return *backend;
}

}  // namespace

const CudaModule& cuda_module() {
  static const CudaModule& module = load_module(true);
  return module;
}

const CudaModule& cuda_module_anyway() { return load_module(false); }

bool has_loaded_cuda() { return has_loaded; }

void fail_without_driver() {
  throw NoGpu("no NVIDIA driver is loaded: install one, or in a container pass the GPU in (docker run --gpus all).",
              has_nvidia_card());
}

bool has_nvidia_card(const std::string& root) {
  std::error_code error;
  for (fs::directory_iterator entry(root + "/sys/bus/pci/devices", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    // Class 3 is the display controllers, which cards without a display belong to as well.
    if (first_word(entry->path() / "vendor") == "0x10de" && first_word(entry->path() / "class").starts_with("0x03")) {
      return true;
    }
  }
  return false;
}

int gpu_count() {
  try {
    return std::min(cuda_module().count(), kMaxGpus);
  } catch (const DeviceError&) {
    return 0;  // Asking for a GPU gives the reason.
  }
}

Backend& cuda_backend(int index) {
  if (index < 0 || index >= kMaxGpus) {
    fail<DeviceError>("cuda:{} cannot be used: GPUs are numbered from 0 to at most {}.", index, kMaxGpus - 1);
  }
  if (Backend* tested = tested_backends[index]) return *tested;
  if (backend_on_trial != nullptr) return *backend_on_trial;
  try {
    return open_backend(index);
  } catch (DeviceError& error) {
    error.add_context(fmt::format("cuda:{} cannot be used", index));
    throw;
  }
}

}  // namespace trainer
