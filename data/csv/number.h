#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace trainer::csv {

/// What a number has between its whole part and the rest. An unclear mark, as in 1.234, may also part thousands.
enum class Mark : uint8_t { None, Point, Comma, UnclearPoint, UnclearComma };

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
std::optional<Number> read_number(std::string_view cell, const NumberFormat& format = {});

/// Whether it is empty, or a word such as NA that statistics programs and databases write for a missing value.
bool is_missing_word(std::string_view cell);

/// Whether people would read as one number what `read_number` does not, such as $5, 12 kg, (3) or 1,234.5.
bool is_adorned_number(std::string_view cell);
/// The mark between its thousands, if it has one.
std::optional<char> thousands_mark(std::string_view cell);

}  // namespace trainer::csv
