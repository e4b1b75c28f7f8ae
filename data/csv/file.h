#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "data/csv/buffer.h"
#include "trainer/csv.h"

namespace trainer::csv {

inline bool ends_line(char byte) { return byte == '\n' || byte == '\r'; }

/// The start of a line.
struct Place {
  const char* byte;
  int64_t line;
};

/// A file as UTF-8, without its byte-order mark, its footer and blank lines at its end. It ends in '\n', and is padded.
class Text {
 public:
  Text(const std::string& path, const CsvOptions& options);

  const char* end() const { return view_.data() + view_.size(); }
  /// The end if there is no such line.
  Place find_line(int64_t line) const;
  /// The start of the line after that in which `byte` lies.
  const char* next_line(const char* byte) const;

  /// Whether the file itself had ended the last line.
  bool was_ended = true;

 private:
  void convert(const CsvOptions& options);
  void trim_end(int64_t footer_lines);

  Buffer<char> bytes_;
  std::string_view view_;
};

/// From the start of one line of a Text to that of another.
int64_t count_lines(const char* first, const char* last);

/// The threads that pay for work on that many bytes.
int workers_for(int64_t bytes);
/// As `parallel_for`, but with IEEE arithmetic in every thread: the pool's own flush tiny numbers to zero.
void run_tasks(int workers, int64_t tasks, FunctionRef<void(int64_t task)> body);

}  // namespace trainer::csv
