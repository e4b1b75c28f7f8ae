#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include "data/csv/layout.h"
#include "data/csv/number.h"

namespace trainer::csv {

/// What all the columns of one file are read by.
struct Rules {
  Rules(const CsvOptions& given, const Layout& found);
  bool is_marker(double value) const {
    return !marker_values.empty() &&
           std::find(marker_values.begin(), marker_values.end(), value) != marker_values.end();
  }

  const CsvOptions& options;
  const Layout& layout;
  NumberFormat format;
  std::vector<double> marker_values;
};

/// A cell where it first stands. The line is 0 if there is none.
struct Sighting {
  std::string_view text;
  int64_t line = 0;
  int64_t count = 0;
};

/// Takes cells of one column. What its words mean is settled only once all have been seen, and until then a word is a
/// NaN that holds its place in `words`.
class Cells {
 public:
  explicit Cells(bool all_are_words) : all_are_words_(all_are_words) {}

  /// `cell` must be padded, and last as long as this.
  double add(std::string_view cell, int64_t line, const Rules& rules) {
    Number number{};
    const bool is_number =
        !all_are_words_ && (read_short_number(cell, rules.format, number) || read_number(cell, rules.format, number));
    if (!is_number || rules.is_marker(number.value)) return add_word(cell, line);
    ++numbers;
    if (Sighting& first = marks[static_cast<size_t>(number.mark)]; first.line == 0) first = {cell, line};
    return number.value;
  }
  static uint32_t word_of(double added) { return std::bit_cast<uint64_t>(added); }

  int64_t numbers = 0;
  LargeVector<Sighting> words;
  /// The first number with each kind of mark.
  std::array<Sighting, 5> marks{};

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t word_plus_one = 0;
  };

  double add_word(std::string_view cell, int64_t line);

  bool all_are_words_;
  LargeVector<Slot> slots_;
};

}  // namespace trainer::csv
