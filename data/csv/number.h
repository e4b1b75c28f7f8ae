#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "data/csv/eight_bytes.h"

namespace trainer::csv {

/// What a number has between its whole part and the rest. An unclear mark, as in 1.234, may also part thousands.
enum class Mark : uint8_t { None, Point, Comma, UnclearPoint, UnclearComma };

/// For a number with that many digits before its mark, and that many and nothing else after it.
inline Mark mark_of(char mark, size_t digits, bool starts_with_zero, size_t decimals) {
  const int is_unclear =
      static_cast<int>(decimals == 3) & static_cast<int>(digits - 1 < 3) & static_cast<int>(!starts_with_zero);
  return static_cast<Mark>((mark == ',' ? 2 : 1) + 2 * is_unclear);
}

inline double with_sign(double magnitude, uint64_t negative) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | negative << 63U);
}

// These take eight characters from which '0' was subtracted bit by bit, the first in the lowest byte.

/// The top bit of each that is no digit.
inline uint64_t non_digits(uint64_t digits) { return ((digits + each_byte(0x76)) | digits) & each_byte('\x80'); }

inline uint32_t value_of_digits(uint64_t digits) {
  digits = (digits * 10 + (digits >> 8U)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16U)) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(digits * 10000 + (digits >> 32U));
}

struct Number {
  double value;
  Mark mark;
};

struct NumberFormat {
  /// By default either a point or a comma is read as the decimal mark.
  std::optional<char> decimal = {};
  std::optional<char> thousands = {};
};

/// A finite number, correctly rounded. True is 1 and False is 0. With a decimal mark in `format`, `mark` is None.
bool read_number(std::string_view cell, const NumberFormat& format, Number& number);
inline std::optional<Number> read_number(std::string_view cell, const NumberFormat& format = {}) {
  Number number{};
  return read_number(cell, format, number) ? std::optional(number) : std::nullopt;
}

/// The same for most numbers of up to eight characters and a minus sign, quickly. `cell` must be padded.
[[gnu::always_inline]] inline bool read_short_number(std::string_view cell, const NumberFormat& format,
                                                     Number& number) {
  static constexpr std::array<double, 8> kPowers = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7};
  const auto negative = static_cast<uint64_t>(*cell.data() == '-');
  const size_t size = cell.size() - negative;
  if (size - 1 > 7) return false;
  // The digits' values, with zeros before them.
  const uint64_t front = eight_bytes(cell.data() + negative) ^ each_byte('0');
  uint64_t digits = front << (64 - 8 * size);
  const uint64_t others = non_digits(digits);
  size_t decimals = 0;
  number.mark = Mark::None;
  if (others != 0) {
    const int bits_before = std::countr_zero(others) - 7;
    const auto mark = static_cast<char>(digits >> bits_before ^ '0');
    decimals = 7 - bits_before / 8;
    if ((others & (others - 1)) != 0 || decimals == 0 || mark != format.decimal.value_or(mark == ',' ? ',' : '.'))
      return false;
    const uint64_t before = (uint64_t{1} << bits_before) - 1;
    digits = (digits & before) << 8U | (digits & ~before << 8U);
    if (!format.decimal) number.mark = mark_of(mark, size - 1 - decimals, (front & 0xFF) == 0, decimals);
  }
  // Both are exact, so their quotient is rounded correctly.
  const double value = value_of_digits(digits) / kPowers[decimals];
  number.value = with_sign(value, negative);
  return true;
}

/// Whether it is empty, or a word such as NA that statistics programs and databases write for a missing value.
bool is_missing_word(std::string_view cell);

/// Whether people would read as one number what `read_number` does not, such as $5, 12 kg, (3) or 1,234.5.
bool is_adorned_number(std::string_view cell);
/// The mark between its thousands, if it has one.
std::optional<char> thousands_mark(std::string_view cell);

}  // namespace trainer::csv
