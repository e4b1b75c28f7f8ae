#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/arithmetic.h"

namespace trainer::pipeline {

/// A key that depends on every bit of both, by SplitMix64's finaliser.
constexpr uint64_t mix(uint64_t key, uint64_t value) {
  uint64_t bits = key + (value + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

/// `a * b / c`, rounded down, where the product may overflow.
constexpr int64_t scale(int64_t a, int64_t b, int64_t c) { return static_cast<int64_t>(__int128_t{a} * b / c); }

/// Random `bits` as a number in [0, `limit`).
constexpr int64_t below(uint64_t bits, int64_t limit) { return static_cast<int64_t>(__uint128_t{bits} * limit >> 64U); }

/// A random order of [0, size) that takes no memory: a Feistel network over a rectangle that just covers it, applied
/// again to what falls outside.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t key)
      : size_(size),
        key_(key),
        width_(std::max<int64_t>(kShortestSide, std::llround(std::sqrt(static_cast<double>(size))))),
        height_(std::max(kShortestSide, divide_up(size, width_))),
        rounds_(size < 1024 ? 12 : 4) {}  // Short sides mix slowly.

  int64_t operator()(int64_t index) const {
    do {
      int64_t x = index % width_;
      int64_t y = index / width_;
      for (int64_t round = 0; round < rounds_; round += 2) {
        x += below(mix(key_, y * rounds_ + round), width_);
        x -= x >= width_ ? width_ : 0;
        y += below(mix(key_, x * rounds_ + round + 1), height_);
        y -= y >= height_ ? height_ : 0;
      }
      index = y * width_ + x;
    } while (index >= size_);
    return index;
  }

 private:
  static constexpr int64_t kShortestSide = 4;

  int64_t size_;
  uint64_t key_;
  int64_t width_;
  int64_t height_;
  int64_t rounds_;
};

}  // namespace trainer::pipeline
