#pragma once

#include <vector>

#include "core/origin.h"
#include "trainer/compile_step.h"

namespace trainer {

/// A tensor on the current device that has no memory, for a step that will not run.
Tensor placeholder(const Shape& shape, DType dtype);

inline int64_t bytes_of(const Tensor& tensor) { return tensor.elements() * element_size(tensor.dtype()); }

/// What the allocator gives tensors of those shapes and types.
int64_t block_bytes(TensorList tensors);

/// What calls of a step take beside its arguments and the tensors that it captured.
struct StepMemory {
  struct Buffer {
    Origin origin;
    int64_t bytes;
    bool is_workspace = false;
  };

  /// Those that are needed at its fullest moment.
  std::vector<Buffer> buffers = {};
  /// The most that the allocator has handed out at once.
  int64_t peak = 0;
  /// The part of that which it holds from one call to the next, beside the arena.
  int64_t kept = 0;
  /// The part which is the arena. 0 unless it is replayed.
  int64_t arena = 0;
  bool is_replayed = false;
  /// Placeholders.
  Tensors results = {};

  void add(const Buffer& buffer);
};

/// Calls `step` but runs none of its kernels, and finds what it would take on the current device: under `compile_step`
/// if it is `compiled`, and else as plain code. A step that needs a tensor's value is a UsageError.
StepMemory dry_run(const StepFunction& step, TensorList arguments, bool compiled);

}  // namespace trainer
