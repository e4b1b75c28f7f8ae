#pragma once

#include "data/csv/names.h"
#include "trainer/csv.h"

namespace trainer {

struct CsvTable::State {
  struct Column {
    size_t field;  ///< Its place in the file's rows. Columns are in that order.
    bool is_listed = true;
    bool is_text = false;
    std::string problem = {};
  };

  /// The places in `columns`. Throws for one that is not there or has a problem, if `to_use`.
  std::vector<size_t> select(const ColumnNames& wanted, bool to_use) const;

  std::string context;
  csv::Names names;
  std::vector<Column> columns;
  /// [rows, columns].
  std::vector<double> values;
  std::vector<int64_t> lines;
  /// Whether a row was left out just before each.
  std::vector<bool> follows_gap;
  int64_t dropped_rows = 0;
  Vocabulary vocabulary;
};

}  // namespace trainer
