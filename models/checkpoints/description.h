#pragma once

#include <string>

#include "models/io/weights.h"

// What a run must share with the one whose checkpoint it resumes, as lines such as "the batch size 32". Layers' names
// and initializers are left out, since neither changes what training does from there on.

namespace trainer {

/// The layers with their options, weights and wiring, then the optimizer, the losses and the metrics.
std::string describe_model(const WeightLayout& layout, const CompileOptions& options);

/// Those that decide the steps and their batches. See also `Batches::describe`.
std::string describe_options(const FitOptions& options);

/// The names under which it keeps its state. Empty if there are none.
std::string describe_callback(Callback& callback);

/// Empty, or such as "it has the batch size 32, where this run has the batch size 16".
std::string first_difference(const std::string& saved, const std::string& own);

}  // namespace trainer
