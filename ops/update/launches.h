#pragma once

#include "core/kernel.h"
#include "ops/kernel/target.h"
#include "ops/update/rules.h"

namespace trainer {

/// learning rate: float32 scalar or absent, contiguous float32 tensors -> nothing. The first tensor that holds a NaN or
/// a magnitude above `limit` is a fault, with the tensor's number as its row and the first such element as its value.
struct CheckMagnitude {
  static constexpr const char* kName = "check_magnitude";
  Fault fault;
  double gain;

  /// Below this a gradient's square is finite, and a step is less than half the spacing of the largest floats, so it
  /// cannot carry a finite weight to infinity. With no learning rate the tensors need only be finite.
  TRAINER_INLINE float limit(const float* learning_rate) const {
    if (learning_rate == nullptr) return 3.40282347e38F;
    const double step = *learning_rate * gain;
    return static_cast<float>(step > 1e12 ? 1e30 / step : 1e18);
  }
};

// These two are only in the CPU's plans: see bounded_checks.cpp.

/// The operands of CheckMagnitude, and then for each tensor a scalar that none of its magnitudes exceeds, or absent.
struct CheckUnlessBounded : CheckMagnitude {
  static constexpr const char* kName = "check_unless_bounded";
};

/// contiguous float32 factors -> a scalar: `bound` if no factor's magnitude is above kMostFactor, and else a NaN.
struct BoundSums {
  static constexpr const char* kName = "bound_sums";
  static constexpr float kMostFactor = 0x1p18F;
  float bound;
};

/// -> an int64 scalar, raised by 1 in place unless a fault stands.
struct Increment {
  static constexpr const char* kName = "increment";
};

/// values: contiguous float32 [n] -> float64 [n + 1], to which values * scale and then `count` are added in place.
/// Or values: float64 [n + 1], which are added as they are.
struct Accumulate {
  static constexpr const char* kName = "accumulate";
  double scale;
  double count;
};

}  // namespace trainer
