#pragma once

#include "ops/window/geometry.h"

// Every operand is contiguous float32 [batch, height, width, channels], and may be empty.

namespace trainer {

/// A window has no dilation and holds at least one input. Its inputs are taken row by row, and its padding not at all.
struct Pooling {
  enum class Kind : uint8_t {
    Max,     ///< A NaN if there is one.
    Average  ///< The sum divided by the count of inputs.
  };
  Window window;
  Kind kind;
};

/// x -> y.
struct Pool2DForward : Pooling {
  static constexpr const char* kName = "pool2d";
};

/// x and y (both absent for Average), the gradient of y -> that of x, overwritten. With Max, a window's gradient goes
/// to its first input that equals y or is a NaN. An input adds its windows' shares to 0 in row-major order.
struct Pool2DBackward : Pooling {
  static constexpr const char* kName = "pool2d_gradient";
};

}  // namespace trainer
