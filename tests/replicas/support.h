#pragma once

#include <trainer/trainer.h>

#include "tests/support/expect.h"
#include "tests/support/launch.h"

namespace trainer::test {

/// That many replicas on the kind of device under test, dealt out to the GPUs that there are.
MirroredStrategy replicas(int count, const StrategyOptions& options = {});

struct Job {
  Model model;
  Loss loss;
  Metrics metrics;
  LabelledData data;
};

// Small models of odd sizes, each with that many rows of data.

Job mlp(int64_t rows);
/// With BatchNormalization, dropout and both kinds of regulariser.
Job cnn(int64_t rows);
Job gru(int64_t rows);
/// With an embedding, whose padding is masked to the end.
Job masked_lstm(int64_t rows);

struct Outcome {
  Tensor figures;  ///< The logs after each step, and then those of `evaluate`: float64.
  Tensors weights;
  Tensor predictions;

  Tensors all() const;
};

/// One epoch, with no strategy if `count` is 0.
Outcome train(const Job& job, const Optimizer& optimizer, int64_t batch_size, int count);

/// Whether each tensor is within `tolerance` of the other's, relative to 1 or to its largest value if that is more.
testing::AssertionResult are_close(TensorList actual, TensorList expected, double tolerance);

}  // namespace trainer::test
