#pragma once

#include "dist/relay.h"

namespace trainer::cuda {

/// For replicas on GPUs. Every process calls it together, and all throw if one fails.
std::unique_ptr<Exchange> make_exchange(const Placement& placement);

}  // namespace trainer::cuda
