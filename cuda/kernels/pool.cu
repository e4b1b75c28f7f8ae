#include "cuda/kernels/images.cuh"
#include "ops/kernel/flush.h"
#include "ops/kernel/math.h"
#include "ops/pool/launches.h"

// A thread owns one element of the result, or four neighbouring channels where all operands allow such loads. Backward
// it gathers from the windows that hold its input, in row-major order, so it needs no atomics and has the CPU's bits.

namespace trainer::cuda {
namespace {

using Kind = Pooling::Kind;

template <int Lanes>
struct alignas(Lanes * sizeof(float)) Channels {
  float lane[Lanes];
};

/// The inputs that one window holds.
struct Box {
  int64_t top, bottom, left, right;

  TRAINER_DEVICE Box(const Window& window, int64_t row, int64_t column)
      : top(max(window.rows.input(row), int64_t{0})),
        bottom(min(window.rows.input(row, window.rows.size), window.rows.inputs)),
        left(max(window.columns.input(column), int64_t{0})),
        right(min(window.columns.input(column, window.columns.size), window.columns.inputs)) {}

  TRAINER_DEVICE float count() const { return static_cast<float>((bottom - top) * (right - left)); }
};

/// `inputs` and `outputs` count their channels in groups of `Lanes`.
struct Pool : Pooling {
  Images inputs;
  Images outputs;
};

template <int Lanes>
__global__ void pool(Pool op, const Channels<Lanes>* __restrict__ x, Channels<Lanes>* __restrict__ y) {
  const bool is_max = op.kind == Kind::Max;
  for (int64_t i = first_index(); i < op.outputs.elements(); i += grid_threads()) {
    const Place at = op.outputs.place(i);
    const Box box(op.window, at.row, at.column);
    Channels<Lanes> result;
    for (float& lane : result.lane) lane = is_max ? -scalar::kInfinity : 0.0F;
    for (int64_t row = box.top; row < box.bottom; ++row) {
      for (int64_t column = box.left; column < box.right; ++column) {
        const Channels<Lanes> value = x[op.inputs.index({at.image, row, column, at.channel})];
        for (int k = 0; k < Lanes; ++k) {
          result.lane[k] = is_max ? scalar::larger_of(result.lane[k], value.lane[k]) : result.lane[k] + value.lane[k];
        }
      }
    }
    for (float& lane : result.lane) lane = is_max ? scalar::flushed(lane) : lane / box.count();
    y[i] = result;
  }
}

/// A bit for each lane that equals the window's maximum or is a NaN.
template <int Lanes>
TRAINER_DEVICE unsigned winners(Channels<Lanes> value, Channels<Lanes> largest) {
  unsigned lanes = 0;
  for (int k = 0; k < Lanes; ++k) {
    if (value.lane[k] == largest.lane[k] || scalar::is_nan(value.lane[k])) lanes |= 1U << k;
  }
  return lanes;
}

/// The lanes in which the input `at` is the first winner of the box.
template <int Lanes>
TRAINER_DEVICE unsigned first_winners(const Images& inputs, const Channels<Lanes>* x, const Place& at, const Box& box,
                                      Channels<Lanes> largest) {
  unsigned lanes = winners(x[inputs.index(at)], largest);
  for (int64_t row = box.top; row <= at.row && lanes != 0; ++row) {
    for (int64_t column = box.left; column < (row < at.row ? box.right : at.column) && lanes != 0; ++column) {
      lanes &= ~winners(x[inputs.index({at.image, row, column, at.channel})], largest);
    }
  }
  return lanes;
}

template <int Lanes>
__global__ void gather_gradient(Pool op, const Channels<Lanes>* __restrict__ x, const Channels<Lanes>* __restrict__ y,
                                const Channels<Lanes>* __restrict__ gradient, Channels<Lanes>* __restrict__ result) {
  const WindowAxis& rows = op.window.rows;
  const WindowAxis& columns = op.window.columns;
  for (int64_t i = first_index(); i < op.inputs.elements(); i += grid_threads()) {
    const Place at = op.inputs.place(i);
    const int64_t first_column = columns.first_output(at.column, columns.size - 1);
    Channels<Lanes> total{};
    for (int64_t row = rows.first_output(at.row, rows.size - 1); row < rows.outputs && rows.input(row) <= at.row;
         ++row) {
      for (int64_t column = first_column; column < columns.outputs && columns.input(column) <= at.column; ++column) {
        const Box box(op.window, row, column);
        const int64_t output = op.outputs.index({at.image, row, column, at.channel});
        const Channels<Lanes> share = gradient[output];
        if (op.kind == Kind::Max) {
          const unsigned lanes = first_winners(op.inputs, x, at, box, y[output]);
          for (int k = 0; k < Lanes; ++k) total.lane[k] += (lanes >> k & 1U) != 0 ? share.lane[k] : 0.0F;
        } else {
          for (int k = 0; k < Lanes; ++k) total.lane[k] += share.lane[k] / box.count();
        }
      }
    }
    result[i] = total;
  }
}

bool allows_four_lanes(const Call& call) {
  const auto aligned = [](const View& view) { return is_aligned(view.data, sizeof(Channels<4>)); };
  return call.outputs[0].shape[3] % 4 == 0 && aligned(call.outputs[0]) &&
         std::all_of(call.inputs.begin(), call.inputs.end(), aligned);
}

Pool in_lanes(const Pooling& op, const View& x, const View& y, int lanes) {
  Pool grouped{op, Images::of(x.shape), Images::of(y.shape)};
  grouped.inputs.channels /= lanes;
  grouped.outputs.channels /= lanes;
  return grouped;
}

template <int Lanes>
void forward_in(const Pooling& op, const Call& call) {
  const Pool grouped = in_lanes(op, call.inputs[0], call.outputs[0], Lanes);
  launch(pool<Lanes>, threads_for(grouped.outputs.elements()), grouped, call.inputs[0].as<Channels<Lanes>>(),
         call.outputs[0].as<Channels<Lanes>>());
}

template <int Lanes>
void backward_in(const Pooling& op, const Call& call) {
  using Group = Channels<Lanes>;
  const Pool grouped = in_lanes(op, call.outputs[0], call.inputs[2], Lanes);
  launch(gather_gradient<Lanes>, threads_for(grouped.inputs.elements()), grouped, call.inputs[0].as<Group>(),
         call.inputs[1].as<Group>(), call.inputs[2].as<Group>(), call.outputs[0].as<Group>());
}

void forward(const Pool2DForward& op, const Call& call) {
  return allows_four_lanes(call) ? forward_in<4>(op, call) : forward_in<1>(op, call);
}

void backward(const Pool2DBackward& op, const Call& call) {
  return allows_four_lanes(call) ? backward_in<4>(op, call) : backward_in<1>(op, call);
}

const Registration<Pool2DForward, forward> kForward;
const Registration<Pool2DBackward, backward> kBackward;

}  // namespace
}  // namespace trainer::cuda
