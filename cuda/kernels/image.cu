#include "cuda/kernels/images.cuh"
#include "ops/image/launches.h"
#include "ops/kernel/scalar.h"

// A thread owns one element of the result. In resampling it sums each of its columns over the rows and then those sums,
// which is the CPU's order, so it has the CPU's bits.

namespace trainer::cuda {
namespace {

struct Axis {
  const Taps* taps;
  const float* weights;

  /// The sum of `value(input)` over the output's inputs.
  template <class Value>
  TRAINER_DEVICE float sum(int64_t output, const Value& value) const {
    const Taps own = taps[output];
    float total = own.count == 0 ? 0.0F : value(own.first) * weights[own.weights];
    for (int i = 1; i < own.count; ++i) total = scalar::fused(value(own.first + i), weights[own.weights + i], total);
    return total;
  }
};

__global__ void resample_images(Place strides, Images to, Axis rows, Axis columns, const float* __restrict__ x,
                                float* __restrict__ y) {
  for (int64_t i = first_index(); i < to.elements(); i += grid_threads()) {
    const Place at = to.place(i);
    const float* const plane = x + at.image * strides.image + at.channel;
    y[i] = columns.sum(at.column, [&](int64_t column) {
      return rows.sum(at.row, [&](int64_t row) { return plane[row * strides.row + column * strides.column]; });
    });
  }
}

__global__ void copy_pixels(MovePixels op, Images from, Images to, const bool* chosen, const int64_t* top,
                            const int64_t* left, const float* __restrict__ x, float* __restrict__ y) {
  const int64_t down = op.shift(top);
  const int64_t across = op.shift(left);
  for (int64_t i = first_index(); i < to.elements(); i += grid_threads()) {
    Place at = to.place(i);
    const bool flips = chosen != nullptr && chosen[at.image];
    at.row = down + (flips && op.mirrors_rows ? to.height - 1 - at.row : at.row);
    at.column = across + (flips && op.mirrors_columns ? to.width - 1 - at.column : at.column);
    const bool inside = at.row >= 0 && at.row < from.height && at.column >= 0 && at.column < from.width;
    y[i] = inside ? x[from.index(at)] : 0.0F;
  }
}

void resample(const Resample& /*op*/, const Call& call) {
  const Images to = Images::of(call.outputs[0].shape);
  const Shape& strides = call.inputs[0].strides;
  launch(resample_images, threads_for(to.elements()), Place{strides[0], strides[1], strides[2], 1}, to,
         Axis{call.inputs[1].as<Taps>(), call.inputs[2].as()}, Axis{call.inputs[3].as<Taps>(), call.inputs[4].as()},
         call.inputs[0].as(), call.outputs[0].as());
}

void move_pixels(const MovePixels& op, const Call& call) {
  const Images to = Images::of(call.outputs[0].shape);
  launch(copy_pixels, threads_for(to.elements()), op, Images::of(call.inputs[0].shape), to, call.inputs[1].as<bool>(),
         call.inputs[2].as<int64_t>(), call.inputs[3].as<int64_t>(), call.inputs[0].as(), call.outputs[0].as());
}

const Registration<Resample, resample> kResample;
const Registration<MovePixels, move_pixels> kMovePixels;

}  // namespace
}  // namespace trainer::cuda
