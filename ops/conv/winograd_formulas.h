#pragma once

#include <array>

#include "ops/conv/order.h"
#include "ops/kernel/scalar.h"

// Winograd's F(4, 3) and F(2, 5) along one axis: from six inputs and with six products, four outputs for three taps or
// two for five.
//
//   outputs = to_outputs(from_inputs(inputs) * from_taps(taps))
//   gradient of taps = to_taps(from_inputs(inputs) * from_outputs(gradient of outputs))
//
// The points are 0, +-5/8, +-3/2 and infinity. They cost as little as the usual 0, +-1, +-2 and round less.
//
// In two dimensions the result is cut into tiles of 4x4 or 2x2 pixels, each of which reads a patch of 6x6, and a
// transform goes down the columns and then along the rows. Each of a tile's 36 points is a chain over the channels. The
// bias is added to the outputs, and one whose window is blank becomes the bias exactly.
//
// The input's gradient is such a convolution of the output's gradient. Each point of the kernel's gradient is a chain
// over one of the `tile_chunks` of order.h, of those patches times the input's tiles, and each chunk is transformed by
// itself. The bias's gradient adds up a chunk's patches in order, each as the `sum_of_middle` of its rows and then of
// its columns.

#if defined(__CUDACC__)
#define TRAINER_UNROLL_LINE  // nvcc does so unasked.
#else
#define TRAINER_UNROLL_LINE _Pragma("GCC unroll 6")
#endif

TRAINER_KERNELS_BEGIN
namespace winograd {

inline constexpr int kPoints = 6;
inline constexpr int kPlanes = kPoints * kPoints;

constexpr int outputs_for(int taps) { return kPoints + 1 - taps; }

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;
// Lagrange's factors for 0, +-a and +-b.
inline constexpr float kScale0 = 1 / (kA2 * kB2);
inline constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
inline constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

template <class V>
using Points = std::array<V, kPoints>;

template <class V>
TRAINER_INLINE Points<V> from_inputs(const Points<V>& x) {
  const V even_a = fused(V(-kB2), x[2], x[4]);
  const V odd_a = fused(V(-kB2), x[1], x[3]);
  const V even_b = fused(V(-kA2), x[2], x[4]);
  const V odd_b = fused(V(-kA2), x[1], x[3]);
  return {fused(V(-kA2), fused(V(-kB2), x[0], x[2]), even_a),
          fused(V(kA), odd_a, even_a),
          fused(V(-kA), odd_a, even_a),
          fused(V(kB), odd_b, even_b),
          fused(V(-kB), odd_b, even_b),
          fused(V(-kA2), odd_a, fused(V(-kB2), x[3], x[5]))};
}

/// x[First] + square * (x[First + 2] + square * ...).
template <size_t First, class V, size_t Count>
TRAINER_INLINE V every_other(const std::array<V, Count>& x, float square) {
  if constexpr (First + 2 >= Count) {
    return x[First];
  } else {
    return fused(V(square), every_other<First + 2>(x, square), x[First]);
  }
}

/// The polynomial with these coefficients at each point. It is the transpose of `to_outputs`.
template <class V, size_t Count>
TRAINER_INLINE Points<V> from_outputs(const std::array<V, Count>& y) {
  const V even_a = every_other<0>(y, kA2);
  const V odd_a = every_other<1>(y, kA2);
  const V even_b = every_other<0>(y, kB2);
  const V odd_b = every_other<1>(y, kB2);
  return {y[0],
          fused(V(kA), odd_a, even_a),
          fused(V(-kA), odd_a, even_a),
          fused(V(kB), odd_b, even_b),
          fused(V(-kB), odd_b, even_b),
          y[Count - 1]};
}

template <class V, size_t Taps>
TRAINER_INLINE Points<V> from_taps(const std::array<V, Taps>& w) {
  const Points<V> m = from_outputs(w);
  return {m[0] * V(kScale0), m[1] * V(kScaleA), m[2] * V(kScaleA), m[3] * V(kScaleB), m[4] * V(kScaleB), m[5]};
}

/// The transpose of `from_taps`.
template <int Taps, class V>
TRAINER_INLINE std::array<V, Taps> to_taps(const Points<V>& m) {
  const V even_a = (m[1] + m[2]) * V(kScaleA);
  const V even_b = (m[3] + m[4]) * V(kScaleB);
  const V odd_a = m[1] - m[2];
  const V odd_b = (m[3] - m[4]) * V(kB * kScaleB);
  const V first = fused(V(kScale0), m[0], even_a + even_b);
  const V second = fused(V(kA * kScaleA), odd_a, odd_b);
  if constexpr (Taps == 3) {
    return {first, second, fused(V(kA2), even_a, fused(V(kB2), even_b, m[5]))};
  } else {
    return {first, second, fused(V(kA2), even_a, V(kB2) * even_b), fused(V(kA2 * kA * kScaleA), odd_a, V(kB2) * odd_b),
            fused(V(kA2 * kA2), even_a, fused(V(kB2 * kB2), even_b, m[5]))};
  }
}

template <int Taps, class V>
TRAINER_INLINE std::array<V, kPoints + 1 - Taps> to_outputs(const Points<V>& m) {
  const V even_a = m[1] + m[2];
  const V odd_a = m[1] - m[2];
  const V even_b = m[3] + m[4];
  const V odd_b = m[3] - m[4];
  if constexpr (Taps == 3) {
    return {m[0] + even_a + even_b, fused(V(kA), odd_a, V(kB) * odd_b), fused(V(kA2), even_a, V(kB2) * even_b),
            fused(V(kA2 * kA), odd_a, fused(V(kB2 * kB), odd_b, m[5]))};
  } else {
    return {m[0] + even_a + even_b, fused(V(kA), odd_a, fused(V(kB), odd_b, m[5]))};
  }
}

/// Applies `transform`, which takes `From` values, along both axes of the square that `read(row, column)` gives, and
/// hands each result to `write(row, column, value)`. It reads column by column, and only then writes.
template <int From, class Transform, class Read, class Write>
TRAINER_INLINE void transform_square(const Transform& transform, const Read& read, const Write& write) {
  using Line = std::array<decltype(read(0, 0)), From>;
  constexpr int kTo = std::tuple_size_v<decltype(transform(Line()))>;
  std::array<Line, kTo> rows;
  TRAINER_UNROLL_LINE
  for (int j = 0; j < From; ++j) {
    Line column;
    TRAINER_UNROLL_LINE
    for (int i = 0; i < From; ++i) column[i] = read(i, j);
    const auto result = transform(column);
    TRAINER_UNROLL_LINE
    for (int i = 0; i < kTo; ++i) rows[i][j] = result[i];
  }
  TRAINER_UNROLL_LINE
  for (int i = 0; i < kTo; ++i) {
    const auto result = transform(rows[i]);
    TRAINER_UNROLL_LINE
    for (int j = 0; j < kTo; ++j) write(i, j, result[j]);
  }
}

/// The largest factor with which `to_taps` takes a point.
constexpr float reach_of(int taps, int point) {
  return point == 0 ? kScale0 : point <= 2 ? -kScaleA : point <= 4 ? (taps == 3 ? kB2 : kB2 * kB2) * kScaleB : 1;
}

/// `to_taps` along both axes. A tap that meets only padding or zeros has the gradient 0, but gets rounding noise from
/// the other taps, which Adam would turn into steps. So a result that is below the rounding of its own terms becomes 0.
template <int Taps, class Read, class Write>
TRAINER_INLINE void to_kernel_gradient(const Read& read, const Write& write) {
  using V = decltype(read(0, 0));
  constexpr float kRounding = 0x1p-23F;
  V noise = 0.0F;
  V of_column = 0.0F;
  transform_square<kPoints>([](const Points<V>& line) TRAINER_INLINED { return to_taps<Taps>(line); },
                            [&](int row, int column) TRAINER_INLINED {
                              const V point = read(row, column);
                              of_column = fused(absolute(point), V(kRounding * reach_of(Taps, row)),
                                                row == 0 ? V(0.0F) : of_column);
                              if (row == kPoints - 1) noise = fused(of_column, V(reach_of(Taps, column)), noise);
                              return point;
                            },
                            [&](int row, int column, V sum)
                                TRAINER_INLINED { write(row, column, select(absolute(sum) < noise, V(0.0F), sum)); });
}

/// Of as many of a patch's six values, which `read(i)` gives, as a tile has outputs.
template <int Taps, class Read>
TRAINER_INLINE auto sum_of_middle(const Read& read) {
  return Taps == 3 ? (read(1) + read(2)) + (read(3) + read(4)) : read(2) + read(3);
}

/// Bit 6 * row + column says whether that output's window is blank, given whether each pixel of the patch is
/// `blank(row, column)`. A patch that is all blank has no noise, and gives 0.
template <class Blank>
TRAINER_INLINE uint64_t blank_windows(int taps, const Blank& blank) {
  if (!blank(2, 2) && !blank(2, 3) && !blank(3, 2) && !blank(3, 3)) return 0;  // Each window holds one of these.
  uint64_t bits = 0;
  for (int row = 0; row < kPoints; ++row) {
    for (int column = 0; column < kPoints; ++column) bits |= uint64_t{blank(row, column)} << (row * kPoints + column);
  }
  if (bits + 1 == uint64_t{1} << kPlanes) return 0;
  for (int tap = 1; tap < taps; ++tap) {
    bits &= bits >> 1U;
    bits &= bits >> kPoints;
  }
  return bits;
}

}  // namespace winograd
TRAINER_KERNELS_END
