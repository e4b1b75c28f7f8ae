#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "data/csv/layout.h"
#include "data/csv/number.h"

namespace trainer::csv {

/// What all the columns of one file are read by.
struct Rules {
  Rules(const CsvOptions& given, const Layout& found);
  bool is_marker(double value) const {
    return std::find(marker_values.begin(), marker_values.end(), value) != marker_values.end();
  }

  const CsvOptions& options;
  const Layout& layout;
  NumberFormat format;
  std::vector<double> marker_values;
};

/// Takes a column's cells one by one. What its words mean is settled only once all have been seen, and until then a
/// word is a NaN that holds its number.
class Column {
 public:
  /// `known` is the column's part of the given vocabulary, or null.
  Column(const Rules& rules, std::string name, bool is_declared_text, const std::vector<std::string>* known)
      : rules_(rules), name_(std::move(name)), is_declared_text_(is_declared_text), known_(known) {}

  /// `cell` must last until `settle`.
  double add(std::string_view cell, int64_t line);
  /// Throws a FileError if the column cannot be used.
  void settle();
  /// For what `add` returned. NaN means that the row is dropped.
  double value(double added) const {
    return std::isnan(added) ? values_[std::bit_cast<uint64_t>(added) & UINT32_MAX] : added;
  }

  const std::string& name() const { return name_; }
  bool is_empty() const { return numbers_ == 0 && words_.size() <= 1 && (words_.empty() || words_[0].text.empty()); }
  bool has_words() const { return !words_.empty(); }
  bool is_text() const { return is_text_; }
  std::vector<std::string> take_categories() { return std::move(categories_); }

 private:
  /// A cell where it first stands. The line is 0 if there is none.
  struct Sighting {
    std::string_view text;
    int64_t line = 0;
    int64_t count = 0;
  };
  struct Slot {
    uint32_t hash = 0;
    uint32_t word_plus_one = 0;
  };
  using Words = std::vector<uint32_t>;

  uint32_t intern(std::string_view cell, int64_t line);
  bool is_missing(std::string_view word) const;
  void check_marks() const;
  void check_kind(const Words& text) const;
  void check_twins(const Words& text) const;
  void settle_missing(const Words& missing);
  void settle_text(const Words& text);
  [[noreturn]] void fail_at(const Sighting& cell, const std::string& problem) const;
  std::string option(std::string_view name, std::string_view value) const;

  const Rules& rules_;
  std::string name_;
  bool is_declared_text_;
  const std::vector<std::string>* known_;

  int64_t numbers_ = 0;
  uint8_t marks_seen_ = 0;
  /// The first number with each kind of mark.
  std::array<Sighting, 5> marks_{};
  std::vector<Sighting> words_;
  std::vector<Slot> slots_;

  bool is_text_ = false;
  std::vector<double> values_;
  std::vector<std::string> categories_;
};

}  // namespace trainer::csv
