#pragma once

#include "trainer/tensor.h"

// All that core/ asks of ops/, which defines these. None goes on the tape.

namespace trainer {

/// Writes `source`, broadcast and converted, over `destination`. They must not overlap.
void copy_into(const Tensor& destination, const Tensor& source);

void fill(const Tensor& destination, long double value);

/// The sum of two gradients of one shape.
Tensor add_gradients(const Tensor& a, const Tensor& b);

struct Recording;
/// Lets the guards of a plan for the CPU pass over gradients that are sure to be finite.
void shorten_checks(Recording& recording);

}  // namespace trainer
