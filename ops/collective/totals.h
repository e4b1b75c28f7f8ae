#pragma once

#include <vector>

#include "trainer/tensor.h"

// Running totals, such as a metric's. In a replica's step they grow by what all replicas add.

namespace trainer {

/// Adds values * scale, and then `count`, to the float64 `sums`, which has one element more than `values`.
void accumulate(const Tensor& sums, const Tensor& values, double scale, double count);

/// Holds back a replica's calls of `accumulate` from now until `start`, so that they cost one sum between them, which
/// can run beside other work until `finish`. Outside a replica's step it does nothing.
class HeldTotals {
 public:
  HeldTotals();
  ~HeldTotals();
  HeldTotals(const HeldTotals&) = delete;
  HeldTotals& operator=(const HeldTotals&) = delete;

  void start();
  void finish();

 private:
  friend void accumulate(const Tensor& sums, const Tensor& values, double scale, double count);
  struct Addition {
    Tensor sums;
    Tensor values;  // From `start` on, the float64 totals of all replicas.
    double scale;
    double count;
  };

  std::vector<Addition> additions_;
  HeldTotals* outer_;
};

}  // namespace trainer
