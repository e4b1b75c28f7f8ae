#pragma once

#include <cstdint>

namespace trainer {

/// draws so far: int64 scalar -> a contiguous tensor of random values.
struct Draw {
  static constexpr const char* kName = "draw";
  enum class Kind : uint8_t {
    Uniform,   ///< float32 from `first` up to `second`.
    Normal,    ///< float32 with mean `first` and standard deviation `second`.
    Integers,  ///< int64 from `lowest`, out of `range` values.
    Bernoulli  ///< bool, true with the probability `range` / 2^32.
  };
  Kind kind;
  uint64_t key = 0;
  float first = 0;
  float second = 0;
  int64_t lowest = 0;
  uint64_t range = 0;
  int64_t skipped = 0;  ///< The elements of the draw that come before the output's first: a multiple of 4.
};

/// x: float32, keep: bool, both contiguous -> x * scale where kept, and 0 elsewhere.
struct KeepScaled {
  static constexpr const char* kName = "keep_scaled";
  float scale;
};

}  // namespace trainer
