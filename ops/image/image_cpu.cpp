#include <algorithm>

#include "ops/image/launches.h"
#include "ops/kernel/simd.h"

// A task owns rows of y. Resampling first sums rows of x into one row of workspace, and then sums that row's pixels,
// with vectors along the channels. A pixel's last vector may reach into the next pixels, which then overwrite it, so
// that three channels need no partial loads or stores.

TRAINER_KERNELS_BEGIN
namespace {

constexpr int64_t kTaskElements = 1 << 13;

/// The sum of `count` vectors that lie `stride` apart. `Count` is that too, unless it is 0.
template <int Count>
TRAINER_INLINE Floats weighted_sum(const float* x, int64_t stride, const float* weights, int count, int64_t lanes) {
  Floats total = load(x, lanes) * weights[0];
  for (int i = 1; i < (Count > 0 ? Count : count); ++i) total = fused(load(x + i * stride, lanes), weights[i], total);
  return total;
}

/// `size` sums. With `Spills`, a vector beyond them may be read and written.
template <int Count, bool Spills>
TRAINER_INLINE void sum_run(const float* __restrict x, int64_t stride, const float* __restrict weights, int count,
                            float* __restrict y, int64_t size) {
  int64_t i = 0;
  for (; i + (Spills ? 1 : kLanes) <= size; i += kLanes)
    store(weighted_sum<Count>(x + i, stride, weights, count, kLanes), y + i);
  if (!Spills && i < size) store(weighted_sum<Count>(x + i, stride, weights, count, size - i), y + i, size - i);
}

/// The `size` elements of one output, whose inputs lie `stride` apart from `x` on.
template <bool Spills>
TRAINER_INLINE void sum_taps(const float* x, int64_t stride, Taps taps, const float* weights, float* y, int64_t size) {
  x += taps.first * stride;
  weights += taps.weights;
  if (taps.count == 2) return sum_run<2, Spills>(x, stride, weights, 2, y, size);
  if (taps.count == 1) return sum_run<1, Spills>(x, stride, weights, 1, y, size);
  if (taps.count == 4) return sum_run<4, Spills>(x, stride, weights, 4, y, size);
  if (taps.count > 0) return sum_run<0, Spills>(x, stride, weights, taps.count, y, size);
  std::fill_n(y, size, 0.0F);
}

/// The sums over x's rows for one row of y.
void sum_rows(const Call& call, int64_t image, int64_t row, float* sums) {
  const View& x = call.inputs[0];
  const Taps taps = call.inputs[1].as<Taps>()[row];
  const float* const weights = call.inputs[2].as();
  const float* const first = x.as() + image * x.strides[0];
  const auto [width, channels, down, across] = std::array{x.shape[2], x.shape[3], x.strides[1], x.strides[2]};
  if (across == channels) return sum_taps<false>(first, down, taps, weights, sums, width * channels);
  for (int64_t i = 0; i < width; ++i)
    sum_taps<false>(first + i * across, down, taps, weights, sums + i * channels, channels);
}

/// A row of x and a vector more, in whole cache lines.
int64_t scratch_floats(const Call& call) { return round_up(call.inputs[0].shape.slice(2).elements() + 16, 16); }

int64_t resample_workspace(const Resample& /*op*/, const Call& call) {
  return call.workers * scratch_floats(call) * int64_t{sizeof(float)};
}

void resample(const Resample& /*op*/, const Call& call) {
  const Shape& from = call.inputs[0].shape;
  const Shape& to = call.outputs[0].shape;
  if (to.elements() == 0) return;
  const int64_t channels = to[3];
  const int64_t width = to[2];
  const int64_t row_size = from[2] * channels;
  const int64_t spilling_pixels = std::max<int64_t>(width + 1 - divide_up(round_up(channels, kLanes), channels), 0);
  const int64_t rows = to[0] * to[1];
  const int64_t task_rows = divide_up(kTaskElements, row_size + width * channels);
  const int64_t scratch_size = scratch_floats(call);
  parallel_for(call.workers, divide_up(rows, task_rows), [&](int64_t task, int worker) {
    float* const scratch = reinterpret_cast<float*>(call.workspace) + worker * scratch_size;
    store(0.0F, scratch + row_size);
    const Taps* const columns = call.inputs[3].as<Taps>();
    const float* const weights = call.inputs[4].as();
    for (int64_t row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) {
      sum_rows(call, row / to[1], row % to[1], scratch);
      // Copies, since the compiler must take each store of a vector to change what a reference points to.
      const auto [size, spilling, pixels] = std::array{channels, spilling_pixels, width};
      float* y = call.outputs[0].as() + row * pixels * size;
      for (int64_t i = 0; i < spilling; ++i) sum_taps<true>(scratch, size, columns[i], weights, y + i * size, size);
      for (int64_t i = spilling; i < pixels; ++i)
        sum_taps<false>(scratch, size, columns[i], weights, y + i * size, size);
    }
  });
}

/// `Channels` is the same as `channels`, unless it is 0.
template <int Channels>
void mirror(const float* __restrict x, float* __restrict y, int64_t pixels, int64_t channels) {
  const int64_t size = Channels > 0 ? Channels : channels;
  for (int64_t i = 0; i < pixels; ++i) {
    const float* from = x + (pixels - 1 - i) * size;
    if (Channels > 0) {
      std::memcpy(y + i * size, from, Channels * sizeof(float));
    } else {
      for (int64_t k = 0; k < size; k += kLanes) store(load(from + k, size - k), y + i * size + k, size - k);
    }
  }
}

void move_pixels(const MovePixels& op, const Call& call) {
  const Shape& from = call.inputs[0].shape;
  const Shape& to = call.outputs[0].shape;
  if (to.elements() == 0) return;
  const int64_t channels = to[3];
  const bool* const chosen = call.inputs[1].as<bool>();
  const int64_t top = op.shift(call.inputs[2].as<int64_t>());
  const int64_t left = op.shift(call.inputs[3].as<int64_t>());
  // The columns of y that lie inside x.
  const int64_t first = std::clamp<int64_t>(-left, 0, to[2]);
  const int64_t last = std::clamp(from[2] - left, first, to[2]);
  const auto mirror_row = channels == 1 ? mirror<1> : channels == 3 ? mirror<3> : mirror<0>;
  const int64_t grain = divide_up(kTaskElements, to[2] * channels);
  parallel_ranges(call.workers, to[0] * to[1], grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t image = line / to[1];
      const bool flips = chosen != nullptr && chosen[image];
      const int64_t row = top + (flips && op.mirrors_rows ? to[1] - 1 - line % to[1] : line % to[1]);
      const int64_t pixels = row >= 0 && row < from[1] ? last - first : 0;
      float* const y = call.outputs[0].as() + line * to[2] * channels;
      std::fill(y, y + first * channels, 0.0F);
      std::fill(y + (first + pixels) * channels, y + to[2] * channels, 0.0F);
      if (pixels == 0) continue;
      const float* const x = call.inputs[0].as() + ((image * from[1] + row) * from[2] + left + first) * channels;
      if (flips && op.mirrors_columns) {
        mirror_row(x, y + first * channels, pixels, channels);
      } else {
        std::copy_n(x, pixels * channels, y + first * channels);
      }
    }
  });
}

const Registration<Resample, resample, resample_workspace> kResample;
const Registration<MovePixels, move_pixels> kMovePixels;

}  // namespace
TRAINER_KERNELS_END
