#pragma once

#include <string>

#include "core/awake_clock.h"
#include "core/function_ref.h"

namespace trainer {

struct Outcome {
  std::string sent;
  /// Such as "crashed (Segmentation fault)". Empty if the work returned.
  std::string failure;
};

/// Runs `work` in a forked child, which is killed once it has sent nothing for `patience`. What it prints goes to
/// stderr.
Outcome run_apart(Seconds patience, FunctionRef<void(FunctionRef<void(const std::string&)> send)> work);

}  // namespace trainer
