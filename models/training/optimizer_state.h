#pragma once

#include <unordered_map>

#include "core/function_ref.h"
#include "ops/update/update.h"
#include "trainer/config.h"
#include "trainer/ops/create.h"
#include "trainer/optimizers.h"

namespace trainer {

struct OptimizerState {
  /// Of its launches.
  static constexpr const char* kSubject = "the optimizer";

  enum class Clipping : uint8_t { None, Norm, Value, GlobalNorm };

  struct Group {
    /// The parameter, which keeps its key valid, and then its slots in the order of ops/update/rules.h.
    Tensors tensors;
    /// The sum of the gradients since the last update, if they are accumulated.
    Tensor accumulated;
  };

  /// Made on first use.
  const Group& group_of(const Tensor& parameter);
  /// For loading. It also restores the place in a run of accumulated steps.
  void set_iterations(int64_t count) const;
  int64_t accumulation_steps() const;
  /// A group with slots from `new_slot`.
  Group make_group(const Tensor& parameter, FunctionRef<Tensor()> new_slot) const;

  UpdateRule rule;
  Clipping clipping = Clipping::None;
  double clip_limit = 0;
  double learning_rate = 0;
  Schedule schedule = {};
  /// As Keras serialises it, without the learning rate.
  Config config = {};

  // On the device, so that a replayed step sees them change.
  Tensor rate = zeros({});
  Tensor iterations = zeros({}, DType::Int64);
  Tensor accumulated_steps = zeros({});
  std::unordered_map<const TensorState*, Group> groups = {};
};

}  // namespace trainer
