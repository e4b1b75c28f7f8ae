#pragma once

#include <optional>

#include "core/awake_clock.h"
#include "core/function_ref.h"
#include "trainer/model.h"
#include "trainer/strategy.h"

namespace trainer {

/// The replicas over which one call of `fit` or its like spreads its steps, or this thread alone.
class Spread {
 public:
  explicit Spread(ReplicaGroup* group = nullptr) : group_(group) {}

  bool has_replicas() const { return group_ != nullptr; }
  /// Null if it has none.
  const ReplicaGroup* group() const { return group_; }
  /// Returns the step's results for the whole batch, in which each has a row for every row.
  Tensors step(const StepFunction& function, TensorList batch) const;

  // As in ReplicaGroup.
  Seconds time_limit() const;
  void together(FunctionRef<void()> body) const;
  void meet(std::string_view place) const;
  void compare_weights() const;

 private:
  ReplicaGroup* group_;
};

/// Where a model's steps run.
class Distribution {
 public:
  void choose(MirroredStrategy strategy) { chosen_ = std::move(strategy); }

  const std::optional<MirroredStrategy>& chosen() const { return chosen_; }

  /// For a wait on other processes.
  Seconds time_limit() const { return Spread(chosen_ ? chosen_->group() : nullptr).time_limit(); }

  /// Runs `body` with the first replica's device current, once every process has the model of rank 0. With no chosen
  /// strategy, a call that `sums_rows` still needs replicas under an MPI launcher or the invariant mode.
  void run(const Model& model, std::string_view call, bool sums_rows, FunctionRef<void(const Spread&)> body);

 private:
  std::optional<MirroredStrategy> chosen_;
  std::optional<MirroredStrategy> implied_;
  /// A sum that grows with every write to the model's state, as it was when the processes last agreed.
  std::optional<uint64_t> agreed_writes_;
};

}  // namespace trainer
