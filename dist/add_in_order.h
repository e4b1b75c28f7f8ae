#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "trainer/dtype.h"

namespace trainer {

/// Writes ((s0 + s1) + s2) + ... to every target, for the bytes [begin, end) of each buffer. A target may be a source.
struct AddInOrder {
  static constexpr const char* kName = "add_in_order";
  std::span<std::byte* const> sources;
  std::span<std::byte* const> targets;
  int64_t begin;
  int64_t end;
  DType dtype;
};

/// Runs it on the CPU, in this thread.
void add_in_order(const AddInOrder& addition);

}  // namespace trainer
