#pragma once

#include "ops/kernel/scalar.h"

TRAINER_KERNELS_BEGIN

/// A zero of its sign in place of a denormal. Arithmetic does this everywhere, but a negation or a maximum does it only
/// on some devices. Kernels that may hand on an input in that way end with this under Determinism::Invariant.
template <class V>
TRAINER_INLINE V flushed(V x) {
  constexpr float kLeastNormal = 0x1p-126F;
  return select(absolute(x) < V(kLeastNormal), with_sign_of(V(0.0F), x), x);
}

TRAINER_KERNELS_END
