#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/awake_clock.h"
#include "trainer/device.h"
#include "trainer/dtype.h"
#include "trainer/error.h"

namespace trainer {

/// Where the replicas lie. They are numbered through the processes in the order of their ranks.
struct Placement {
  /// One for each replica of this process, which has at least one. They are all CPUs or all GPUs. Replicas that share
  /// a GPU are neighbours.
  std::vector<Device> devices;
  /// The replicas of each process. With one entry no other process takes part, even under MPI.
  std::vector<int> counts;
  /// The longest that a replica waits for another.
  Seconds time_limit;
};

/// One replica's operand of a sum. Both buffers lie on its device, and start on a multiple of `kAlignment`.
struct Sum {
  std::byte* values;
  int64_t count;
  DType dtype;  ///< Float32 or Float64.
  std::byte* scratch;
  const char* purpose;  ///< From `intern`. Such as "the gradients", for messages.
};

/// A replica cannot go on because another of this process has left. The other's own error says more.
class ReplicaLeft : public ReplicaError {
  using ReplicaError::ReplicaError;
};

/// Adds up buffers over all replicas. One object serves a process, whose replicas call it from a thread each with
/// their place in `Placement::devices`.
///
/// A step is any number of sums, the same ones in the same order on every replica, then `leave` from each, and then one
/// `end_step`. No call waits longer than the time limit. Sums that differ in purpose, count or type, a replica that
/// leaves too soon and a replica that does not answer are each a ReplicaError that names it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// The size of `Sum::scratch` for values of that many bytes.
  virtual int64_t scratch_bytes(int64_t bytes) const = 0;
  /// Starts to replace the values with ((r0 + r1) + r2) + ..., in the order of the replicas' numbers and with the
  /// kernels' floating-point mode, so that every communicator gives the same bits. On a GPU it follows the work that is
  /// queued so far, and runs beside what is queued next.
  virtual void start_sum(int local, const Sum& sum) = 0;
  /// Whatever this replica does or queues next sees all the sums that it has started.
  virtual void finish_sums(int local) = 0;
  /// This replica starts no more sums in this step, and its buffers may be freed. A second call does nothing.
  virtual void leave(int local) noexcept = 0;
  /// `failure` is the error that ended the step in this process, or empty. The other processes learn of it. Without
  /// one, it throws if the step failed in another. Unless a process or a GPU is lost, the next step can then begin.
  virtual void end_step(const std::string& failure) = 0;
};

/// NCCL for GPUs, MPI for the CPUs of several processes, and shared memory otherwise. Every process calls it together.
/// A known pattern goes through it first, and a wrong result is a DeviceError.
std::unique_ptr<Communicator> make_communicator(const Placement& placement);

}  // namespace trainer
