#pragma once

#include <cstdint>

#include "core/kernel.h"

// Images are contiguous float32 [batch, height, width, channels], and may be empty. Each kernel is also its own
// gradient.

namespace trainer {

/// The neighbouring inputs of which one output on an axis is a weighted sum, and where their weights begin.
struct Taps {
  int32_t first;
  int32_t count;
  int32_t weights;
};

/// x, then for the rows and again for the columns an int32 [outputs, 3] of Taps and their float32 weights -> y. Rows
/// are summed first, then columns. Each sum is a product followed by fused multiply-adds in ascending order, or 0. Of
/// x, only the channels of each pixel need be contiguous.
struct Resample {
  static constexpr const char* kName = "resample";
};

/// x, chosen (bool [batch], or absent), top and left (int64 scalars, or absent) -> y. Each pixel is a copy, or 0.
struct MovePixels {
  static constexpr const char* kName = "move_pixels";
  /// For the chosen images. An axis that is mirrored has the same size in x and y.
  bool mirrors_rows = false;
  bool mirrors_columns = false;
  /// 1 if `top` and `left` are y's corner in x, and -1 if they are x's in y.
  int64_t direction = 1;

  /// What is added to a place in y to get that in x.
  constexpr int64_t shift(const int64_t* corner) const {
    constexpr int64_t kFar = int64_t{1} << 60;  // Outside every image, yet no sum overflows.
    if (corner == nullptr) return 0;
    return direction * (*corner < -kFar || *corner > kFar ? kFar : *corner);
  }
};

}  // namespace trainer
