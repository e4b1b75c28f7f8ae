#pragma once

#include <cstdint>

#include "data/csv/file.h"
#include "data/csv/names.h"
#include "trainer/csv.h"

namespace trainer::csv {

/// How a file is laid out, as its first lines show.
struct Layout {
  char separator = ',';
  /// 0 if there is none.
  int64_t header_line = 0;
  /// Where the rows start.
  int64_t first_line = 1;
  Names names;
  /// A row has one of these counts of fields: a header and its rows may differ in separators at the end.
  size_t fields = 0;
  size_t header_fields = 0;
  /// Whether any number has a mark that cannot be one between thousands.
  bool has_decimal_point = false;
  bool has_decimal_comma = false;
};

/// Throws a FileError if it has no table or is ambiguous.
Layout find_layout(const Text& text, const CsvOptions& options);

}  // namespace trainer::csv
