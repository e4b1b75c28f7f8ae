#pragma once

#include "ops/conv/algorithms_cpu.h"
#include "ops/conv/winograd_formulas.h"

// Between images and the 36 planes in which a convolution is 36 matrix products.

TRAINER_KERNELS_BEGIN
namespace winograd {

struct Images {
  float* data;
  int64_t height;
  int64_t width;
  int64_t channels;

  int64_t offset(int64_t image, int64_t row, int64_t column) const {
    return ((image * height + row) * width + column) * channels;
  }
};

/// Neighbouring tiles in one row. `row` and `column` are those of the first output.
struct Run {
  int64_t image;
  int64_t row;
  int64_t column;
  int64_t tiles;
  int taps;

  /// Of a tile.
  int side() const { return outputs_for(taps); }
};

/// 36 matrices. Their rows are padded to whole vectors, and the padding holds any values.
struct Planes {
  float* data;
  int64_t row_stride;
  int64_t plane_stride;

  Planes from_row(int64_t row) const { return {data + row * row_stride, row_stride, plane_stride}; }
};

/// The images that are convolved. A tile reads the 6x6 patch that starts `margin` above and to the left of it.
struct Source {
  Images images;
  int64_t margin;
  /// Unless this is Linear, the images are the gradient of this activation's `output`, and stand for that of its input.
  Activation activation = Activation::Linear;
  const float* output = nullptr;
};

/// The most tiles in a run, so that `transform_patches` works in the first cache.
inline int64_t longest_run(int64_t channels) { return std::max<int64_t>(144 / channels, 2); }
/// The scratch memory of `transform_patches`.
int64_t strip_floats(int64_t channels);
/// Readies that memory.
void clear_strip(int64_t channels, float* strip);

/// Writes a row of `planes` for each tile's patch. `totals`, unless null, has the channels padded to whole vectors, and
/// gains the sum of the middle of each patch.
void transform_patches(const Source& source, const Run& run, float* strip, const Planes& planes, float* totals);

/// Writes a row of `planes` for some channels of each tile. It is the transpose of `write_tiles`.
void transform_tiles(const Images& images, const Run& run, Span channels, const Planes& planes);

/// What is done to a tile's sums. `bias` may be null.
struct Epilogue {
  const float* bias = nullptr;
  Activation activation = Activation::Linear;
};

/// Writes some channels of each tile, from a row of `planes`.
void write_tiles(const Planes& planes, const Epilogue& epilogue, const Run& run, Span channels, const Images& images);

/// An output whose window holds only zeros gets rounding noise from its neighbours in the tile, and with a bias of zero
/// a ReLU would then pass a gradient at random. This gives such outputs their exact value.
void restore_blanks(const Source& source, const Epilogue& epilogue, const Run& run, Span channels,
                    const Images& images);

/// Writes `planes`, as [rows, columns] from their first element on, for a part of the kernel as [channels, filters].
/// With `backward` the kernel is turned by half a circle and is [filters, channels]. There are at most kLine rows.
void transform_kernel(const ConvProblem& problem, bool backward, Span rows, Span columns, const Planes& planes);

/// The transpose of that with `backward`, but for planes that are [channels, filters].
void write_kernel_gradient(const Planes& planes, const ConvProblem& problem, Span channels, float* gradient);

}  // namespace winograd
TRAINER_KERNELS_END
