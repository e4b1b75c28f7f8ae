#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/csv.h"

namespace trainer::csv {

inline constexpr size_t kMostFields = 1'000'000;
/// The separator of a file with one column.
inline constexpr char kNoSeparator = '\n';

/// A line, or several if a field in quotes spans them.
struct Record {
  enum class Fault : uint8_t { None, OpenQuote, TooWide };

  /// Without their quotes and the blanks around them.
  std::vector<std::string_view> cells;
  std::string_view text;
  int64_t line = 0;
  bool follows_skipped_line = false;
  Fault fault = Fault::None;

  /// The cells up to the last that is not empty.
  size_t width() const {
    size_t count = cells.size();
    while (count > 0 && cells[count - 1].empty()) --count;
    return count;
  }
  /// Throws if it has a fault.
  void check(const CsvOptions& options) const;
};

/// Splits text into records. Their cells last as long as this and the text.
class Records {
 public:
  /// `text` must end in '\n'. Lines before `first_line` are skipped.
  Records(std::string_view text, char separator, int64_t first_line, const CsvOptions& options);

  /// False at the end, and after a record with a fault.
  bool next(Record& record);

 private:
  const char* after_line_end(const char* place);
  const char* after_blanks(const char* place) const;
  const char* field_end(const char* place) const;
  std::string_view trimmed(const char* first, const char* last) const;
  /// Adds the cell that starts with the quote at `open`, and returns its end, or null if it has none.
  const char* add_quoted(const char* open, Record& record);

  const char* place_;
  const char* end_;
  char separator_;
  bool quotes_;
  int64_t line_ = 1;
  int64_t first_line_;
  std::vector<int64_t> skipped_;
  std::array<bool, 256> ends_field_{};
  std::array<bool, 256> is_blank_{};
  std::deque<std::string> unescaped_;
};

}  // namespace trainer::csv
