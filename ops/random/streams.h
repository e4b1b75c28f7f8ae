#pragma once

#include <span>
#include <vector>

#include "trainer/ops/random.h"

namespace trainer {

/// The streams that this thread has made and that still exist, oldest first, but for `known` and the shared one.
std::vector<RandomStream> other_streams(std::span<const RandomStream> known);

}  // namespace trainer
