#pragma once

#include <algorithm>
#include <cstdint>

namespace trainer {

/// The part of an axis that a crop keeps.
struct KeptPart {
  int64_t first;
  int64_t count;
};

/// Keras's central crop to the proportions `wanted` : `wanted_across`, on an axis of `size` with the other of `across`.
inline KeptPart central_part(int64_t size, int64_t across, int64_t wanted, int64_t wanted_across) {
  const int64_t count = std::max<int64_t>(std::min(across * wanted / wanted_across, size), 1);
  return {(size - count) / 2, count};
}

}  // namespace trainer
