#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

// Eight bytes of text at a time, the first in the lowest bits. Cells vary in length, so a loop over their bytes would
// spend most of its time on branches that the processor guessed wrong.

namespace trainer::csv {

static_assert(std::endian::native == std::endian::little);

/// That many bytes can be read after the text of a file, and after any cell.
inline constexpr size_t kPadding = 16;

inline uint64_t eight_bytes(const char* text) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, text, sizeof bytes);
  return bytes;
}

constexpr uint64_t each_byte(char byte) { return uint64_t{0x0101010101010101} * static_cast<uint8_t>(byte); }

/// Its lowest set bit lies in the first byte that is zero.
constexpr uint64_t first_zero(uint64_t bytes) { return (bytes - each_byte(1)) & ~bytes & each_byte('\x80'); }

}  // namespace trainer::csv
