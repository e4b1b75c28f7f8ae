#pragma once

#include <cstdint>

#include "trainer/device.h"

// See trainer/device.h for `memory_use` and `set_memory_limit`, and trainer/memory_report.h for what a model needs.

namespace trainer {

/// Starts `MemoryUse::peak` again from what is in use now.
void reset_peak_memory(Device device = current_device());

/// That of `set_memory_limit`, or 0 if there is none.
int64_t memory_limit(Device device = current_device());

/// The bytes that new tensors can still take: what the limit leaves, or what the GPU, the machine or the cgroup has
/// free if that is less.
int64_t available_memory(Device device = current_device());

}  // namespace trainer
