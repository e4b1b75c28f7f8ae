#include "data/numpy/encoding.h"

#include <bit>
#include <cstring>
#include <limits>

#include "core/fail.h"
#include "data/numpy/header.h"

namespace trainer::numpy {
namespace {

struct Half {
  uint16_t bits;
};

float value_of(Half half) {
  const uint32_t magnitude = half.bits & 0x7fffU;
  // Masks in place of branches, so that the loop is vectorised.
  const uint32_t is_special = -static_cast<uint32_t>(magnitude >= 0x7c00);  // Infinity and NaN.
  const uint32_t is_small = -static_cast<uint32_t>(magnitude < 0x400);
  const uint32_t normal = ((magnitude << 13) + ((127U - 15U) << 23)) | (is_special & 0x7f800000U);
  const auto small = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((normal & ~is_small) | (small & is_small) | (half.bits & 0x8000U) << 16);
}

uint64_t value_of(uint64_t value) {
  if (value > uint64_t{std::numeric_limits<int64_t>::max()}) {
    fail<UnusableArray>(
        "it holds the uint64 value {}, which int64 cannot hold. If rounding does no harm: "
        "np.save(path, array.astype(np.float64))",
        value);
  }
  return value;
}

template <class Stored>
Stored value_of(Stored value) {
  return value;
}

template <class Stored>
Stored swap_bytes(Stored value) {
  if constexpr (sizeof(Stored) == 2) {
    return std::bit_cast<Stored>(__builtin_bswap16(std::bit_cast<uint16_t>(value)));
  } else if constexpr (sizeof(Stored) == 4) {
    return std::bit_cast<Stored>(__builtin_bswap32(std::bit_cast<uint32_t>(value)));
  } else if constexpr (sizeof(Stored) == 8) {
    return std::bit_cast<Stored>(__builtin_bswap64(std::bit_cast<uint64_t>(value)));
  } else {
    return value;
  }
}

template <class Stored, class Value, bool kSwap>
void convert(const std::byte* stored, std::byte* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, stored + i * sizeof(Stored), sizeof(Stored));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here, and keeps its sign.
    const auto value = static_cast<Value>(value_of(kSwap ? swap_bytes(element) : element));
    std::memcpy(values + i * sizeof(Value), &value, sizeof(Value));
  }
}

template <class Stored, class Value = Stored>
Encoding encoding(bool swap) {
  return {sizeof(Stored), kDTypeOf<Value>, swap ? convert<Stored, Value, true> : convert<Stored, Value, false>,
          std::same_as<Stored, Value> && !swap};
}

[[noreturn]] void refuse(std::string_view type, std::string_view code) {
  if (code.starts_with('O')) {
    fail<UnusableArray>(
        "it holds pickled Python objects, which are never loaded because they can run code. Save plain numbers, with "
        "rows padded to one length: np.save(path, np.array(array.tolist(), dtype=np.float32))");
  }
  std::string_view what = "elements of an unknown kind";
  std::string_view numbers = "array.astype(np.float32)";
  if (code.starts_with('U') || code.starts_with('S')) {
    what = "strings";
    numbers = "np.unique(array, return_inverse=True)[1]";
  } else if (code.starts_with('c')) {
    what = "complex numbers";
    numbers = "np.stack([array.real, array.imag], -1)";
  } else if (code.starts_with('M') || code.starts_with('m')) {
    what = "dates or durations";
    numbers = "array.astype(np.int64)";
  } else if (code == "f12" || code == "f16") {
    what = "long doubles";
    numbers = "array.astype(np.float64)";
  }
  fail<UnusableArray>("it holds {} ('{}'), which a tensor cannot. Save plain numbers: np.save(path, {})", what, type,
                      numbers);
}

}  // namespace

Encoding find_encoding(std::string_view type) {
  const bool swap = type.starts_with(std::endian::native == std::endian::little ? '>' : '<');
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == "f2") return encoding<Half, float>(swap);
  if (code == "f4") return encoding<float>(swap);
  if (code == "f8") return encoding<double>(swap);
  if (code == "i1") return encoding<int8_t, int32_t>(swap);
  if (code == "i2") return encoding<int16_t, int32_t>(swap);
  if (code == "i4") return encoding<int32_t>(swap);
  if (code == "i8") return encoding<int64_t>(swap);
  if (code == "u1") return encoding<uint8_t>(swap);
  if (code == "u2") return encoding<uint16_t, int32_t>(swap);
  if (code == "u4") return encoding<uint32_t, int64_t>(swap);
  if (code == "u8") return encoding<uint64_t, int64_t>(swap);
  if (code == "b1") return encoding<uint8_t, bool>(swap);
  refuse(type, code);
}

}  // namespace trainer::numpy
