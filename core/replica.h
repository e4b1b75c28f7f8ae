#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/function_ref.h"
#include "core/kernel.h"
#include "trainer/tensor.h"

namespace trainer {

class Recorder;

/// A replica's rows in the global batch. One for which no row is left gets a copy of the first, which counts for
/// nothing, so that every replica runs the same operations and none sees an empty tensor.
struct Shard {
  int64_t first = 0;
  int64_t rows = 1;
  int64_t total = 1;
  bool counts = true;

  /// The weight of its mean in the mean of the global batch.
  double share() const { return counts ? static_cast<double>(rows) / static_cast<double>(total) : 0; }
  bool operator==(const Shard&) const = default;
};

/// Sums the gradients of one run of the tape over all replicas.
class GradientSums {
 public:
  virtual ~GradientSums() = default;
  /// Takes a parameter's finished gradient. `gradient` must stay in place, and holds the sum after `finish`.
  virtual void add(const char* name, Tensor& gradient) = 0;
  virtual void finish() = 0;
};

/// A thread's part in a step that several run side by side, as tensors, the tape and operations see it.
class Replica : public std::enable_shared_from_this<Replica> {
 public:
  /// Null outside such a step.
  static Replica* current() { return any_made.load(std::memory_order_relaxed) ? of_thread : nullptr; }

  /// Makes a replica current in this thread, or none, until the scope ends.
  class Scope {
   public:
    explicit Scope(Replica* replica) : outer_(of_thread) { of_thread = replica; }
    ~Scope() { of_thread = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Replica* outer_;
  };

  Replica();
  virtual ~Replica() = default;

  /// Its own version of a tensor that was made outside the step.
  virtual TensorState& mirror(const std::shared_ptr<TensorState>& original) = 0;
  /// Whether the replicas of a device have one copy of this tensor between them, as they do of large weights.
  virtual bool shares(const Tensor& tensor) const = 0;
  /// The way to write such tensors. Each of the device's `parts` replicas calls `write` with its own `part`, after all
  /// have done their reading and before any goes on.
  virtual void write_shared(FunctionRef<void(int part, int parts)> write) = 0;
  virtual std::unique_ptr<GradientSums> gradient_sums() = 0;

  // As in dist/communicator.h.
  virtual int64_t scratch_bytes(int64_t bytes) const = 0;
  virtual void start_sum(const View& values, const View& scratch, const char* purpose) = 0;
  virtual void finish_sums() = 0;
  virtual void leave() noexcept = 0;

  const uint64_t id;  ///< No other replica in this process ever has it.
  int index = 0;      ///< Among those of all processes.
  int count = 1;
  bool first_in_process = true;
  Shard shard;
  /// The buffers of its unfinished sums, which others may be using, and the fault flags in them.
  Tensors in_flight;
  Tensors fault_flags;

 private:
  static std::atomic<bool> any_made;  // Spares other programs the cost of a thread's variable at each use of a tensor.
  static constinit thread_local Replica* of_thread;
};

/// For state that is made at its first use and then kept, such as an optimizer's. Within a replica's step, the scope
/// holds one thread at a time, whose tensors belong to no replica and no recording. Elsewhere it does nothing.
class SharedState {
 public:
  SharedState();
  ~SharedState();
  SharedState(const SharedState&) = delete;
  SharedState& operator=(const SharedState&) = delete;

 private:
  Replica* replica_ = Replica::current();
  Replica::Scope outside_{nullptr};
  Recorder* recorder_ = nullptr;
};

}  // namespace trainer
