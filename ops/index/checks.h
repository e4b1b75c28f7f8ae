#pragma once

#include "trainer/tensor.h"

// Each returns the values in a form that is safe for a kernel, with no tape. A bad value is a DataError that names its
// row and the layer or loss at work, or else `name`, which is a literal.

namespace trainer {

/// Until the scope ends, this many neighbours on the first axis count as one row in this thread's errors.
class FoldedRows {
 public:
  explicit FoldedRows(int64_t steps);
  ~FoldedRows();
  FoldedRows(const FoldedRows&) = delete;
  FoldedRows& operator=(const FoldedRows&) = delete;

  /// The steps of each row, in all scopes together.
  static int64_t steps();

 private:
  int64_t outer_;
};

/// As int64, each whole and below `count`.
Tensor checked_ids(const char* name, const Tensor& ids, int64_t count);
Tensor checked_classes(const char* name, const Tensor& labels, int64_t classes);
/// As float32, each from 0 to 1.
Tensor checked_binary_labels(const char* name, const Tensor& labels);

}  // namespace trainer
