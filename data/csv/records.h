#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "data/csv/file.h"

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

/// Splits text into records. Their cells are padded, and last as long as this and the text.
class Records {
 public:
  Records(const Text& text, Place start, char separator, const CsvOptions& options);

  /// False at the end, after a record with a fault, and if the next record does not start before `stop`.
  bool next(Record& record, const char* stop = nullptr);
  /// Where the next record starts.
  Place place() const { return {place_, line_}; }

 private:
  const char* after_line_end(const char* place);
  const char* after_blanks(const char* place) const;
  const char* field_end(const char* place) const;
  std::string_view trimmed(const char* first, const char* last) const;
  /// Adds the cell that starts with the quote at `open`, and returns its end, or null if it has none.
  const char* add_quoted(const char* open, Record& record);

  const Text& text_;
  const char* place_;
  const char* end_;
  char separator_;
  bool quotes_;
  int64_t line_;
  std::vector<int64_t> skipped_;
  /// Each in all eight bytes.
  std::array<uint64_t, 2> separators_;
  std::array<bool, 256> is_blank_{};
  std::deque<std::string> unescaped_;
};

}  // namespace trainer::csv
