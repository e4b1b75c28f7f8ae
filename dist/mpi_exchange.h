#pragma once

#include "dist/relay.h"

namespace trainer {

/// For the CPU replicas of several processes.
std::unique_ptr<Exchange> make_mpi_exchange(const Placement& placement);

}  // namespace trainer
