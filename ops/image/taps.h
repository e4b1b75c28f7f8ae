#pragma once

#include <vector>

#include "ops/image/launches.h"
#include "trainer/ops/image.h"

namespace trainer {

/// A banded matrix that resamples one axis.
struct AxisWeights {
  std::vector<Taps> taps;  ///< One for each output.
  std::vector<float> weights;
};

AxisWeights resizing_weights(int64_t inputs, int64_t outputs, const ResizeOptions& options);

/// What takes the gradient back.
AxisWeights transposed(const AxisWeights& matrix, int64_t inputs);

}  // namespace trainer
