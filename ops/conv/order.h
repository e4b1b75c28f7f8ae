#pragma once

#include <bit>

#include "ops/kernel/pieces.h"
#include "ops/window/geometry.h"

// The order of a convolution's sums, which every instruction set follows, and a GPU too under Determinism::Invariant.
// The method follows from the layer's shape and never from the batch. A chain is fused multiply-adds in ascending
// order.
//
// With `suits_winograd`, see winograd_formulas.h. Otherwise:
//
// - An output is a chain over its window in row-major order, with zeros for padding. With `suits_few_channels` it
// starts
//   from the bias. Otherwise it starts from 0, and the bias is added after it.
// - An input's gradient adds to 0 one chain over the filters for each window that holds it, by ascending kernel row and
//   then output column.
// - A weight's gradient is a chain over each of the `pixel_chunks`. The bias is a weight whose input is 1.
//
// With any method, the chunks' gradients are added to 0 in ascending order.

/// Marks a lambda that works on vectors in registers.
#define TRAINER_INLINED __attribute__((always_inline))

TRAINER_KERNELS_BEGIN

struct ConvShape {
  Window window;
  int64_t batch;
  int64_t channels;
  int64_t filters;

  /// The inputs of one window, which are the rows of the kernel as a matrix.
  int64_t depth() const { return window.rows.size * window.columns.size * channels; }
  int64_t pixels() const { return batch * window.rows.outputs * window.columns.outputs; }
  /// The floats of a chunk's weight gradients: the kernel's as a matrix, and the bias's as one more row.
  int64_t partial_size() const { return (depth() + 1) * filters; }
};

/// Chunks and segments are cut at multiples of this, which the CPU's matrix product takes at once.
inline constexpr int64_t kConvGrain = 6;
inline constexpr int64_t kFewChannelsDepth = 200;

inline bool suits_winograd(const ConvShape& shape) {
  const auto fits = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const WindowAxis& rows = shape.window.rows;
  const WindowAxis& columns = shape.window.columns;
  // The transforms pay only between many channels, and only if most of a tile lies inside the image.
  return (rows.size == 3 || rows.size == 5) && columns.size == rows.size && fits(rows) && fits(columns) &&
         std::min(shape.channels, shape.filters) >= 8 && std::min(rows.outputs, columns.outputs) >= 3;
}

inline bool suits_few_channels(const ConvShape& shape) {
  const WindowAxis& columns = shape.window.columns;
  return shape.channels >= 1 && shape.channels <= 3 && shape.depth() <= kFewChannelsDepth && columns.dilation == 1 &&
         columns.stride <= columns.size && columns.outputs >= kConvGrain;
}

/// A chunk has at least `least` items, if there are so many.
inline Pieces cut_into_chunks(const ConvShape& shape, int64_t items, int64_t least, int64_t grain) {
  constexpr int64_t kMostChunks = 64;
  constexpr int64_t kMostPartialSums = 1 << 21;
  const int64_t chunks = std::min({items / least, kMostChunks, kMostPartialSums / (shape.partial_size() + 1)});
  // A power of two divides evenly among the usual numbers of cores.
  return Pieces::at_most(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(chunks))), items, grain);
}

/// With few channels, the parts of an output row that the CPU takes at once.
inline Pieces row_segments(const ConvShape& shape) {
  const int64_t width = shape.window.columns.outputs;
  return Pieces::at_most(divide_up(width, 24 * kConvGrain), width, kConvGrain);
}

/// Of the output's pixels, counted through all images.
inline Chunks pixel_chunks(const ConvShape& shape) {
  if (!suits_few_channels(shape)) return {cut_into_chunks(shape, shape.pixels(), 256, 1)};
  const Pieces segments = row_segments(shape);
  const int64_t count = shape.batch * shape.window.rows.outputs * segments.count();
  return {cut_into_chunks(shape, count, divide_up(512, segments.size), 1), segments};
}

/// Of the input's Winograd tiles. A chunk ends with a transform of its sums, so they are short only while they are few.
inline Pieces tile_chunks(const ConvShape& shape, int64_t tiles) {
  return cut_into_chunks(shape, tiles, std::clamp<int64_t>(tiles / 16, 36, 128), kConvGrain);
}

TRAINER_KERNELS_END
