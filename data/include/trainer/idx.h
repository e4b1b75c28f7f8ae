#pragma once

#include <string>

#include "trainer/tensor.h"

namespace trainer {

/// Reads a file in MNIST's format, plain or gzipped, into a tensor on the CPU. Values are kept exactly: int8 and int16
/// become int32, and the other types stay. Throws a FileError if it cannot.
Tensor load_idx(const std::string& path);

}  // namespace trainer
