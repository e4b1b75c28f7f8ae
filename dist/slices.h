#pragma once

#include <algorithm>
#include <span>

#include "core/allocator.h"
#include "core/arithmetic.h"

// Neither MPI nor NCCL promises an order for its sums, so they only carry bytes. A buffer is cut into a slice for each
// party, which is a process or a GPU. A party gets its slice from every replica, adds them, and sends the total to all.

namespace trainer {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  std::span<std::byte> of(std::byte* buffer) const { return {buffer + begin, buffer + end}; }
};

/// Up to this size every party gets the whole buffer instead, so that there is no total to send: the buffers are small,
/// or slices would save no traffic.
constexpr int64_t most_bytes_sent_whole(int replicas) {
  return replicas <= 2 ? INT64_MAX : (int64_t{64} << 10) / replicas;
}

/// The last parties' slices may be short or empty.
constexpr ByteRange slice_of(ByteRange all, int64_t party, int64_t parties) {
  const int64_t bytes = round_up(divide_up(all.end - all.begin, parties), kAlignment);
  return {std::min(all.end, all.begin + party * bytes), std::min(all.end, all.begin + (party + 1) * bytes)};
}

}  // namespace trainer
