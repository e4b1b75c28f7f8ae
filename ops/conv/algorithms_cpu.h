#pragma once

#include <algorithm>

#include "ops/conv/launches.h"
#include "ops/conv/order.h"
#include "ops/matmul/gemm_tile.h"

// What the convolution algorithms share.

TRAINER_KERNELS_BEGIN

/// The floats of a cache line, and of the widest vector. Sizes that fix the order of a sum use it in place of kLanes.
inline constexpr int64_t kLine = 16;

/// The sizes and operands of a launch. An operand that it lacks is null, as are all while the workspace is being sized.
struct ConvProblem : ConvShape {
  Activation activation;
  int workers = 1;
  float* workspace = nullptr;

  const float* x = nullptr;
  const float* kernel = nullptr;
  const float* bias = nullptr;
  float* y = nullptr;

  bool wants_input_gradient = false;
  bool wants_weight_gradients = false;
  const float* y_gradient = nullptr;
  float* x_gradient = nullptr;
  float* kernel_gradient = nullptr;
  float* bias_gradient = nullptr;
};

struct ConvAlgorithm {
  void (*run)(const ConvProblem&);
  int64_t (*workspace_floats)(const ConvProblem&);
};

/// `Plan` lays out its workspace when it is constructed, and has `floats()` and `run()`.
template <class Plan>
ConvAlgorithm algorithm_of() {
  return {[](const ConvProblem& problem) { Plan{problem}.run(); },
          [](const ConvProblem& problem) { return Plan{problem}.floats(); }};
}

// For any convolution.
ConvAlgorithm unfolded_forward();
ConvAlgorithm unfolded_weight_gradients();
ConvAlgorithm folded_input_gradient();

ConvAlgorithm few_channels_forward();
ConvAlgorithm few_channels_weight_gradients();

ConvAlgorithm winograd_forward();
ConvAlgorithm winograd_backward();

/// Hands out the offsets of buffers that start on cache lines.
struct Layout {
  int64_t add(int64_t count) {
    const int64_t offset = floats;
    floats += round_up(count, kLine);
    return offset;
  }
  int64_t floats = 0;
};

/// A row stride of at least `width` at which rows start on cache lines and do not compete for a few cache sets.
inline int64_t spread_stride(int64_t width) {
  width = round_up(width, kLine);
  return width % (8 * kLine) == 0 ? width + kLine : width;
}

/// Cuts work that has no sum across its items, into pieces of about `least` or more. `item_work` counts multiply-adds.
Pieces cut_for_workers(const ConvProblem& problem, int64_t items, int64_t item_work, int64_t least, int64_t grain);

/// Cuts channels into groups of at most `widest`, and narrower ones while `tasks` for each would leave workers idle.
Pieces cut_channels(const ConvProblem& problem, int64_t channels, int64_t widest, int64_t tasks);

/// Adds up the chunks' partial weight gradients in ascending order.
void add_chunks(const ConvProblem& problem, const float* partials, int64_t chunks);

/// Writes the gradient before the activation as a matrix whose rows have `filters.count` floats.
void gather_gradient(const ConvProblem& problem, Span pixels, Span filters, float* to);

void apply_tanh(float* values, int64_t count);

/// Calls `visit` with an integral constant: how many of a tile's vectors it takes to cover `columns`.
template <int Vectors = kTileVectors, class Visit>
TRAINER_INLINE void with_tile_vectors(int64_t columns, const Visit& visit) {
  if constexpr (Vectors > 1) {
    if (columns <= int64_t{Vectors - 1} * kLanes) return with_tile_vectors<Vectors - 1>(columns, visit);
  }
  visit(std::integral_constant<int, Vectors>());
}

TRAINER_KERNELS_END
