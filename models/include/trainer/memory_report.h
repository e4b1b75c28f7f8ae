#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "trainer/memory.h"

namespace trainer {

/// Bytes, by what they hold.
struct MemoryParts {
  int64_t weights = 0;
  /// Of weights and of activations.
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t activations = 0;
  /// What a kernel needs while it runs.
  int64_t workspace = 0;

  int64_t total() const { return weights + gradients + optimizer + activations + workspace; }
};

struct LayerMemory : MemoryParts {
  /// Such as "Dense 'dense_1'". The row "other" has the batch, and what belongs to no layer or loss.
  std::string name;
};

/// What is in memory at the fullest moment of a step.
struct MemoryNeed {
  std::vector<LayerMemory> layers;
  /// Gaps between the step's buffers, and what the allocator adds to their sizes.
  int64_t padding = 0;
  /// The part of the total that is in use already: the weights, and any state that the optimizer has made.
  int64_t held = 0;

  /// Of all layers together.
  MemoryParts parts() const;
  int64_t total() const { return parts().total() + padding; }
};

/// See `Model::memory_report`.
struct MemoryReport {
  Device device;
  int64_t batch_size = 0;
  /// Absent unless the model is compiled and has trainable weights.
  std::optional<MemoryNeed> training;
  MemoryNeed inference;
  /// Empty if the figures are exact. Otherwise what they leave out.
  std::string caveat;
};

/// A table for training and one for inference.
std::ostream& operator<<(std::ostream& out, const MemoryReport& report);

}  // namespace trainer
