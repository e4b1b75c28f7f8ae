#include "trainer/device.h"

#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "core/backend.h"
#include "core/cuda_loader.h"
#include "core/fail.h"
#include "core/launcher.h"
#include "trainer/memory.h"

namespace trainer {
namespace {

thread_local const Device* scoped_device = nullptr;

// The default device is a GPU's index or one of these.
constexpr int kCpu = -1;
constexpr int kNotChosen = -2;
std::atomic<int> default_index = kNotChosen;

int index_of(Device device) { return device.kind == Device::Kind::Cpu ? kCpu : device.index; }

/// The first GPU, but the processes that a launcher started on one machine take the GPUs in turn.
Device local_gpu() {
  const int local_rank = process_place().local_rank;
  return Device::cuda(local_rank == 0 ? 0 : local_rank % std::max(1, gpu_count()));
}

Device named_by_environment(const char* text) {
  try {
    const Device device = parse_device(text);
    backend(device);
    return device;
  } catch (Error& error) {
    error.add_context("TRAINER_DEVICE");
    throw;
  }
}

Device gpu_if_it_works() {
  try {
    const Device gpu = local_gpu();
    backend(gpu);
    return gpu;
  } catch (const DeviceError& error) {
    const auto* absent = dynamic_cast<const NoGpu*>(&error);
    if (absent == nullptr || (absent->card_seen && process_place().local_rank == 0)) {
      std::fprintf(stderr, "trainer: running on the CPU (TRAINER_DEVICE=cpu hides this), because %s\n", error.what());
    }
    return Device::cpu();
  }
}

Device default_device() {
  if (default_index == kNotChosen) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (int expected = kNotChosen; default_index == expected) {
      const char* text = std::getenv("TRAINER_DEVICE");
      const Device chosen = text != nullptr && *text != '\0' ? named_by_environment(text) : gpu_if_it_works();
      default_index.compare_exchange_strong(expected, index_of(chosen));  // Another thread may have set one meanwhile.
    }
  }
  const int index = default_index;
  return index == kCpu ? Device::cpu() : Device::cuda(index);
}

}  // namespace

std::string to_string(Device device) {
  return device.kind == Device::Kind::Cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

Device parse_device(std::string_view text) {
  constexpr std::string_view kPrefix = "cuda:";
  if (text == "cpu") return Device::cpu();
  if (text == "cuda") return local_gpu();
  if (text.starts_with(kPrefix) && !text.starts_with("cuda:-")) {
    int index = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end == last) return Device::cuda(index);
  }
  fail<UsageError>("'{}' is not a device. Write cpu, cuda, or cuda:N for the GPU numbered N from 0.", text);
}

Backend& backend(Device device) {
  if (device.kind == Device::Kind::Cuda) return cuda_backend(device.index);
  if (device.index != 0) fail<DeviceError>("there is no CPU device {}: use Device::cpu()", device.index);
  return cpu_backend();
}

Device current_device() { return scoped_device != nullptr ? *scoped_device : default_device(); }

void set_default_device(Device device) {
  backend(device);
  default_index = index_of(device);
}

DeviceScope::DeviceScope(Device device) : device_(device), outer_(scoped_device) {
  backend(device);  // An unusable device is reported here, not at the first operation.
  scoped_device = &device_;
}

DeviceScope::~DeviceScope() { scoped_device = outer_; }

MemoryUse memory_use(Device device) { return backend(device).allocator().use(); }

void reset_peak_memory(Device device) { backend(device).allocator().reset_peak(); }

int64_t memory_limit(Device device) { return backend(device).allocator().limit(); }

int64_t available_memory(Device device) { return backend(device).allocator().room(); }

void release_cached_memory(Device device) { backend(device).allocator().release_cache(); }

void set_memory_limit(int64_t bytes, Device device) {
  if (bytes < 0)
    fail<UsageError>("set_memory_limit: the limit is {} bytes, but must be positive, or 0 for none", bytes);
  backend(device).allocator().set_limit(bytes);
}

}  // namespace trainer
