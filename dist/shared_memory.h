#pragma once

#include "dist/communicator.h"

namespace trainer {

/// For the CPU replicas of one process.
std::unique_ptr<Communicator> make_shared_memory_communicator(const Placement& placement);

}  // namespace trainer
