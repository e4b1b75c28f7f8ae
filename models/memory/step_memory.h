#pragma once

#include <string>

#include "core/dry_run.h"
#include "core/function_ref.h"

namespace trainer {

/// Placeholders for `tensors`, with that many rows.
Tensors with_rows(TensorList tensors, int64_t rows);

/// As `dry_run`, for a step that `around` wraps as `Batches::around` does. Both are `compiled`, or neither.
StepMemory dry_run_around(const StepFunction& step, FunctionRef<StepFunction(StepFunction)> around,
                          TensorList arguments, bool compiled);

/// What `fit` holds on the current device for the row numbers of a full batch of tensors and of the short last one.
int64_t row_number_bytes(int64_t full, int64_t last);

/// Such as "1.5 MiB".
std::string size_text(int64_t bytes);

}  // namespace trainer
