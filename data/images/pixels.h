#pragma once

#include <cstdint>
#include <span>

#include "trainer/images.h"

// An image is a contiguous uint8 tensor on the CPU: [height, width, channels].

namespace trainer::images {

/// One whose pixels are still to be written. Throws a FileError if the size is beyond the limit.
Tensor new_image(int64_t height, int64_t width, int64_t channels);
uint8_t* pixels_of(const Tensor& image);

/// From grey, grey with alpha, RGB or RGBA, by Pillow's rules.
Tensor with_colors(const Tensor& image, ColorMode mode);

/// From 1 to 8, as in `exif`, which begins with its TIFF header. 1 where it says nothing that makes sense.
int exif_orientation(std::span<const uint8_t> exif);
Tensor upright(const Tensor& image, int orientation);

Tensor resized(const Tensor& image, const ImageOptions& options);

}  // namespace trainer::images
