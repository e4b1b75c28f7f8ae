#include "cuda/kernels/conv/passes.h"
#include "cuda/kernels/images.cuh"
#include "cuda/kernels/products.h"
#include "cuda/kernels/workspace.h"
#include "ops/conv/winograd_formulas.h"
#include "ops/kernel/math.h"

// 3x3 and 5x5 convolutions in the order of winograd_formulas.h. A thread transforms one channel of one tile, between
// the images and 36 planes of [tiles, channels] in the workspace. The planes are then a stack of matrix products.

namespace trainer::cuda {
namespace {

using scalar::winograd::kPlanes;
using scalar::winograd::kPoints;
using scalar::winograd::outputs_for;
using scalar::winograd::transform_square;

/// Images as a grid of tiles, each of which starts `margin` above and to the left of its place.
struct Tiled {
  float* data;
  Images images;
  Images tiles;  ///< With the images' channels.
  int side;      ///< Of a tile.
  int64_t margin;

  constexpr int64_t count() const { return tiles.count * tiles.height * tiles.width; }
  /// Null outside the images.
  TRAINER_DEVICE float* find(const Place& tile, int row, int column) const {
    const Place at{tile.image, tile.row * side - margin + row, tile.column * side - margin + column, tile.channel};
    const bool inside = at.row >= 0 && at.row < images.height && at.column >= 0 && at.column < images.width;
    return inside ? data + images.index(at) : nullptr;
  }
  TRAINER_DEVICE float read(const Place& tile, int row, int column) const {
    const float* const value = find(tile, row, column);
    return value != nullptr ? *value : 0.0F;
  }
};

/// The tiles are those that cover `result`.
Tiled tiled(float* data, const Shape& shape, const Shape& result, int side, int64_t margin = 0) {
  return {data,
          Images::of(shape),
          {shape[0], divide_up(result[1], side), divide_up(result[2], side), shape[3]},
          side,
          margin};
}

/// One element of every plane.
struct Points {
  float* first;
  int64_t stride;

  TRAINER_DEVICE float operator()(int row, int column) const { return first[(row * kPoints + column) * stride]; }
  TRAINER_DEVICE void operator()(int row, int column, float value) const {
    first[(row * kPoints + column) * stride] = value;
  }
};

/// Makes planes of [channels, filters], with `turned` of the kernel turned by half a circle.
template <int Taps>
__global__ void transform_kernel(const float* __restrict__ kernel, int64_t count, bool turned, float* planes) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    transform_square<Taps>([](const auto& line) { return scalar::winograd::from_taps(line); },
                           [&](int row, int column) {
                             const int tap = row * Taps + column;
                             return kernel[(turned ? Taps * Taps - 1 - tap : tap) * count + i];
                           },
                           Points{planes + i, count});
  }
}

/// `totals`, unless null, gets the sum of the middle of each patch.
template <int Taps>
__global__ void transform_patches(Tiled source, float* planes, float* totals) {
  using scalar::winograd::sum_of_middle;
  for (int64_t i = first_index(); i < source.tiles.elements(); i += grid_threads()) {
    const Place tile = source.tiles.place(i);
    const auto read = [&](int row, int column) { return source.read(tile, row, column); };
    const auto middle = [&](int j) { return sum_of_middle<Taps>([&](int row) { return read(row, j); }); };
    if (totals != nullptr) totals[i] = sum_of_middle<Taps>(middle);
    transform_square<kPoints>([](const auto& line) { return scalar::winograd::from_inputs(line); }, read,
                              Points{planes + i, source.tiles.elements()});
  }
}

template <int Taps>
__global__ void transform_tiles(Tiled source, float* planes) {
  for (int64_t i = first_index(); i < source.tiles.elements(); i += grid_threads()) {
    const Place tile = source.tiles.place(i);
    transform_square<kPoints + 1 - Taps>([](const auto& line) { return scalar::winograd::from_outputs(line); },
                                         [&](int row, int column) { return source.read(tile, row, column); },
                                         Points{planes + i, source.tiles.elements()});
  }
}

__global__ void find_blanks(Tiled source, int taps, uint64_t* blanks) {
  for (int64_t i = first_index(); i < source.count(); i += grid_threads()) {
    const Place tile = source.tiles.place(i * source.tiles.channels);
    blanks[i] = scalar::winograd::blank_windows(taps, [&](int row, int column) {
      const float* const pixel = source.find(tile, row, column);
      for (int64_t channel = 0; pixel != nullptr && channel < source.images.channels; ++channel) {
        if (pixel[channel] != 0) return false;
      }
      return true;
    });
  }
}

struct Epilogue {
  const float* bias;       ///< Or null.
  const uint64_t* blanks;  ///< Of each tile, or null.
  Activation activation;
};

template <int Taps>
__global__ void write_tiles(float* planes, Epilogue epilogue, Tiled result) {
  const bool adds = epilogue.bias != nullptr || epilogue.activation == Activation::Relu;
  for (int64_t i = first_index(); i < result.tiles.elements(); i += grid_threads()) {
    const Place tile = result.tiles.place(i);
    const float bias = epilogue.bias != nullptr ? epilogue.bias[tile.channel] : 0.0F;
    const uint64_t blanks = epilogue.blanks != nullptr ? epilogue.blanks[i / result.tiles.channels] : 0;
    transform_square<kPoints>([](const auto& line) { return scalar::winograd::to_outputs<Taps>(line); },
                              Points{planes + i, result.tiles.elements()},
                              [&](int row, int column, float sum) {
                                float* const output = result.find(tile, row, column);
                                if (output == nullptr) return;
                                if (adds) sum += bias;
                                if ((blanks >> (row * kPoints + column) & 1U) != 0 && !scalar::is_nan(sum))
                                  sum = bias + 0.0F;
                                *output = scalar::activate(epilogue.activation, sum);
                              });
  }
}

/// Planes of [chunks, count] -> [chunks, taps, count], turned by half a circle.
template <int Taps>
__global__ void write_kernel_gradients(float* planes, int64_t chunks, int64_t count, float* __restrict__ gradients) {
  for (int64_t i = first_index(); i < chunks * count; i += grid_threads()) {
    float* const last = gradients + ((i / count + 1) * Taps * Taps - 1) * count + i % count;
    scalar::winograd::to_kernel_gradient<Taps>(Points{planes + i, chunks * count}, [&](int row, int column, float sum) {
      last[-(row * Taps + column) * count] = sum;
    });
  }
}

/// `source` is convolved into `result`, which backward is the input's gradient.
class Plan {
 public:
  Plan(const ConvSizes& sizes, bool backward, float* source, float* result, std::byte* memory)
      : backward_(backward),
        taps_(static_cast<int>(sizes.window.rows.size)),
        pairs_(sizes.channels * sizes.filters),
        parts_(memory) {
    const Shape to = backward ? sizes.x() : sizes.y();
    const int64_t margin = sizes.window.rows.margin;
    source_ =
        tiled(source, backward ? sizes.y() : sizes.x(), to, outputs_for(taps_), backward ? taps_ - 1 - margin : margin);
    result_ = tiled(result, to, to, outputs_for(taps_));
    chunks_ = {tile_chunks(sizes, result_.count())};
    weights_ = parts_.take(kPlanes * pairs_);
    patches_ = parts_.take(kPlanes * source_.tiles.elements());
    tiles_ = parts_.take(kPlanes * result_.tiles.elements());
    blanks_ = reinterpret_cast<uint64_t*>(parts_.take(backward ? 0 : 2 * result_.count()));
    totals_ = parts_.take(backward ? source_.tiles.elements() : 0);
    sums_ = parts_.take(backward ? kPlanes * chunks_.count() * pairs_ : 0);
    partials_ = parts_.take(backward ? chunks_.count() * pairs_ * taps_ * taps_ : 0);
  }

  int64_t bytes() const { return parts_.bytes(); }

  /// The first stage.
  void make_patches() const {
    launch(taps_ == 3 ? transform_patches<3> : transform_patches<5>, threads_for(source_.tiles.elements()), source_,
           patches_, totals_);
  }

  void convolve(const float* kernel, const float* bias, Activation activation) const {
    const int64_t depth = source_.tiles.channels;
    const int64_t columns = result_.tiles.channels;
    launch(taps_ == 3 ? transform_kernel<3> : transform_kernel<5>, threads_for(pairs_), kernel, pairs_, backward_,
           weights_);
    multiply_in_chunks({.rows = result_.count(),
                        .columns = columns,
                        .depth = depth,
                        .a = {patches_, depth, 1, source_.tiles.elements()},
                        .b = {weights_, backward_ ? 1 : columns, backward_ ? depth : 1, pairs_},
                        .c = tiles_,
                        .c_row = columns,
                        .c_stack = result_.tiles.elements(),
                        .count = kPlanes},
                       {{depth, depth}});
    if (!backward_) launch(find_blanks, threads_for(source_.count()), source_, taps_, blanks_);
    launch(taps_ == 3 ? write_tiles<3> : write_tiles<5>, threads_for(result_.tiles.elements()), tiles_,
           {bias, blanks_, activation}, result_);
  }

  void kernel_gradient(float* x, float* gradient) const {
    const Tiled inputs{x, result_.images, result_.tiles, result_.side, 0};
    const int64_t filters = source_.tiles.channels;
    launch(taps_ == 3 ? transform_tiles<3> : transform_tiles<5>, threads_for(inputs.tiles.elements()), inputs, tiles_);
    multiply_in_chunks({.rows = inputs.tiles.channels,
                        .columns = filters,
                        .depth = inputs.count(),
                        .a = {tiles_, 1, inputs.tiles.channels, inputs.tiles.elements()},
                        .b = {patches_, filters, 1, source_.tiles.elements()},
                        .c = sums_,
                        .c_row = filters,
                        .c_stack = pairs_,
                        .count = kPlanes},
                       chunks_);
    launch(taps_ == 3 ? write_kernel_gradients<3> : write_kernel_gradients<5>, threads_for(chunks_.count() * pairs_),
           sums_, chunks_.count(), pairs_, partials_);
    add_chunks(partials_, chunks_.count(), pairs_ * taps_ * taps_, gradient);
  }

  void bias_gradient(float* gradient) const {
    sum_rows_in_chunks(totals_, chunks_, source_.tiles.channels, gradient, partials_);
  }

 private:
  bool backward_;
  int taps_;
  int64_t pairs_;  // Of a channel and a filter.
  Workspace parts_;
  Tiled source_{};
  Tiled result_{};
  scalar::Chunks chunks_{};
  float* weights_;
  float* patches_;
  float* tiles_;  // The products, or the input's tiles.
  uint64_t* blanks_;
  float* totals_;
  float* sums_;
  float* partials_;
};

}  // namespace

int64_t winograd_forward_bytes(const ConvSizes& sizes) { return Plan(sizes, false, nullptr, nullptr, nullptr).bytes(); }
int64_t winograd_backward_bytes(const ConvSizes& sizes) { return Plan(sizes, true, nullptr, nullptr, nullptr).bytes(); }

void winograd_forward(const ConvSizes& sizes, const ConvOperands& operands, const float* bias, Activation activation,
                      std::byte* scratch) {
  const Plan plan(sizes, false, operands.x, operands.y, scratch);
  plan.make_patches();
  plan.convolve(operands.kernel, bias, activation);
}

void winograd_backward(const ConvSizes& sizes, const ConvOperands& operands, const ConvGradients& gradients,
                       std::byte* scratch) {
  const Plan plan(sizes, true, operands.y, gradients.x, scratch);
  plan.make_patches();
  if (gradients.bias != nullptr) plan.bias_gradient(gradients.bias);
  if (gradients.kernel != nullptr) plan.kernel_gradient(operands.x, gradients.kernel);
  if (gradients.x != nullptr) plan.convolve(operands.kernel, nullptr, Activation::Linear);
}

}  // namespace trainer::cuda
