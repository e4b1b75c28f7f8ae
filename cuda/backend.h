#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "core/backend.h"
#include "cuda/context.h"
#include "cuda/cublas.h"
#include "cuda/cudnn.h"
#include "cuda/faults.h"
#include "cuda/progress.h"
#include "cuda/uploads.h"
#include "trainer/error.h"

namespace trainer::cuda {

/// Whether an environment variable is set to anything but 0.
bool is_switched_on(const char* variable);

/// One GPU. The kernels of all host threads go into one stream, in the order in which the threads took the lock. So a
/// tensor that one thread hands to another needs no event, and neither does memory that is freed and used again.
class CudaBackend final : public Backend, private MemorySource {
 public:
  /// The device must be current.
  CudaBackend(int index, const Properties& properties);

  CachingAllocator& allocator() override { return allocator_; }
  Target target() override { return Target::Cuda; }
  int workers() override { return 1; }
  int64_t workspace_bytes(const Kernel& kernel, const Call& call) override;

  void run(const Operation& operation, const Kernel& kernel, Call& call) override;
  std::unique_ptr<LaunchGraph> capture(FunctionRef<void()> launches) override;
  void upload(void* destination, const void* source, int64_t bytes) override;
  void download(void* destination, const void* source, int64_t bytes) override;

  /// Waits for the work of a thread that is ending, and prints a failure that it will never see.
  void finish_thread() noexcept;

  /// Calls `launch`, waits for the kernels that it queues, and gives the time that the GPU took for them.
  Seconds time(FunctionRef<void()> launch);

  // Sums over replicas run in a second stream, beside the kernels.

  int index() const { return index_; }
  cudaStream_t second_stream() const { return second_.get(); }
  /// Keeps other threads from queueing, allocating or freeing.
  std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }
  /// Runs `body` with the second stream as the context's. `what` names it in an error.
  void beside(const char* what, FunctionRef<void()> body);
  /// Records `event` after the kernels queued so far.
  void mark_compute(cudaEvent_t event);
  /// The kernels queued next wait for `event`.
  void hold_compute_until(cudaEvent_t event);
  /// Declares the GPU lost. It takes no lock, because the holder may be waiting behind a stuck sum.
  void abandon(const DeviceError& reason);
  /// For whoever waits for the GPU, again and again. It throws if the GPU has been abandoned, and abandons one that has
  /// stalled. Neither this nor the next takes the lock.
  void check_progress();
  /// Says that a wait for the GPU is no stall so far.
  void excuse() { progress_.excuse(); }

 private:
  class CapturedGraph;

  std::byte* reserve(int64_t bytes) override;
  void release(std::byte* memory, int64_t bytes) noexcept override;
  void trim() override;
  int64_t free_bytes() override;
  int64_t margin_bytes() override;

  /// Runs `body` with the lock held and the device current. `what` names it in an error.
  void with_device(const char* what, FunctionRef<void()> body);
  /// Throws `error` under the name `what`, or if earlier work has lost the device, an error that says so.
  [[noreturn]] void explain(DeviceError error, const char* what);
  /// Queues work that can raise a fault, and that must do nothing while one stands.
  void submit(const char* name, int cost, FunctionRef<void()> queue_work);
  std::unique_ptr<LaunchGraph> make_graph(FunctionRef<void()> launches);
  void with_stream(cudaStream_t stream, FunctionRef<void()> body);
  /// Every wait for the GPU is one of these two, which throw if it stalls. `query` gives cudaErrorNotReady until the
  /// end.
  cudaError_t poll(FunctionRef<cudaError_t()> query);
  void await(cudaEvent_t event);
  void drain();
  /// Before a call that would wait for them inside the driver, where it could hold up the watchdog's.
  void drain_sums();
  void raise_if_lost();
  void raise_if_abandoned();
  void raise_fault_if_any();

  int index_;
  std::string name_ = to_string(Device::cuda(index_));
  bool synchronize_each_;
  bool cannot_capture_ = false;
  bool has_sums_ = false;
  // Recursive, because a capture holds it across its launches. The allocator's lock is taken first, never after.
  std::recursive_mutex mutex_;
  Stream compute_ = make_stream();
  Stream capture_ = make_stream();  // Apart, so that other threads can go on waiting for the first.
  Stream second_ = make_stream();
  Stream downloads_ = make_stream();  // A copy to the host blocks, so it must have nothing ahead of it.
  Cublas cublas_;
  Cudnn cudnn_;
  Context context_;
  Faults faults_{index_};
  Progress progress_;
  Uploads uploads_{compute_.get(), [this](cudaEvent_t event) { await(event); }};
  std::deque<const char*> captured_names_;
  std::string lost_;  // Why the device no longer works.
  std::atomic<const char*> abandoned_ = nullptr;
  std::atomic<bool> has_stalled_ = false;
  CachingAllocator allocator_{Device::cuda(index_), *this};
};

}  // namespace trainer::cuda
