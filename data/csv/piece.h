#pragma once

#include <exception>
#include <vector>

#include "data/csv/column.h"
#include "data/csv/records.h"
#include "data/csv/table.h"

namespace trainer::csv {

/// The rows that start in one stretch of the text. Threads read pieces side by side.
class Piece {
 public:
  /// `fields` are the places in a row of the columns, of which none has taken a cell yet.
  Piece(const Text& text, const Rules& rules, const std::vector<size_t>& fields, std::vector<Cells> columns,
        Place start);

  /// Reads the rows that start before `stop`, on at most that many lines. It keeps an error for `check`, since `start`
  /// may turn out to lie inside quotes.
  void read(const char* stop, int64_t lines);
  void check() const;

  Place end() const { return records_.place(); }

  const Cells& cells(size_t column) const { return columns_[column]; }
  /// Has a line of 0 if there is none.
  const Record& last_row() const { return last_; }

  /// Puts in what the words mean: for each column that has any and is sound, the value of each of this piece's.
  Rows finish(const std::vector<const double*>& word_values);

 private:
  /// False for a row to drop.
  bool check_misfit(const Record& record) const;

  const Text& text_;
  const Rules& rules_;
  const std::vector<size_t>& fields_;
  std::vector<Cells> columns_;
  Place start_;
  Records records_;
  Record last_;
  Rows rows_;
  std::exception_ptr error_;
};

}  // namespace trainer::csv
