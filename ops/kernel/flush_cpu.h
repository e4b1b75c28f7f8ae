#pragma once

#include "ops/kernel/flush.h"
#include "ops/kernel/simd.h"

TRAINER_KERNELS_BEGIN

inline void flush_if_invariant(const Call& call, float* values, int64_t count) {
  if (call.determinism != Determinism::Invariant) return;
  for (int64_t i = 0; i < count; i += kLanes) store(flushed(load(values + i, count - i)), values + i, count - i);
}

TRAINER_KERNELS_END
