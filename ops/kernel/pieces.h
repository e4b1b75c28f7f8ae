#pragma once

#include <algorithm>

#include "core/arithmetic.h"
#include "ops/kernel/target.h"

TRAINER_KERNELS_BEGIN

struct Span {
  int64_t first;
  int64_t count;

  constexpr int64_t end() const { return first + count; }
};

/// [0, total) in pieces of `size`.
struct Pieces {
  int64_t total;
  int64_t size;

  /// At most `count` pieces, whose size is a multiple of `grain`.
  static Pieces at_most(int64_t count, int64_t total, int64_t grain) {
    return {total, std::max(round_up(divide_up(total, std::max<int64_t>(count, 1)), grain), grain)};
  }
  constexpr int64_t count() const { return divide_up(total, size); }
  constexpr Span operator[](int64_t index) const { return {index * size, std::min(size, total - index * size)}; }
};

/// The stretches of a long sum that each get a chain. The terms lie in lines, each of which is cut into `segments`, and
/// a chunk is one of the `pieces` of all lines' segments. By default a line is one term.
struct Chunks {
  Pieces pieces;
  Pieces segments{1, 1};

  constexpr int64_t count() const { return pieces.count(); }
  constexpr Span operator[](int64_t index) const {
    const int64_t first = first_term(pieces[index].first);
    return {first, first_term(pieces[index].end()) - first};
  }
  constexpr int64_t first_term(int64_t segment) const {
    return segment / segments.count() * segments.total + segments[segment % segments.count()].first;
  }
};

TRAINER_KERNELS_END
