#pragma once

#include <map>
#include <string>
#include <vector>

#include "trainer/tensor.h"

namespace trainer {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

/// The named arrays of a file. Their shapes are known, and fit the file's size, before any is read.
class ArrayStore {
 public:
  virtual ~ArrayStore() = default;
  ArrayStore(const ArrayStore&) = delete;
  ArrayStore& operator=(const ArrayStore&) = delete;

  const std::map<std::string, Shape>& shapes() const { return shapes_; }
  bool contains(const std::string& name) const { return shapes_.contains(name); }
  /// A new tensor on the CPU, converted by value. `name` must be among `shapes()`.
  virtual Tensor read(const std::string& name, DType dtype) const = 0;

 protected:
  ArrayStore() = default;
  std::map<std::string, Shape> shapes_;
};

}  // namespace trainer
