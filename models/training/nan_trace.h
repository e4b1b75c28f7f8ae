#pragma once

#include "models/training/batches.h"

// Runs a step again, slowly and with no lasting effect, to find where a NaN or an infinity came from.

namespace trainer {

/// Makes of `checks`, which takes what the model needs and calls `check_finite`, a step for the arguments that
/// `batches` gave last. Its NonFiniteError names the source, and says `then` after that.
StepFunction traced(const Layer& model, const Batches& batches, StepFunction checks, std::string_view then = {});

/// Warns of the first batch, from that of `first_step` on, for which `checks` fail. `problem` is what was seen.
void warn_with_source(const std::string& problem, const Layer& model, Batches& batches, int64_t first_step,
                      const StepFunction& checks);

}  // namespace trainer
