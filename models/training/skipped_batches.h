#pragma once

#include "models/training/distribution.h"

namespace trainer {

/// Leaves out the batches of an epoch that meet a NaN or an infinity, up to a limit.
class SkippedBatches {
 public:
  /// `trace` is as in `Batches::Loop`. `earlier` were skipped before the epoch was resumed.
  SkippedBatches(int64_t limit, const Spread& spread, const StepFunction& trace, int64_t earlier = 0)
      : limit_(limit), spread_(spread), trace_(trace), count_(earlier) {}

  /// Then each step waits for the device.
  bool is_allowed() const { return limit_ > 0; }
  int64_t count() const { return count_; }

  void run_or_skip(const StepFunction& step, TensorList arguments);

 private:
  void run_and_wait(const StepFunction& step, TensorList arguments) const;

  int64_t limit_;
  const Spread& spread_;
  const StepFunction& trace_;
  int64_t count_;
};

}  // namespace trainer
