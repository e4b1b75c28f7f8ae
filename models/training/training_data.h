#pragma once

#include <memory>
#include <variant>

#include "models/training/batches.h"
#include "trainer/model.h"

// From what a user passes to `fit` and its like, to batches for the model.

namespace trainer {

using GivenData = std::variant<LabelledData, Dataset>;

/// What a message calls the tensor at that place among a batch's inputs, labels and weights.
std::string name_in_batch(const Layer& model, size_t place);

/// The inputs alone, checked against the model, in their own order.
std::unique_ptr<Batches> input_batches(const Layer& model, const GivenData& data, int64_t batch_size);

/// Laid out as `Objective::measure` takes them.
std::unique_ptr<Batches> labelled_batches(const Layer& model, const GivenData& data, int64_t batch_size);

struct FitData {
  std::unique_ptr<Batches> training;
  std::unique_ptr<Batches> validation;  ///< Null if there is none.
};

/// Applies the options that concern the data.
FitData divide_data(const Layer& model, const GivenData& data, const FitOptions& options, const RandomStream& shuffles,
                    const Spread& spread);

}  // namespace trainer
