#include "cuda/kernels/conv/passes.h"
#include "cuda/kernels/images.cuh"
#include "cuda/kernels/products.h"
#include "cuda/kernels/tiled.cuh"

// Any convolution as the products of tiled.cuh, which unfolds the windows as it loads them. The input's gradient takes
// a product for each tap, within which no two pixels meet. ops/conv/order.h has the order of the sums.

namespace trainer::cuda {
namespace {

/// The windows as a matrix of [pixels, depth].
struct Windows {
  /// A row, a column and the element that they make of x. A pixel's and a weight's add up to an input's.
  struct Offset {
    int64_t row, column, element;
  };

  TRAINER_DEVICE Offset offset(const Place& place) const { return {place.row, place.column, inputs.index(place)}; }
  TRAINER_DEVICE Offset of_pixel(int64_t pixel) const {
    const Place at = Images{0, window.rows.outputs, window.columns.outputs, 1}.place(pixel);
    return offset({at.image, window.rows.input(at.row), window.columns.input(at.column), 0});
  }
  TRAINER_DEVICE Offset of_weight(int64_t k) const {
    const int64_t tap = k / inputs.channels;
    const int64_t row = tap / window.columns.size;
    return offset({0, row * window.rows.dilation, (tap - row * window.columns.size) * window.columns.dilation,
                   k - tap * inputs.channels});
  }
  /// Null in the padding.
  TRAINER_DEVICE float* input(const Offset& a, const Offset& b) const {
    const bool inside = window.rows.contains(a.row + b.row) && window.columns.contains(a.column + b.column);
    return inside ? x + (a.element + b.element) : nullptr;
  }

  Window window;
  Images inputs;
  float* x;
};

/// An operand with a line for each pixel, or else for each weight.
template <bool OfPixels>
struct WindowLines {
  using Offset = Windows::Offset;

  static TRAINER_DEVICE bool is_dense_in_depth() { return OfPixels; }
  TRAINER_DEVICE Offset line(int64_t /*stack*/, int64_t index) const {
    return OfPixels ? windows.of_pixel(index) : windows.of_weight(index);
  }
  TRAINER_DEVICE Offset step(int64_t k) const { return OfPixels ? windows.of_weight(k) : windows.of_pixel(k); }
  TRAINER_DEVICE float at(const Offset& line, const Offset& step) const {
    const float* const input = windows.input(line, step);
    return input != nullptr ? *input : 0.0F;
  }

  Windows windows;
};

/// A result of [pixels, channels] that is added to the inputs which one tap reads.
struct FoldedSums {
  static TRAINER_DEVICE float start(int64_t /*matrix*/, int64_t /*pixel*/, int64_t /*channel*/) { return 0; }
  TRAINER_DEVICE void finish(int64_t /*matrix*/, int64_t pixel, int64_t channel, float sum) const {
    float* const input = windows.input(windows.of_pixel(pixel), windows.of_weight(tap * windows.inputs.channels));
    if (input != nullptr) input[channel] += sum;
  }

  Windows windows;
  int64_t tap;
};

void compute_y(const ConvSizes& sizes, const Windows& windows, const ConvOperands& operands, const float* starts) {
  if (sizes.depth() == 0) return fill_with_zeros(operands.y, sizes.y().elements());
  multiply_tiled({1, sizes.pixels(), sizes.filters, in_one_chunk(sizes.depth())}, WindowLines<true>{windows},
                 columns_of({operands.kernel, sizes.filters}), StoredSums{{starts, 0}, operands.y, sizes.filters, 0});
}

void compute_x(const ConvSizes& sizes, const Windows& windows, const ConvOperands& operands) {
  fill_with_zeros(operands.x, sizes.x().elements());
  if (sizes.filters == 0) return;
  const int64_t width = sizes.window.columns.size;
  for (int64_t row = 0; row < sizes.window.rows.size; ++row) {
    // An input meets the output columns in ascending order if the taps descend.
    for (int64_t tap = (row + 1) * width - 1; tap >= row * width; --tap) {
      multiply_tiled(
          {1, sizes.pixels(), sizes.channels, in_one_chunk(sizes.filters)}, rows_of({operands.y, sizes.filters}),
          rows_of({operands.kernel + tap * sizes.channels * sizes.filters, sizes.filters}), FoldedSums{windows, tap});
    }
  }
}

void compute_kernel(const ConvSizes& sizes, const Windows& windows, const ConvOperands& operands, float* scratch) {
  const scalar::Chunks chunks = pixel_chunks(sizes);
  const int64_t weights = sizes.kernel().elements();
  multiply_tiled({1, sizes.depth(), sizes.filters, chunks}, WindowLines<false>{windows},
                 columns_of({operands.y, sizes.filters}), StoredSums{{}, scratch, sizes.filters, weights});
  add_chunks(scratch, chunks.count(), weights, operands.kernel);
}

}  // namespace

int64_t unfolded_scratch(Pass pass, const ConvSizes& sizes) {
  return pass == Pass::Kernel ? pixel_chunks(sizes).count() * sizes.kernel().elements() : 0;
}

void convolve_unfolded(Pass pass, const ConvSizes& sizes, const ConvOperands& operands, float* scratch,
                       const float* starts) {
  const Windows windows{sizes.window, Images::of(sizes.x()), operands.x};
  if (pass == Pass::Y) return compute_y(sizes, windows, operands, starts);
  if (pass == Pass::X) return compute_x(sizes, windows, operands);
  compute_kernel(sizes, windows, operands, scratch);
}

}  // namespace trainer::cuda
