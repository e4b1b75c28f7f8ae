#pragma once

#include "models/training/progress.h"

namespace trainer {

/// Says once in a call of `fit` that over a fifth of the time goes in waiting for data.
class DataWait {
 public:
  /// After a step. `waited` counts from the start of `fit`. The wait for the first batch needs time to fade.
  void check(double waited, Progress& epoch);
  void add(const Epoch& epoch);
  void finish();

 private:
  void warn_if_long(double waited, double seconds);

  double waited_ = 0;  // In the epochs that have ended.
  double seconds_ = 0;
  bool has_warned_ = false;
};

}  // namespace trainer
