#pragma once

#include "models/io/array_store.h"
#include "trainer/config.h"

namespace trainer {

/// All that comes before the elements of `arrays`, which it sorts into the order in which they must follow: the widest
/// types first, which aligns them all. `metadata` is an object of texts.
std::string safetensors_header(NamedTensors& arrays, Config metadata);

struct Safetensors {
  Config metadata;
  std::map<std::string, Tensor> arrays;  ///< On the CPU.
};
/// The arrays view `file` where they can, so it must outlive them.
Safetensors view_safetensors(std::span<char> file);

}  // namespace trainer
