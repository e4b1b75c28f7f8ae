#pragma once

#include "models/training/training_data.h"

namespace trainer {

/// Each of the outputs that `step` gives, for every row of the data.
Tensors predict_all(const Layer& model, const StepFunction& step, bool eagerly, const GivenData& data,
                    int64_t batch_size, const Spread& spread);

}  // namespace trainer
