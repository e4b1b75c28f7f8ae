#pragma once

#include <variant>

#include "ops/update/rules.h"
#include "trainer/tensor.h"

// Changes in place to the state that lasts from step to step.

namespace trainer {

using UpdateRule = std::variant<SgdUpdate, AdamUpdate, RmspropUpdate>;

/// Checks every gradient, and only then moves every parameter and counts the step. A gradient that is not finite, or
/// is large enough to overflow the update, is a NonFiniteError, and nothing changes.
/// learning_rate: float32 scalar, steps: int64 scalar, state: each parameter followed by its slots.
void update_parameters(const UpdateRule& rule, const Tensor& learning_rate, const Tensor& steps, TensorList gradients,
                       TensorList state);

/// A NonFiniteError that starts with `what` if `x` holds a NaN or an infinity.
void check_finite(std::string_view what, const Tensor& x);

/// The same for gradients, which `names` lists one to a line.
void check_gradients(const std::string& names, TensorList gradients);

/// As `assign`, except that nothing is written after a fault in the same step.
void assign_state(const Tensor& variable, const Tensor& value);

/// Adds 1 to an int64 scalar.
void increment(const Tensor& counter);

}  // namespace trainer
