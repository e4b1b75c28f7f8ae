#pragma once

#include <memory>

#include "core/kernel.h"
#include "core/storage.h"
#include "trainer/tensor.h"

namespace trainer {

struct Node;
/// The tensor that an activation was applied to. Defined by ops/, which sets and reads it.
struct Logits;

struct TensorState {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  ///< In elements.
  Shape shape;
  Shape strides;
  DType dtype = DType::Float32;

  std::shared_ptr<Node> node;  ///< What made it, or a parameter's own node. Null if no gradient flows.
  int output = 0;              ///< Which of the node's outputs it is.
  const char* name = "";
  std::shared_ptr<const Logits> logits;
  Tensor mask;
  uint64_t maker = 0;  ///< The id of the replica in whose step it was made, or 0. Any other sees a mirror of it.
};

/// A contiguous tensor whose elements a kernel must write before anything reads them.
Tensor empty(const Shape& shape, DType dtype = DType::Float32, Device device = current_device());

/// Another view of `base`'s storage, with no tape. `offset` is counted from `base`'s first element.
Tensor strided_view(const Tensor& base, const Shape& shape, const Shape& strides, int64_t offset = 0);

Shape contiguous_strides(const Shape& shape);

/// A copy on another device with the same strides and no tape.
Tensor transfer(const Tensor& tensor, Device device);

/// The host's pointer to the elements of a contiguous tensor on the CPU. Write through it only to one that `empty` has
/// just made.
std::byte* host_elements(const Tensor& tensor);

}  // namespace trainer
