#include "core/cuda_loader.h"
#include "core/fail.h"
#include "cuda/backend.h"
#include "cuda/examination.h"
#include "cuda/gpu_exchange.h"
#include "cuda/kernels/probe.h"
#include "cuda/self_test.h"

// What must hold before a GPU is used. Each failure is one sentence that ends with its fix.

namespace trainer::cuda {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;
// cuBLAS and cuDNN load their kernels into the card's memory, and fail obscurely without room for them.
constexpr size_t kLeastFreeMebibytes = 256;

int driver_version() {
  int version = 0;
  TRAINER_CUDA(cudaDriverGetVersion, &version);
  return version;
}

[[noreturn]] void fail_old_driver() {
  fail<DeviceError>("the NVIDIA driver supports CUDA {}, but this build needs {}: update the driver.",
                    version_text(driver_version()), version_text(CUDART_VERSION));
}

int count_gpus() {
  int count = 0;
  return succeeded(cudaGetDeviceCount(&count)) ? count : 0;
}

void check_driver_and_index(int index) {
  // Every other call reports a missing driver as an old one.
  if (driver_version() == 0) fail_without_driver();
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (succeeded(status) && index < count) return;
  if (status == cudaErrorStubLibrary) fail_without_driver();
  if (status == cudaErrorInsufficientDriver) fail_old_driver();
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw NoGpu("the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES.", false);
  }
  if (status != cudaSuccess) {
    fail<DeviceError>("the NVIDIA driver does not start ({}): check nvidia-smi, and reboot if it was just updated.",
                      cudaGetErrorString(status));
  }
  fail<DeviceError>("the last GPU that this process sees is cuda:{}: choose another, or check CUDA_VISIBLE_DEVICES.",
                    count - 1);
}

Properties properties_of(int index) {
  const auto attribute = [index](cudaDeviceAttr name) {
    int value = 0;
    TRAINER_CUDA(cudaDeviceGetAttribute, &value, name, index);
    return value;
  };
  return {.compute_capability =
              10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor),
          .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = std::max(attribute(cudaDevAttrMaxSharedMemoryPerBlock),
                                   attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
          .kills_long_kernels = attribute(cudaDevAttrKernelExecTimeout) != 0};
}

/// Also makes the device current.
void check_room(int index) {
  constexpr const char* kFix = "stop the other process (see nvidia-smi), or choose another GPU with TRAINER_DEVICE.";
  size_t free = 0;
  size_t total = 0;
  cudaError_t status = cudaSetDevice(index);
  if (succeeded(status)) status = cudaMemGetInfo(&free, &total);
  if (!succeeded(status) && (status == cudaErrorMemoryAllocation || status == cudaErrorDevicesUnavailable)) {
    fail<DeviceError>("another process has filled or locked the card: {}", kFix);
  }
  check(status, "starting the GPU");
  if (free >> 20U < kLeastFreeMebibytes) {
    fail<DeviceError>("only {} of the card's {} MiB are free: {}", free >> 20U, total >> 20U, kFix);
  }
}

void check_kernels_load(int capability) {
  const cudaError_t status = probe_kernels();
  if (succeeded(status)) return;
  if (status == cudaErrorUnsupportedPtxVersion) fail_old_driver();
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
      status != cudaErrorJitCompilerNotFound && status != cudaErrorJitCompilationDisabled) {
    check(status, "loading the kernels");
  }
  const std::string fix = capability < 50
                              ? "use a GTX 900 or a later card"
                              : fmt::format("build with {}-DTRAINER_CUDA_ARCHITECTURES={}",
                                            capability < 75 && kCudaMajor > 12 ? "CUDA 12 and " : "", capability);
  fail<DeviceError>("this build has no code for the card's compute capability, {}.{}: {}.", capability / 10,
                    capability % 10, fix);
}

Backend* open(int index) {
  check_driver_and_index(index);
  const Properties properties = properties_of(index);
  check_room(index);
  check_kernels_load(properties.compute_capability);
  return new CudaBackend(index, properties);
}

Device device_of(Backend& gpu) { return Device::cuda(static_cast<CudaBackend&>(gpu).index()); }

Seconds time_on(Backend& gpu, FunctionRef<void()> launch) { return static_cast<CudaBackend&>(gpu).time(launch); }

void examine_cards(Findings& findings) {
  const std::string driver = driver_version() == 0 ? "none" : "for CUDA " + version_text(driver_version());
  try {
    check_driver_and_index(0);
    findings.fact("Driver", driver);
  } catch (const NoGpu&) {
    findings.fact("Driver", driver);
    throw;
  } catch (const DeviceError& error) {
    return findings.error("Driver", driver, error.what());
  }
  examine_each_card(findings, std::min(count_gpus(), kMaxGpus));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" const CudaModule trainer_cuda_module{TRAINER_VERSION, count_gpus,        open,
                                                run_self_tests,  make_exchange,     device_of,
                                                time_on,         examine_libraries, examine_cards};

}  // namespace trainer::cuda
