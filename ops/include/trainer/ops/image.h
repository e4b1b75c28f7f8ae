#pragma once

#include "trainer/ops/window.h"
#include "trainer/tensor.h"

namespace trainer {

enum class Interpolation : uint8_t { Bilinear, Nearest, Bicubic, Lanczos3, Lanczos5 };

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Bilinear;
  /// In shrinking, averages over all the pixels that a new one covers. It does nothing with Nearest.
  bool antialias = false;
  DataFormat data_format = DataFormat::ChannelsLast;
};

struct FlipOptions {
  bool horizontal = true;
  bool vertical = false;
  DataFormat data_format = DataFormat::ChannelsLast;
};

// x: [batch, height, width, channels] or channels-first. The result is float32, and has `x`'s data format.

/// As `jax.image.resize`: pixels have their centres at halves, and what lies beyond the edge does not count.
Tensor resize_images(const Tensor& x, Size2D size, const ResizeOptions& options = {});

/// Mirrors the images for which `chosen`, [batch], is true.
Tensor flip_images(const Tensor& x, const Tensor& chosen, const FlipOptions& options = {});

/// The part of every image that starts at `top` and `left`, which are integer scalars and so may change from one replay
/// to the next. What lies outside the image is 0.
Tensor crop_images(const Tensor& x, const Tensor& top, const Tensor& left, Size2D size,
                   DataFormat data_format = DataFormat::ChannelsLast);

}  // namespace trainer
