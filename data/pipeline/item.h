#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trainer/tensor.h"

namespace trainer::pipeline {

/// An element on its way. Its tensors are contiguous, lie on the CPU, and share their memory with nobody.
struct Item {
  Tensors tensors;
  /// Where it lay in the source, or where each of its rows did. Empty if that is not known.
  std::vector<int64_t> rows;
};

using Indices = std::span<const int64_t>;

/// What a user's function gave, made fit for an Item. Only what the user can still reach is copied.
Tensors take_over(Tensors tensors);

Item copy_of(const Item& item);

/// The memory that it takes, bookkeeping included.
int64_t bytes_of(const Item& item);

/// The bytes of one row of the first axis.
int64_t row_bytes(const Tensor& tensor);

/// Tensors with `count` rows like those of `like`, not yet written.
Tensors empty_rows(TensorList like, int64_t count);

/// The same tensors with `front` in place of their first `axes` axes.
Tensors reshape_front(TensorList tensors, int axes, const Shape& front);

/// Builds a batch of `count` rows, which must all have the same shapes and types.
class Stacker {
 public:
  explicit Stacker(int64_t count) : count_(count) {}

  void put(int64_t place, const Item& item);
  /// Puts the rows of `batch` in `places`.
  void put_rows(Indices places, const Item& batch);
  Item finish();

 private:
  void put_all(Indices places, const Item& item, int outer_axes);

  int64_t count_;
  Item batch_;
  bool knows_rows_ = true;
};

/// Stacks them with each axis padded to its longest.
Item stack_padded(const std::vector<Item>& items, double value, bool pad_front);

}  // namespace trainer::pipeline
