#pragma once

#include <utility>
#include <vector>

#include "trainer/tensor.h"

namespace trainer {

/// While it exists, this thread's random streams count their draws in copies, and move on only at `commit`. So a step
/// that fails leaves them as they were, and draws the same values when it is run again.
class DeferredDraws {
 public:
  DeferredDraws();
  ~DeferredDraws();
  DeferredDraws(const DeferredDraws&) = delete;
  DeferredDraws& operator=(const DeferredDraws&) = delete;

  void commit() const;

  /// What stands for a stream's counter in this thread.
  static Tensor stand_in(const Tensor& counter);

 private:
  std::vector<std::pair<Tensor, Tensor>> counters_;  // Each with its copy.
  DeferredDraws* outer_;
};

}  // namespace trainer
