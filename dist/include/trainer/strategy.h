#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "trainer/compile_step.h"
#include "trainer/tensor.h"

namespace trainer {

class ReplicaGroup;

struct StrategyOptions {
  /// The longest that a replica waits for another. By default TRAINER_TIME_LIMIT, in seconds, or else ten minutes.
  std::optional<std::chrono::duration<double>> time_limit = {};
  /// The replicas compare their weights after the first step, after every this many, and at the end of `fit`.
  int64_t check_every = 1000;
  /// Into how many parts `Determinism::Invariant` cuts each batch. The bits depend on it, and no more devices than
  /// this can be used.
  int logical_replicas = 8;
};

/// What a step returned on each replica of this process.
struct PerReplica {
  struct Part {
    Tensors results;
    int64_t rows;  ///< Of the global batch. With none, the results count for nothing.
  };
  std::vector<Part> parts;
};

enum class Reduction : uint8_t {
  Mean,   ///< For a mean over a replica's rows, such as a loss. Replicas are weighted by their rows.
  Sum,    ///< For a sum over its rows.
  Concat  ///< For a result with a row for each of its rows.
};

/// Runs each step on several devices at once, each with its share of the batch, and with the result that one device
/// would give. Under an MPI launcher it spans all processes, which must make the same calls. Copies share the replicas.
class MirroredStrategy {
 public:
  /// Every GPU, or the CPU where that is the current device. Under an MPI launcher, each process's current device.
  explicit MirroredStrategy(const StrategyOptions& options = {});
  /// That many GPUs in this process, or where the CPU is the current device that many replicas, which divide its
  /// threads.
  explicit MirroredStrategy(int replicas, const StrategyOptions& options = {});
  explicit MirroredStrategy(std::vector<Device> devices, const StrategyOptions& options = {});
  MirroredStrategy(std::initializer_list<Device> devices, const StrategyOptions& options = {})
      : MirroredStrategy(std::vector(devices), options) {}

  /// Those of this process.
  const std::vector<Device>& devices() const;

  /// Calls `step` in a thread for each replica, with that replica's rows of every tensor in `batch`. Scalars go to all.
  /// Each replica sees its own mirror of every tensor that `step` captured. The gradient of a scalar is that of its
  /// mean over the global batch, so write the step as for one device, with a loss that is a mean.
  PerReplica run(const StepFunction& step, TensorList batch) const;
  PerReplica run(const CompiledStep& step, TensorList batch) const;
  /// Each of a step's results, combined over all replicas, on the current device.
  Tensors reduce(Reduction reduction, const PerReplica& results) const;

  /// Gives these tensors the values that they have in the process of rank 0.
  void broadcast(TensorList tensors) const;

  /// For the library's own use. Null if there is one replica in all.
  ReplicaGroup* group() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// For the code in a step. Outside one they act as for the only replica.

/// From 0, through all processes.
int replica_index();
int replica_count();
/// The sum of every replica's `x`, with gradients: for a statistic of the global batch, or a loss that is a sum.
Tensor replica_sum(const Tensor& x);

}  // namespace trainer
