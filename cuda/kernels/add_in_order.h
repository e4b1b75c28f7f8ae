#pragma once

#include "dist/add_in_order.h"

namespace trainer::cuda {

/// Queues it on the context's stream. It may overwrite the first source.
void queue_addition(const AddInOrder& addition);

}  // namespace trainer::cuda
