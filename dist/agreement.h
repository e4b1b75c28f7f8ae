#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "dist/communicator.h"
#include "trainer/tensor.h"
#include "trainer/watchdog.h"

// How processes make sure that they hold the same things. With one process all of this is free.

namespace trainer {

/// A tensor's elements in row-major order on the host: its own memory, where they lie so already.
struct HostCopy {
  explicit HostCopy(const Tensor& x);

  Tensor tensor;
  std::span<std::byte> bytes;
};

uint64_t checksum(std::span<const std::byte> bytes);

/// Overwrites `tensors` with those of rank 0. Their shapes and types, and the lines of `description`, must be the same.
void take_from_rank_0(TensorList tensors, std::string description, Seconds time_limit);

/// Throws unless every process has this batch.
void check_same_batch(TensorList batch, Seconds time_limit);

/// Throws unless every process has weights with these checksums.
void check_same_weights(const std::set<uint64_t>& weights, Seconds time_limit);

/// Runs `action` in rank 0 alone. The others wait until it is done, and throw if it did.
void on_rank_0(std::string_view purpose, Seconds time_limit, FunctionRef<void()> action);

}  // namespace trainer
