#pragma once

#include <string>

#include "core/awake_clock.h"
#include "core/backend.h"
#include "trainer/error.h"

// The CUDA back end is a library of its own, so that a program starts on a machine that has none of NVIDIA's software.

namespace trainer {

class Exchange;
class Findings;
struct Placement;

inline constexpr int kMaxGpus = 64;

/// What libtrainer_cuda.so exports, as `trainer_cuda_module`. Loading it registers its kernels.
struct CudaModule {
  const char* version;
  int (*count)();
  /// Runs the start-up checks, and throws a DeviceError for the first that fails. The result is never destroyed.
  Backend* (*open)(int index);
  /// Throws a DeviceError that names a kernel family whose results are not the CPU's.
  void (*self_test)(Device device);
  /// Sums over replicas on GPUs: see dist/relay.h.
  std::unique_ptr<Exchange> (*make_exchange)(const Placement& placement);
  /// For the profiler. The second is `CudaBackend::time`.
  Device (*device_of)(Backend& gpu);
  Seconds (*time)(Backend& gpu, FunctionRef<void()> launch);
  /// For the doctor: the versions of NVIDIA's software, and then the cards. They start no GPU.
  void (*examine_libraries)(Findings& findings);
  void (*examine_cards)(Findings& findings);
};

/// Loads it, or throws a DeviceError.
const CudaModule& cuda_module();
/// The same on a machine with no driver too.
const CudaModule& cuda_module_anyway();
/// Whether this process has loaded it. If so, a forked child may be unable to use a GPU.
bool has_loaded_cuda();

/// There is no GPU that this process could use, as opposed to one that fails.
class NoGpu : public DeviceError {
 public:
  NoGpu(std::string message, bool seen) : DeviceError(std::move(message)), card_seen(seen) {}

  /// The machine has a card all the same, so its user would want to know.
  bool card_seen;
};

[[noreturn]] void fail_without_driver();

/// Whether an NVIDIA card is on the PCI bus, with or without a driver. `root` is put before the path of /sys.
bool has_nvidia_card(const std::string& root = "");

/// The GPUs that this process sees: 0 without a working driver or the CUDA back end. None of them is started.
int gpu_count();

/// Loads, checks and tests the GPU on first use.
Backend& cuda_backend(int index);

}  // namespace trainer
