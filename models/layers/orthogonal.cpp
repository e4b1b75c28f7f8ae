#include "models/layers/orthogonal.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

// Modified Gram-Schmidt in float64, whose error on random rows is far below float32's. It is written out because a
// library's order of summation follows the machine's vectors and caches, and a seed must give the same weights
// anywhere.

namespace trainer {
namespace {

constexpr int kLanes = 8;
// Rows that stay in cache while all the earlier ones pass by. It changes no bit.
constexpr int64_t kBlockRows = 16;

double dot(const double* a, const double* b, int64_t count) {
  std::array<double, kLanes> sums{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + count, b + i, std::accumulate(sums.begin(), sums.end(), 0.0));
}

void remove_direction(const double* __restrict unit, double* __restrict row, int64_t count) {
  const double share = dot(unit, row, count);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) row[i + lane] -= share * unit[i + lane];
  }
  for (; i < count; ++i) row[i] -= share * unit[i];
}

void normalize(double* row, int64_t count) {
  const double length = std::sqrt(dot(row, row, count));
  // In practice only a row of one element can be drawn as zero.
  for (int64_t i = 0; i < count; ++i) row[i] = length > 0 ? row[i] / length : 1;
}

}  // namespace

void orthonormalize_rows(double* values, int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const int64_t end = std::min(rows, first + kBlockRows);
    for (int64_t done = 0; done < end; ++done) {
      if (done >= first) normalize(values + done * columns, columns);
      for (int64_t row = std::max(first, done + 1); row < end; ++row) {
        remove_direction(values + done * columns, values + row * columns, columns);
      }
    }
  }
}

}  // namespace trainer
