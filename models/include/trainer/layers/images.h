#pragma once

#include <optional>

#include "trainer/layer.h"
#include "trainer/ops/image.h"

// Each takes [batch, height, width, channels] or channels-first, or one image with no batch axis.

namespace trainer {

struct ResizingOptions {
  Interpolation interpolation = Interpolation::Bilinear;
  /// Resizes the largest central part that has the new proportions.
  bool crop_to_aspect_ratio = false;
  /// Adds margins of `fill_value` until the image has them.
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
  bool antialias = false;
  DataFormat data_format = DataFormat::ChannelsLast;
  std::string name = {};
};

/// uint8 images are rounded and stay uint8. Other types give float32.
struct Resizing : Layer {
  Resizing(int64_t height, int64_t width, const ResizingOptions& options = {});
};

struct RandomImageOptions {
  std::optional<uint64_t> seed = {};
  DataFormat data_format = DataFormat::ChannelsLast;
  std::string name = {};
};

/// As in Keras, the last does both flips or neither. One layer for each axis draws them independently.
enum class FlipMode : uint8_t { Horizontal, Vertical, HorizontalAndVertical };

/// In training, mirrors each image with a probability of one half.
struct RandomFlip : Layer {
  explicit RandomFlip(FlipMode mode = FlipMode::HorizontalAndVertical, const RandomImageOptions& options = {});
};

/// In training, cuts all the images of a batch at one random place. Otherwise, and if they are too small for that, it
/// resizes the largest central part that has the new proportions.
struct RandomCrop : Layer {
  RandomCrop(int64_t height, int64_t width, const RandomImageOptions& options = {});
};

}  // namespace trainer
