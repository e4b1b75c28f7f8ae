#pragma once

#include "trainer/losses.h"

// How masks and sample weights apply to the values of a loss or a metric.

namespace trainer {

/// A view of `weights`, whose axes are the first ones of `shape` but for any of size 1 at its end, in that shape.
Tensor spread_over(const Tensor& weights, const Shape& shape, const char* what);

/// `labels` with zeros at the steps that the predictions' mask leaves out, where they may hold anything.
Tensor unmasked_labels(const Tensor& labels, const Tensor& predictions);

struct BatchLoss {
  Tensor value;
  /// Of this replica's samples alone, and otherwise the same.
  Tensor own_mean;
  /// The samples over which that is the mean: `counted` if there is a mask, and otherwise `samples`.
  Tensor counted;
  double samples;
};

BatchLoss batch_loss(const Loss& loss, const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight);

}  // namespace trainer
