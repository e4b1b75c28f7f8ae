// What a test can set, inject and observe on the emulated device. Includes no CUDA header.
#pragma once

#include <cstdint>
#include <string>

namespace emulator {

/// A process starts with these defaults, changed by the environment: `CUDA_EMULATOR=devices=2,driver_version=0`.
struct Settings {
  std::int64_t seed = 1;                 ///< Orders blocks, threads and unordered streams.
  std::int64_t devices = 1;              ///< 0 to 8.
  std::int64_t memory_bytes = 4L << 30;  ///< Per device.
  std::int64_t foreign_bytes = 0;        ///< Held on each device by another process.
  std::int64_t compute_capability = 86;
  std::int64_t oldest_kernel_image = 75;  ///< Older cards get cudaErrorNoKernelImageForDevice.
  std::int64_t multiprocessors = 4;
  std::int64_t shared_memory = 0;        ///< The most that a block may ask for; 0 takes it from the compute capability.
  std::int64_t kernel_timeout = 0;       ///< The value of cudaDevAttrKernelExecTimeout.
  std::int64_t driver_version = -1;      ///< As in 12040. 0 is no driver, and -1 is the version of the headers.
  std::int64_t cudnn_version = -1;       ///< As in 90100. -1 is the version of the headers.
  std::int64_t cudnn_cuda_version = -1;  ///< The CUDA that cuDNN was built for. -1 is the version of the headers.
  std::int64_t cudnn_refuses = 0;        ///< Every convolution is not supported.
  std::int64_t graphs_fail = 0;          ///< cudaGraphInstantiateWithFlags finds no memory.
  std::int64_t cudnn_sublibrary_missing = 0;
  std::int64_t cudnn_missing = 0;
  std::int64_t cublas_missing = 0;
  std::int64_t nccl_missing = 0;
  std::int64_t nccl_version = -1;       ///< As in 21901. -1 is the version of the header.
  std::int64_t stall_limit_ms = 20000;  ///< A blocking wait on a stall is a failure after this long.
  std::int64_t protection_keys = 1;     ///< 0 forces the mprotect fallback. Read once, at the first allocation.

  // Faults to inject from the start: the `nth` of inject(), or 0 for none.
  std::int64_t fail_allocation = 0;
  std::int64_t fail_launch = 0;
  std::int64_t stall = 0;
  std::int64_t corrupt_transfer = 0;
};

Settings settings();

/// Finishes queued work, applies the settings, and clears counters, faults and sticky errors. Allocations, streams
/// and handles stay valid, because a loaded back end still holds them.
void configure(const Settings& settings);

/// Replaces `dlopen` of one of NVIDIA's libraries, such as "libcudnn.so.9". Pass CUDA_EMULATOR_VENDOR_LIBRARY as
/// `stand_in`.
void* open_library(const std::string& file, const char* stand_in);

enum class Fault {
  Allocation,       ///< cudaMalloc or cudaHostAlloc returns cudaErrorMemoryAllocation, once.
  Launch,           ///< A kernel is accepted and fails when it runs. Its device returns the error from then on.
  Stall,            ///< A kernel, and whatever waits for it, does not finish until release_stall().
  CorruptTransfer,  ///< One bit of a copy arrives flipped.
  // These count each rank's part in a group of NCCL transfers.
  CorruptExchange,  ///< One bit of what it sends arrives flipped.
  StalledExchange,  ///< It receives nothing, and holds up its stream until ncclCommAbort.
  FailedExchange,   ///< The same, and its communicator reports ncclRemoteError.
};

/// Arms a fault for the nth such operation queued from now. Operations inside a graph count at each graph launch,
/// and cuBLAS and cuDNN calls count as kernels.
void inject(Fault fault, std::int64_t nth = 1);
void release_stall();
/// The same for the first of several, and it runs what then can.
void release_oldest_stall();
/// Runs all queued work that no stall holds up, as a real device would have by now.
void run_all_that_can();

struct Counters {
  std::int64_t kernel_launches = 0;  ///< Calls of launch(), captured or not. A graph launch adds none.
  std::int64_t graph_launches = 0;
  std::int64_t host_waits = 0;  ///< Synchronise calls, frees, and copies to pageable memory.
  std::int64_t polls = 0;       ///< cudaStreamQuery and cudaEventQuery.
  std::int64_t allocations = 0;
  std::int64_t pinned_allocations = 0;
  std::int64_t copies = 0;
  std::int64_t pageable_copies = 0;
  std::int64_t bytes_uploaded = 0;  ///< By copies from the host that have run.
  std::int64_t cublas_calls = 0;
  std::int64_t cudnn_calls = 0;
  std::int64_t default_workspace_calls = 0;  ///< Matrix products without a workspace from cublasSetWorkspace.
  std::int64_t nondeterministic_calls = 0;
  std::int64_t reduced_precision_calls = 0;  ///< The math type allowed TF32 or less.
};

Counters counters();
void reset_counters();
std::int64_t allocated_bytes(int device = 0);

/// A failure is a misuse that hardware might let pass. It prints a message and aborts, unless a collector exists:
/// then the message is kept and the call returns an error.
class FailureCollector {
 public:
  FailureCollector();
  ~FailureCollector();
  FailureCollector(const FailureCollector&) = delete;
  FailureCollector& operator=(const FailureCollector&) = delete;

  /// Returns the messages since the last call, one a line.
  std::string take();

 private:
  std::string messages_;
  std::string* outer_;
};

}  // namespace emulator
