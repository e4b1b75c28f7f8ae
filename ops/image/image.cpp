#include "trainer/ops/image.h"

#include "ops/image/taps.h"
#include "ops/operands.h"
#include "ops/window/geometry.h"
#include "trainer/ops/create.h"
#include "trainer/ops/layout.h"

namespace trainer {
namespace {

// It keeps the tables of weights small, and their places within 32 bits.
constexpr int64_t kLongestSide = int64_t{1} << 20;

Tensor checked_images(const char* name, const Tensor& x, DataFormat format) {
  if (x.rank() != 4) {
    fail<ShapeError>(
        "{}: the input has the shape {}, but needs {}", name, x.shape(),
        format == DataFormat::ChannelsLast ? "(batch, height, width, channels)" : "(batch, channels, height, width)");
  }
  return to_channels_last(x, format);
}

Shape with_size(const Shape& images, Size2D size) { return {images[0], size.height, size.width, images[3]}; }

Tensor taps_of(const AxisWeights& matrix) {
  std::vector<int32_t> numbers;
  numbers.reserve(3 * matrix.taps.size());
  for (const Taps& taps : matrix.taps) numbers.insert(numbers.end(), {taps.first, taps.count, taps.weights});
  return {{std::ssize(matrix.taps), 3}, numbers};
}

Tensor weights_of(const AxisWeights& matrix) { return {{std::ssize(matrix.weights)}, matrix.weights}; }

Tensor resample(const Tensor& images, const AxisWeights& rows, const AxisWeights& columns) {
  Tensor y = empty(with_size(images.shape(), {std::ssize(rows.taps), std::ssize(columns.taps)}));
  // A crop, or the broadcast gradient of a mean, is read where it lies.
  const bool is_readable = images.dtype() == DType::Float32 && images.strides()[3] == 1;
  launch(Resample{},
         {is_readable ? images : plain_floats(images), taps_of(rows), weights_of(rows), taps_of(columns),
          weights_of(columns)},
         y);
  return y;
}

/// `moves` are the kernel's chosen, top and left.
Tensor move_pixels(const char* name, MovePixels op, const Tensor& images, const Tensors& moves, Size2D size) {
  const Tensor y = empty(with_size(images.shape(), size));
  launch(op, {plain_floats(images), moves[0], moves[1], moves[2]}, y);
  op.direction = -1;
  return with_gradient(name, y, images, moves, [op, shape = images.shape()](Backward& backward) {
    const Tensor gradient = empty(shape);
    launch(op, {plain_floats(backward.gradient()), backward.saved(0), backward.saved(1), backward.saved(2)}, gradient);
    backward.set(0, gradient);
  });
}

}  // namespace

Tensor resize_images(const Tensor& x, Size2D size, const ResizeOptions& options) {
  const Tensor images = checked_images("resize_images", x, options.data_format);
  const Size2D old{images.dim(1), images.dim(2)};
  for (const auto& [from, to] : {std::pair(old.height, size.height), std::pair(old.width, size.width)}) {
    if (std::max(from, to) <= kLongestSide && (std::min(from, to) >= 1 || from == to)) continue;
    fail<ShapeError>("resize_images: {} by {} cannot become {} by {}. Heights and widths are from 1 to {}.", old.height,
                     old.width, size.height, size.width, kLongestSide);
  }
  const AxisWeights rows = resizing_weights(old.height, size.height, options);
  const AxisWeights columns = resizing_weights(old.width, size.width, options);
  const Tensor y = with_gradient("resize_images", resample(images, rows, columns), images, {}, [=](Backward& backward) {
    backward.set(0, resample(backward.gradient(), transposed(rows, old.height), transposed(columns, old.width)));
  });
  return from_channels_last(y, options.data_format);
}

Tensor flip_images(const Tensor& x, const Tensor& chosen, const FlipOptions& options) {
  const Tensor images = checked_images("flip_images", x, options.data_format);
  if (chosen.shape() != Shape{x.dim(0)}) {
    fail<ShapeError>("flip_images: the images have the shape {} and the choices {}. It needs one for each image.",
                     x.shape(), chosen.shape());
  }
  const Tensor flags = cast(chosen, DType::Bool);
  const Tensor y = move_pixels("flip_images", {options.vertical, options.horizontal}, images,
                               {flags.is_contiguous() ? flags : flags.clone(), {}, {}}, {images.dim(1), images.dim(2)});
  return from_channels_last(y, options.data_format);
}

Tensor crop_images(const Tensor& x, const Tensor& top, const Tensor& left, Size2D size, DataFormat data_format) {
  const Tensor images = checked_images("crop_images", x, data_format);
  for (const Tensor& place : {top, left}) {
    if (place.rank() != 0 || is_floating(place.dtype()))
      fail<ShapeError>("crop_images: top and left are integer scalars, but one is {} {}", place.dtype(), place.shape());
  }
  const Tensors moves{{}, cast(top, DType::Int64), cast(left, DType::Int64)};
  return from_channels_last(move_pixels("crop_images", {}, images, moves, size), data_format);
}

}  // namespace trainer
