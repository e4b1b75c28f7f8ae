#pragma once

#include "cuda/cublas.h"
#include "cuda/kernels/launch.cuh"
#include "ops/kernel/pieces.h"
#include "ops/kernel/scalar.h"

// Our own matrix product. A block of 16x16 threads owns a square of the result, and each thread keeps its part of that
// in registers. Slabs of both operands pass through shared memory, and the next are fetched while these are multiplied.
// Each output is one chain of fused multiply-adds in ascending order, so the size of the square changes no bit.
//
// An operand is a set of lines that run along the depth: the rows of a, or the columns of b. Its element is
// `at(line(stack, index), step(k))`, so that each half of an address is worked out once, and `is_dense_in_depth` says
// which neighbours are close in memory. A result gives each chain's `start`, and takes its sum in `finish`.

namespace trainer::cuda {

/// The results are [stacks, depth's chunks] matrices of [rows, columns].
struct TiledSizes {
  int64_t stacks, rows, columns;
  scalar::Chunks depth;
};

/// For a depth that is not 0.
constexpr scalar::Chunks in_one_chunk(int64_t depth) { return {{depth, depth}}; }

/// An operand that lies in memory, with a line in each row of `matrices`.
struct StoredLines {
  Matrices matrices;

  TRAINER_DEVICE bool is_dense_in_depth() const { return matrices.column == 1; }
  TRAINER_DEVICE int64_t line(int64_t stack, int64_t index) const {
    return stack * matrices.stack + index * matrices.row;
  }
  TRAINER_DEVICE int64_t step(int64_t k) const { return k * matrices.column; }
  TRAINER_DEVICE float at(int64_t line, int64_t step) const { return matrices.data[line + step]; }
};

inline StoredLines rows_of(const Matrices& a) { return {a}; }
inline StoredLines columns_of(const Matrices& b) { return {{b.data, b.column, b.row, b.stack}}; }

/// A result that is written to memory with contiguous rows.
struct StoredSums {
  Matrices starts;  ///< Null for zeros.
  float* sums;
  int64_t row_stride;
  int64_t matrix_stride;

  TRAINER_DEVICE float start(int64_t matrix, int64_t row, int64_t column) const {
    return starts.data != nullptr ? starts.data[matrix * starts.stack + row * starts.row + column * starts.column]
                                  : 0.0F;
  }
  TRAINER_DEVICE void finish(int64_t matrix, int64_t row, int64_t column, float sum) const {
    sums[matrix * matrix_stride + row * row_stride + column] = sum;
  }
};

inline constexpr int kSideThreads = 16;
static_assert(kSideThreads * kSideThreads == kBlockThreads);

/// Some depth of a block's lines, for threads that each own `Own` neighbouring ones.
template <int Own>
struct Slab {
  static constexpr int kLines = kSideThreads * Own;
  static constexpr int kDepth = 4 * kBlockThreads / kLines;

  struct alignas(Own * sizeof(float)) Neighbours {
    float values[Own];
  };
  Neighbours steps[kDepth][kSideThreads + 1];  // The spare one spreads a line over the banks.
};

/// A thread's four elements of a slab, on their way from the operand.
template <int Own, class Operand>
class SlabShare {
  static constexpr int kSteps = Slab<Own>::kDepth / kSideThreads;

 public:
  /// Lines from `count` on repeat the last one, and their sums go unused.
  TRAINER_DEVICE SlabShare(const Operand& operand, int64_t stack, int64_t first, int64_t count)
      : operand_(operand),
        step_(operand.is_dense_in_depth() ? threadIdx.x % kSideThreads : threadIdx.x / kSideThreads),
        line_(operand.is_dense_in_depth() ? threadIdx.x / kSideThreads : threadIdx.x % kSideThreads) {
#pragma unroll
    for (int i = 0; i < Own; ++i) lines_[i] = operand.line(stack, min(first + line_ + i * kSideThreads, count - 1));
  }

  TRAINER_DEVICE void fetch(int64_t first, int64_t end) {
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const int64_t k = first + step_ + s * kSideThreads;
      if (k >= end) return;
      const auto step = operand_.step(k);
#pragma unroll
      for (int i = 0; i < Own; ++i) values_[s][i] = operand_.at(lines_[i], step);
    }
  }

  TRAINER_DEVICE void put(Slab<Own>& slab) const {
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
#pragma unroll
      for (int i = 0; i < Own; ++i) {
        const int line = line_ + i * kSideThreads;
        slab.steps[step_ + s * kSideThreads][line / Own].values[line % Own] = values_[s][i];
      }
    }
  }

 private:
  const Operand& operand_;
  int step_;
  int line_;
  decltype(std::declval<Operand>().line(0, 0)) lines_[Own];
  float values_[kSteps][Own] = {};
};

/// Calls `visit(i, j)` for each of a thread's sums that lies within that many rows and columns.
template <int Own, class Visit>
TRAINER_DEVICE void for_each_sum(int64_t rows, int64_t columns, const Visit& visit) {
#pragma unroll
  for (int i = 0; i < Own * Own; ++i) {
    if (i / Own < rows && i % Own < columns) visit(i / Own, i % Own);
  }
}

template <int Own, class A, class B, class Result>
TRAINER_DEVICE void multiply_square(const TiledSizes& sizes, const A& a, const B& b, const Result& result,
                                    int64_t matrix, int64_t top, int64_t left) {
  constexpr int kDepth = Slab<Own>::kDepth;
  Slab<Own>* const slabs = shared_memory<Slab<Own>>();
  const int y = threadIdx.x / kSideThreads;
  const int x = threadIdx.x % kSideThreads;
  const int64_t row = top + y * Own;
  const int64_t column = left + x * Own;
  float sums[Own][Own] = {};
  for_each_sum<Own>(sizes.rows - row, sizes.columns - column,
                    [&](int i, int j) { sums[i][j] = result.start(matrix, row + i, column + j); });
  const auto advance = [&](int k) {
    const auto of_a = slabs[0].steps[k][y];
    const auto of_b = slabs[1].steps[k][x];
    for_each_sum<Own>(Own, Own,
                      [&](int i, int j) { sums[i][j] = scalar::fused(of_a.values[i], of_b.values[j], sums[i][j]); });
  };

  const scalar::Span depth = sizes.depth[matrix % sizes.depth.count()];
  SlabShare<Own, A> share_of_a(a, matrix / sizes.depth.count(), top, sizes.rows);
  SlabShare<Own, B> share_of_b(b, matrix / sizes.depth.count(), left, sizes.columns);
  share_of_a.fetch(depth.first, depth.end());
  share_of_b.fetch(depth.first, depth.end());
  for (int64_t first = depth.first; first < depth.end(); first += kDepth) {
    share_of_a.put(slabs[0]);
    share_of_b.put(slabs[1]);
    __syncthreads();
    share_of_a.fetch(first + kDepth, depth.end());
    share_of_b.fetch(first + kDepth, depth.end());
    // The last slab is cut short and not padded, because adding a zero could change the sign of another.
    const int64_t steps = row < sizes.rows && column < sizes.columns ? depth.end() - first : 0;
    if (steps >= kDepth) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) advance(k);
    } else {
      for (int k = 0; k < steps; ++k) advance(k);
    }
    __syncthreads();
  }
  for_each_sum<Own>(sizes.rows - row, sizes.columns - column,
                    [&](int i, int j) { result.finish(matrix, row + i, column + j, sums[i][j]); });
}

template <int Own>
constexpr int64_t squares_of(const TiledSizes& sizes) {
  return sizes.stacks * sizes.depth.count() * divide_up(sizes.rows, Slab<Own>::kLines) *
         divide_up(sizes.columns, Slab<Own>::kLines);
}

template <int Own, class A, class B, class Result>
static __global__ void __launch_bounds__(kBlockThreads) multiply_squares(TiledSizes sizes, A a, B b, Result result) {
  constexpr int kSide = Slab<Own>::kLines;
  const int64_t down = divide_up(sizes.rows, kSide);
  const int64_t across = divide_up(sizes.columns, kSide);
  for (int64_t square = blockIdx.x; square < squares_of<Own>(sizes); square += gridDim.x) {
    multiply_square<Own>(sizes, a, b, result, square / across / down, square / across % down * kSide,
                         square % across * kSide);
  }
}

/// Queues the product. Large squares read far less for each multiply-add, but must fill the device and be mostly used.
template <class A, class B, class Result>
void multiply_tiled(const TiledSizes& sizes, const A& a, const B& b, const Result& result) {
  const int64_t large = squares_of<4>(sizes);
  const int64_t small = squares_of<1>(sizes);
  if (large >= context().properties.multiprocessors && small >= 4 * large) {
    return launch(multiply_squares<4, A, B, Result>, blocks_for(large, 2 * sizeof(Slab<4>)), sizes, a, b, result);
  }
  launch(multiply_squares<1, A, B, Result>, blocks_for(small, 2 * sizeof(Slab<1>)), sizes, a, b, result);
}

}  // namespace trainer::cuda
