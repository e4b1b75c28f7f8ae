#pragma once

#include "dist/communicator.h"
#include "dist/mpi/module.h"

namespace trainer {

/// Throws a std::runtime_error with the reason and the fix.
const MpiModule& load_mpi_module();

/// Loads and starts MPI, and waits until every process has. Throws a std::runtime_error with the reason and the fix.
/// Call it once.
Wires& start_mpi(Seconds time_limit, void (*at_finalize)());

/// Finalises MPI unless the program does. It waits for every other process to do the same.
void finish_mpi();

}  // namespace trainer
