#pragma once

#include <forward_list>
#include <string>

#include "data/csv/cells.h"

namespace trainer::csv {

/// Settles what the words of a whole column mean.
class Column {
 public:
  /// `known` is the column's part of the given vocabulary, or null.
  Column(const Rules& rules, std::string name, bool is_declared_text, const std::vector<std::string>* known)
      : rules_(rules), name_(std::move(name)), is_declared_text_(is_declared_text), known_(known) {}

  bool must_be_text() const { return is_declared_text_ || known_ != nullptr; }
  /// From each piece of the file, in order. Throws a FileError if the column cannot be used.
  void settle(const std::vector<const Cells*>& pieces);
  /// For the words of each piece in turn. NaN means that the row is dropped.
  const LargeVector<double>& word_values() const { return values_; }

  const std::string& name() const { return name_; }
  bool is_empty() const;
  bool is_text() const { return is_text_; }
  std::vector<std::string> take_categories() { return std::move(categories_); }

 private:
  /// Places in `words_`.
  using Words = std::vector<uint32_t>;

  bool is_missing(std::string_view word) const;
  void check_marks() const;
  void check_kind(const Words& text) const;
  void check_twins(const Words& text) const;
  void settle_missing(const Words& missing);
  void settle_text(Words& text);
  void add_categories(const Words& words);
  [[noreturn]] void fail_at(const Sighting& cell, const std::string& problem) const;
  std::string option(std::string_view name, std::string_view value) const;

  const Rules& rules_;
  std::string name_;
  bool is_declared_text_;
  const std::vector<std::string>* known_;

  int64_t numbers_ = 0;
  std::array<Sighting, 5> marks_{};
  /// A word comes once for each piece that has it.
  LargeVector<Sighting> words_;
  std::forward_list<std::string> respelled_;

  bool is_text_ = false;
  LargeVector<double> values_;
  std::vector<std::string> categories_;
};

}  // namespace trainer::csv
