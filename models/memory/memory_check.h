#pragma once

#include <optional>
#include <string>

#include "core/function_ref.h"
#include "models/training/training.h"

namespace trainer {

/// Refuses a call of `fit` that will run out of memory, and says which batch size would fit.
class MemoryCheck {
 public:
  /// `validation` may be null.
  MemoryCheck(Training& training, const Layer& model, Batches& batches, Batches* validation, const Spread& spread);

  /// Call it once the optimizer is built, and before the first batch is read.
  void begin_epoch() { in_use_before_ = memory_use().in_use; }
  /// Calls `step`, which trains on the `arguments` that the batches gave last.
  void run_step(TensorList arguments, FunctionRef<void()> step);

 private:
  class Estimate;

  /// False only if there is plainly room.
  bool may_not_fit(int64_t rows) const;
  /// Throws if batches like `arguments` are known not to fit. One that `has_failed` already may be judged roughly.
  void check(TensorList arguments, bool has_failed) const;
  /// The same data can then be given again, and will come in the same order.
  void give_pass_back();

  Training& training_;
  const Layer& model_;
  Batches& batches_;
  Batches* validation_;
  const Spread& spread_;
  int64_t in_use_before_ = 0;
  bool is_first_ = true;
};

}  // namespace trainer
