#include "models/training/skipped_batches.h"

#include <fmt/core.h>

#include "core/device_wait.h"
#include "core/warning.h"

namespace trainer {

void SkippedBatches::run_or_skip(const StepFunction& step, TensorList arguments) {
  if (!is_allowed()) return void(spread_.step(step, arguments));
  try {
    run_and_wait(step, arguments);
  } catch (const NonFiniteError& error) {
    if (count_ == limit_) {
      warn(fmt::format("this epoch has skipped the {} batches that max_skipped_batches allows.", limit_));
      throw;
    }
    if (++count_ > 1) return;
    std::string cause = error.what();
    try {
      spread_.step(trace_, arguments);
    } catch (const NonFiniteError& traced) {
      cause = traced.what();
    }
    warn_once("a batch is skipped: " + cause);
  }
}

void SkippedBatches::run_and_wait(const StepFunction& step, TensorList arguments) const {
  spread_.together([&] {
    spread_.step(step, arguments);
    wait_for_device();
  });
}

}  // namespace trainer
