#pragma once

#include "arguments.h"

/// Runs `arguments.command`.
void run_command(const Arguments& arguments);
