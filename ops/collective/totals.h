#pragma once

#include <vector>

#include "core/replica.h"
#include "trainer/tensor.h"

// Running totals, such as a metric's. In a replica's step they grow by what all replicas add.

namespace trainer {

/// Adds values * scale, and then `count`, to the float64 `sums`, which has one element more than `values`.
void accumulate(const Tensor& sums, const Tensor& values, double scale, double count);

/// Holds back this thread's calls of `accumulate` from now until `start`. They take effect at `finish`, or never. For
/// replicas they cost one sum between them, which runs beside other work from `start` on.
class HeldTotals {
 public:
  HeldTotals();
  ~HeldTotals();
  HeldTotals(const HeldTotals&) = delete;
  HeldTotals& operator=(const HeldTotals&) = delete;

  void start();
  void finish();

  /// For code that is about to read a total. Outside a replica's step, what is held takes effect now.
  static void release();

 private:
  friend void accumulate(const Tensor& sums, const Tensor& values, double scale, double count);
  struct Addition {
    Tensor sums;
    Tensor values;  // For a replica from `start` on, the float64 totals of all replicas.
    double scale;
    double count;
  };

  std::vector<Addition> additions_;
  const Replica* replica_ = Replica::current();
  HeldTotals* outer_;
};

}  // namespace trainer
