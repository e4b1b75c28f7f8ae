#pragma once

#include "arguments.h"

/// `trainer doctor`. Returns the exit status.
int run_doctor(const Arguments& arguments);

/// `run_command`, under the profiler if --profile was given.
void run_profiled(const Arguments& arguments);
