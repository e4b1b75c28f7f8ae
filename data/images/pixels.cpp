#include "data/images/pixels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/aspect_ratio.h"

namespace trainer::images {
namespace {

// More than any camera has, and than Pillow opens.
constexpr int64_t kMostPixels = int64_t{1} << 28;

template <int kFrom, int kTo>
void convert(const uint8_t* __restrict from, uint8_t* __restrict to, int64_t pixels) {
  for (int64_t i = 0; i < pixels; ++i, from += kFrom, to += kTo) {
    if constexpr (kTo == 1) {
      to[0] = kFrom < 3 ? from[0] : (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16;  // ITU-R 601.
    } else {
      for (int channel = 0; channel < 3; ++channel) to[channel] = from[kFrom < 3 ? 0 : channel];
      if constexpr (kTo == 4) to[3] = kFrom % 2 == 0 ? from[kFrom - 1] : 255;
    }
  }
}

template <int kTo>
constexpr std::array kConverters{convert<1, kTo>, convert<2, kTo>, convert<3, kTo>, convert<4, kTo>};

/// The two pixels of an axis between which a new one lies, and the second's weight.
struct Between {
  int64_t first;
  int64_t second;
  float weight;
};

std::vector<Between> places(KeptPart part, int64_t count) {
  std::vector<Between> result;
  result.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = std::max<int64_t>((2 * i + 1) * part.count - count, 0);  // In units of 1 / (2 * count).
    const int64_t first = place / (2 * count);
    result.push_back({part.first + first, part.first + std::min(first + 1, part.count - 1),
                      static_cast<float>(place % (2 * count)) / static_cast<float>(2 * count)});
  }
  return result;
}

template <int kChannels>
void resize_row(const uint8_t* above, const uint8_t* below, float weight, const std::vector<Between>& columns,
                uint8_t* __restrict to) {
  const auto mix = [](float first, float second, float share) { return first + (second - first) * share; };
  for (const Between& column : columns) {
    for (int channel = 0; channel < kChannels; ++channel) {
      const int64_t left = column.first * kChannels + channel;
      const int64_t right = column.second * kChannels + channel;
      const float value =
          mix(mix(above[left], above[right], column.weight), mix(below[left], below[right], column.weight), weight);
      *to++ = static_cast<uint8_t>(value + 0.5F);  // NOLINT(bugprone-incorrect-roundings): it is never negative.
    }
  }
}

}  // namespace

Tensor new_image(int64_t height, int64_t width, int64_t channels) {
  if (height > kMostPixels / std::max<int64_t>(width, 1)) {
    fail<FileError>("a height of {} and a width of {} are over the limit of {} pixels. Cut it into tiles.", height,
                    width, kMostPixels);
  }
  return empty({height, width, channels}, DType::UInt8, Device::cpu());
}

uint8_t* pixels_of(const Tensor& image) { return reinterpret_cast<uint8_t*>(host_elements(image)); }

Tensor with_colors(const Tensor& image, ColorMode mode) {
  const int channels = static_cast<int>(mode);
  if (image.dim(2) == channels) return image;
  Tensor result = new_image(image.dim(0), image.dim(1), channels);
  const auto& converters = channels == 1 ? kConverters<1> : channels == 3 ? kConverters<3> : kConverters<4>;
  converters.at(image.dim(2) - 1)(pixels_of(image), pixels_of(result), image.dim(0) * image.dim(1));
  return result;
}

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value = value * 256 + exif[at + (exif[0] == 'M' ? i : bytes - 1 - i)];
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t value = number(entry + 8, number(entry + 2, 2) == 4 ? 4 : 2);  // The type 4 has 32 bits.
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Tensor upright(const Tensor& image, int orientation) {
  if (orientation == 1) return image;
  Shape shape = image.shape();
  Shape strides = image.strides();
  int64_t offset = 0;
  const auto reverse = [&](int axis) {
    offset += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  const int turn = (orientation - 1) % 4;
  if (turn >= 2) reverse(0);
  if (turn == 1 || turn == 2) reverse(1);

  Tensor result = new_image(shape[0], shape[1], shape[2]);
  const uint8_t* from = pixels_of(image) + offset;
  uint8_t* to = pixels_of(result);
  const auto [height, width, channels, down, across] = std::array{shape[0], shape[1], shape[2], strides[0], strides[1]};
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t channel = 0; channel < channels; ++channel) *to++ = from[row * down + column * across + channel];
    }
  }
  return result;
}

Tensor resized(const Tensor& image, const ImageOptions& options) {
  const int64_t height = image.dim(0);
  const int64_t width = image.dim(1);
  const int64_t channels = image.dim(2);
  if (options.height == 0 || (height == options.height && width == options.width)) return image;
  Tensor result = new_image(options.height, options.width, channels);
  const bool crops = options.crop_to_aspect_ratio;
  const std::vector<Between> rows =
      places(crops ? central_part(height, width, options.height, options.width) : KeptPart{0, height}, options.height);
  const std::vector<Between> columns =
      places(crops ? central_part(width, height, options.width, options.height) : KeptPart{0, width}, options.width);
  const auto resize = channels == 1 ? resize_row<1> : channels == 3 ? resize_row<3> : resize_row<4>;
  const uint8_t* from = pixels_of(image);
  uint8_t* to = pixels_of(result);
  for (const Between& row : rows) {
    resize(from + row.first * width * channels, from + row.second * width * channels, row.weight, columns, to);
    to += options.width * channels;
  }
  return result;
}

}  // namespace trainer::images
