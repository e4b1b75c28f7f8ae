#include <algorithm>

#include "ops/kernel/flush_cpu.h"
#include "ops/kernel/math.h"
#include "ops/pool/launches.h"

// Vectors run along the channels. A forward task owns rows of y. A backward task owns rows of x's gradient, and visits
// every window that touches them in row-major order, so how the rows are cut changes no bit. Windows of 2x2 that lie
// side by side get the same code with its loops unrolled, and write each gradient once instead of adding to zeros.

TRAINER_KERNELS_BEGIN
namespace {

using Kind = Pooling::Kind;

constexpr int64_t kTaskElements = 1 << 13;

/// The inputs that a window holds on one axis.
struct Extent {
  int64_t first;
  int64_t count;
};

template <bool Pairs>
TRAINER_INLINE Extent extent_of(const WindowAxis& axis, int64_t output) {
  if (Pairs) return {2 * output, 2};
  const int64_t first = std::max<int64_t>(axis.input(output), 0);
  return {first, std::min(axis.input(output, axis.size), axis.inputs) - first};
}

bool in_pairs(const WindowAxis& axis) { return axis.size == 2 && axis.stride == 2 && axis.outputs == axis.inputs / 2; }
bool in_pairs(const Window& window) { return in_pairs(window.rows) && in_pairs(window.columns); }

/// Calls `visit(channel, lanes)` for each vector, with a constant `lanes` for the whole ones.
template <class Visit>
TRAINER_INLINE void for_each_vector(int64_t channels, const Visit& visit) {
  int64_t channel = 0;
  for (; channel + kLanes <= channels; channel += kLanes) visit(channel, kLanes);
  if (channel < channels) visit(channel, channels - channel);
}

template <Kind Which, bool Pairs>
void pool_row(const Window& window, int64_t channels, const float* image, int64_t row, float* y) {
  const WindowAxis axis = window.columns;
  const int64_t row_size = axis.inputs * channels;
  const Extent rows = extent_of<Pairs>(window.rows, row);
  for (int64_t column = 0; column < axis.outputs; ++column, y += channels) {
    const Extent columns = extent_of<Pairs>(axis, column);
    const float* const corner = image + rows.first * row_size + columns.first * channels;
    for_each_vector(
        channels, [&](int64_t channel, int64_t lanes) __attribute__((always_inline)) {
          Floats result = Which == Kind::Max ? -kInfinity : 0.0F;
          for (int64_t i = 0; i < rows.count; ++i) {
            for (int64_t j = 0; j < columns.count; ++j) {
              const Floats value = load(corner + i * row_size + j * channels + channel, lanes);
              result = Which == Kind::Max ? larger_of(result, value) : result + value;
            }
          }
          if (Which == Kind::Average) result = result / static_cast<float>(rows.count * columns.count);
          store(result, y + channel, lanes);
        });
  }
}

/// Rows [begin, end) of one image's gradient. With pairs, `begin` is even.
template <Kind Which, bool Pairs>
void spread_gradient(const Window& window, const Call& call, int64_t image, int64_t begin, int64_t end) {
  const WindowAxis axis = window.columns;
  const int64_t channels = call.outputs[0].shape[3];
  const int64_t row_size = axis.inputs * channels;
  const float* const x = call.inputs[0].as();
  const float* const y = call.inputs[1].as();
  const float* const gradient = call.inputs[2].as();
  float* const result = call.outputs[0].as();
  const int64_t origin = image * window.rows.inputs * row_size;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t overwritten = Pairs && row < 2 * window.rows.outputs ? 2 * axis.outputs * channels : 0;
    std::fill_n(result + origin + row * row_size + overwritten, row_size - overwritten, 0.0F);
  }
  const int64_t last_row = window.rows.first_output(end, 0);
  for (int64_t row = window.rows.first_output(begin, window.rows.size - 1); row < last_row; ++row) {
    const Extent rows = extent_of<Pairs>(window.rows, row);
    int64_t output = (image * window.rows.outputs + row) * axis.outputs * channels;
    for (int64_t column = 0; column < axis.outputs; ++column, output += channels) {
      const Extent columns = extent_of<Pairs>(axis, column);
      const int64_t corner = origin + rows.first * row_size + columns.first * channels;
      for_each_vector(
          channels, [&](int64_t channel, int64_t lanes) __attribute__((always_inline)) {
            Floats unspent = load(gradient + output + channel, lanes);
            if (Which == Kind::Average) unspent = unspent / static_cast<float>(rows.count * columns.count);
            if (Pairs) unspent = unspent + 0.0F;  // As a sum would, this makes +0 of -0.
            const Floats largest = Which == Kind::Max ? load(y + output + channel, lanes) : 0.0F;
            for (int64_t i = 0; i < rows.count; ++i) {
              for (int64_t j = 0; j < columns.count; ++j) {
                const int64_t at = corner + i * row_size + j * channels + channel;
                Floats share = unspent;
                if (Which == Kind::Max) {
                  const Floats value = load(x + at, lanes);
                  const Mask chosen = value == largest || is_nan(value);
                  share = select(chosen, unspent, 0.0F);
                  unspent = select(chosen, 0.0F, unspent);
                }
                if (Pairs) {
                  store(share, result + at, lanes);
                } else if (rows.first + i >= begin && rows.first + i < end) {
                  store(load(result + at, lanes) + share, result + at, lanes);
                }
              }
            }
          });
    }
  }
}

void forward(const Pool2DForward& op, const Call& call) {
  const Shape& shape = call.outputs[0].shape;
  if (shape.elements() == 0) return;
  const bool pairs = in_pairs(op.window);
  const auto pool = op.kind == Kind::Max ? (pairs ? pool_row<Kind::Max, true> : pool_row<Kind::Max, false>)
                                         : (pairs ? pool_row<Kind::Average, true> : pool_row<Kind::Average, false>);
  const int64_t image_size = call.inputs[0].shape.slice(1).elements();
  const int64_t grain = divide_up(kTaskElements, divide_up(image_size, shape[1]));
  parallel_ranges(call.workers, shape[0] * shape[1], grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* const y = call.outputs[0].as() + row * shape[2] * shape[3];
      pool(op.window, shape[3], call.inputs[0].as() + row / shape[1] * image_size, row % shape[1], y);
      if (op.kind == Kind::Max) flush_if_invariant(call, y, shape[2] * shape[3]);
    }
  });
}

void backward(const Pool2DBackward& op, const Call& call) {
  const Shape& shape = call.outputs[0].shape;
  if (shape.elements() == 0) return;
  const bool pairs = in_pairs(op.window);
  const auto spread = op.kind == Kind::Max
                          ? (pairs ? spread_gradient<Kind::Max, true> : spread_gradient<Kind::Max, false>)
                          : (pairs ? spread_gradient<Kind::Average, true> : spread_gradient<Kind::Average, false>);
  // Both neighbours visit a window across the border of their bands, so a band is at least a window high.
  const int64_t height = std::max(divide_up(kTaskElements, shape[2] * shape[3]), op.window.rows.size);
  const int64_t band = std::min(round_up(height, op.window.rows.stride), shape[1]);
  const int64_t bands = divide_up(shape[1], band);
  const int64_t grain = divide_up(kTaskElements, band * shape[2] * shape[3]);
  parallel_ranges(call.workers, shape[0] * bands, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task % bands * band;
      spread(op.window, call, task / bands, row, std::min(row + band, shape[1]));
    }
  });
}

const Registration<Pool2DForward, forward, nullptr, kByRow<>> kForward;
const Registration<Pool2DBackward, backward, nullptr, kByRow<>> kBackward;

}  // namespace
TRAINER_KERNELS_END
