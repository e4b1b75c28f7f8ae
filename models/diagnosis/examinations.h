#pragma once

#include "core/findings.h"

// The doctor's parts. Any of them may crash or hang on a broken installation.

namespace trainer {

/// The build, the system, the CPU and the settings.
void examine_machine(Findings& findings);
void examine_mpi(Findings& findings);
void examine_gpu_libraries(Findings& findings);
/// The driver, the cards, their self-tests and the sums between them.
void examine_gpus(Findings& findings);

}  // namespace trainer
