#pragma once

#include <array>

#include "ops/kernel/simd.h"
#include "ops/reduce/launches.h"

TRAINER_KERNELS_BEGIN

template <Reduce::Kind Kind, int Half = kLanes / 2>
TRAINER_INLINE float fold_vector(Floats x) {
  if constexpr (Half == 0) {
    return first_lane(x);
  } else {
    return fold_vector<Kind, Half / 2>(combine<Kind>(x, rotated<Half>(x)));
  }
}

/// Folds kSumLanes partial results into one.
template <Reduce::Kind Kind>
TRAINER_INLINE float fold_lanes(std::array<Floats, kSumLanes / kLanes> partial) {
  for (int half = kSumLanes / kLanes / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) partial[v] = combine<Kind>(partial[v], partial[v + half]);
  }
  return fold_vector<Kind>(partial[0]);
}

/// Reduces `count` values in the order of kSumLanes. `values(i, left)` gives those from i on, where only `left` exist
/// and the lanes beyond them must be neutral.
template <Reduce::Kind Kind, class Values>
TRAINER_INLINE float reduce_row(int64_t count, const Values& values) {
  constexpr int kVectors = kSumLanes / kLanes;
  std::array<Floats, kVectors> partial;
  for (Floats& vector : partial) vector = kNeutral<Kind>;
  int64_t first = 0;
  for (; first + kSumLanes <= count; first += kSumLanes) {
    for (int64_t v = 0; v < kVectors; ++v) partial[v] = combine<Kind>(partial[v], values(first + v * kLanes, kLanes));
  }
  if (first < count) {
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t i = first + v * kLanes;
      if (i < count) partial[v] = combine<Kind>(partial[v], values(i, count - i));
    }
  }
  return fold_lanes<Kind>(partial);
}

template <Reduce::Kind Kind>
float reduce_row(const float* row, int64_t count) {
  return reduce_row<Kind>(count, [row](int64_t i, int64_t left) {
    prefetch(row, i + 1024);
    return load(row + i, left, kNeutral<Kind>);
  });
}

TRAINER_KERNELS_END
