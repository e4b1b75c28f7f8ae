#pragma once

#include "data/csv/buffer.h"
#include "data/csv/names.h"
#include "trainer/csv.h"

namespace trainer {
namespace csv {

/// Some of a table's rows.
struct Rows {
  /// Rows on lines that follow each other.
  struct Run {
    int64_t first_row;
    int64_t first_line;
  };

  void add(int64_t line) {
    if (runs.empty() || line - runs.back().first_line != count - runs.back().first_row) runs.push_back({count, line});
    ++count;
  }
  template <class Visit>
  void for_each_line(const Visit& visit) const {
    for (size_t run = 0; run < runs.size(); ++run) {
      const auto [first_row, first_line] = runs[run];
      const int64_t end = run + 1 < runs.size() ? runs[run + 1].first_row : count;
      for (int64_t row = first_row; row < end; ++row) visit(row, first_line + row - first_row);
    }
  }

  /// [count, columns].
  Buffer<double> values = {};
  int64_t count = 0;
  std::vector<Run> runs = {};
  std::vector<int64_t> dropped_lines = {};
};

}  // namespace csv

struct CsvTable::State {
  struct Column {
    size_t field;  ///< Its place in the file's rows. Columns are in that order.
    bool is_listed = true;
    bool is_text = false;
    std::string problem = {};
  };

  /// The places in `columns`. Throws for one that is not there or has a problem, if `to_use`.
  std::vector<size_t> select(const ColumnNames& wanted, bool to_use) const;
  std::vector<int64_t> lines() const;

  std::string context;
  csv::Names names;
  std::vector<Column> columns;
  std::vector<csv::Rows> parts;
  int64_t rows = 0;
  int64_t dropped_rows = 0;
  /// The lines that were dropped or skipped, sorted.
  std::vector<int64_t> gaps;
  Vocabulary vocabulary;
};

}  // namespace trainer
