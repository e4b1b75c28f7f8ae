#pragma once

#include "dist/communicator.h"
#include "trainer/strategy.h"

namespace trainer {

/// The parts of every process, in the order of the replicas.
PerReplica parts_of_all_processes(const PerReplica& own, Seconds time_limit);

/// Each result, combined over the parts in their order, on the current device.
Tensors combine(Reduction reduction, const PerReplica& all);

}  // namespace trainer
