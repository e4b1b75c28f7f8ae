#pragma once

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/products.h"
#include "ops/recurrent/formulas.h"

// What the two directions of a recurrent layer share.

namespace trainer::cuda {

/// Stands for a term that is absent. Unlike +0, adding it changes no bit, not even the sign of a zero.
inline constexpr float kNoTerm = -0.0F;

/// The sizes of a layer, and the steps that one launch takes.
struct Sequence {
  int64_t batch, time, features, units, width;
  bool go_backwards;
  Determinism determinism;
  const bool* mask;
  const float* recurrent_kernel;
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t samples() const { return batch * time; }
  constexpr int64_t sample(int64_t row, int64_t step) const {
    return row * time + (go_backwards ? time - 1 - step : step);
  }
  TRAINER_DEVICE bool is_live(int64_t sample) const { return mask == nullptr || mask[sample]; }

  /// Where a unit's value is saved after that many steps.
  template <class Cell>
  constexpr int64_t saved_index(int64_t steps, int64_t row, int value, int64_t unit) const {
    return ((steps * batch + row) * Cell::kValues + value) * saved_pitch(units) + unit;
  }
};

template <class Op>
Sequence sequence_of(const Op& op, const Call& call) {
  const Shape& x = call.inputs[Op::kX].shape;
  const View& weights = call.inputs[Op::kRecurrentKernel];
  return {x[0],
          x[1],
          x[2],
          weights.shape[0],
          weights.shape[1],
          op.go_backwards,
          call.determinism,
          call.inputs[Op::kMask].template as<bool>(),
          weights.as()};
}

/// The states, or their gradients, as [batch, units], through which one launch hands over to the next.
struct Carried {
  const float* from[kMostStates];  ///< Null for zeros.
  float* to[kMostStates];

  template <int States>
  TRAINER_DEVICE void load(int64_t index, float (&states)[States]) const {
    for (int i = 0; i < States; ++i) states[i] = from[i] != nullptr ? from[i][index] : 0.0F;
  }
  template <int States>
  TRAINER_DEVICE void store(int64_t index, const float (&states)[States]) const {
    for (int i = 0; i < States; ++i) to[i][index] = states[i];
  }
};

/// Sets `layer` to each stretch of at most `most` steps in turn and calls `queue`, once even if there is no step.
template <class Layer, class Queue>
void for_each_stretch(Layer& layer, int64_t most, const Queue& queue) {
  int64_t done = 0;
  do {
    const int64_t steps = std::min(most, layer.time - done);
    layer.begin = Layer::kStartsAtTheEnd ? layer.time - done - steps : done;
    layer.end = layer.begin + steps;
    queue();
    std::copy_n(layer.states.to, kMostStates, layer.states.from);
    done += steps;
  } while (done < layer.time);
}

/// Queues a product in which any size may be 0. The rows of c lie side by side.
inline void multiply(const Sequence& layer, int64_t rows, int64_t columns, int64_t depth, const Matrices& a,
                     const Matrices& b, float* c, bool accumulate = false) {
  if (rows == 0 || columns == 0) return;
  if (depth > 0) {
    multiply({rows, columns, depth, a, b, c, columns, 0, 1, accumulate}, layer.determinism);
  } else if (!accumulate) {
    fill_with_zeros(c, rows * columns);
  }
}

}  // namespace trainer::cuda
