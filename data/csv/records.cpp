// Every scan stops at a line end, and the text ends in one, so only the step to the next line looks for the text's end.

#include "data/csv/records.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "data/csv/eight_bytes.h"
#include "data/csv/text.h"

namespace trainer::csv {

void Record::check(const CsvOptions& options) const {
  if (fault == Fault::TooWide) fail<FileError>("line {} has over the limit of {} fields", line, kMostFields);
  if (fault == Fault::OpenQuote) {
    fail<FileError>(
        "line {}: the quote that opens {} is not closed. The file may be cut off. If its quotes are plain "
        "characters, give {}.",
        line, shown(text.substr(0, text.find_first_of("\r\n"))), spelled(options, "quotes", "false"));
  }
}

Records::Records(const Text& text, Place start, char separator, const CsvOptions& options)
    : text_(text),
      place_(start.byte),
      end_(text.end()),
      separator_(separator),
      quotes_(options.quotes),
      line_(start.line),
      skipped_(options.skip_lines),
      separators_{each_byte(separator), each_byte(separator == ' ' ? '\t' : separator)} {
  std::sort(skipped_.begin(), skipped_.end());
  is_blank_[' '] = is_blank_[0] = true;
  is_blank_['\t'] = separator != '\t';
}

inline const char* Records::after_line_end(const char* place) {
  ++line_;
  return place + (place[0] == '\r' && place[1] == '\n' ? 2 : 1);
}

inline const char* Records::after_blanks(const char* place) const {
  while (is_blank_[static_cast<uint8_t>(*place)]) ++place;
  return place;
}

inline const char* Records::field_end(const char* place) const {
  for (;; place += 8) {
    const uint64_t bytes = eight_bytes(place);
    const uint64_t found = first_zero(bytes ^ separators_[0]) | first_zero(bytes ^ separators_[1]) |
                           first_zero(bytes ^ each_byte('\n')) | first_zero(bytes ^ each_byte('\r'));
    if (found != 0) return place + std::countr_zero(found) / 8;
  }
}

inline std::string_view Records::trimmed(const char* first, const char* last) const {
  while (last > first && is_blank_[static_cast<uint8_t>(last[-1])]) --last;
  return {first, last};
}

const char* Records::add_quoted(const char* open, Record& record) {
  const int64_t first_line = line_;
  bool has_doubled = false;
  const char* close = open + 1;
  while (close != end_ && (close[0] != '"' || close[1] == '"')) {
    has_doubled = has_doubled || *close == '"';
    close = ends_line(*close) ? after_line_end(close) : close + (*close == '"' ? 2 : 1);
  }
  const char* after = close == end_ ? nullptr : field_end(close + 1);
  const bool ends_cleanly = after != nullptr && trimmed(close + 1, after).empty();
  if (!ends_cleanly && line_ != first_line) {
    record.line = first_line;
    record.text = {open, close};
    return nullptr;
  }
  // Text such as `"Big" Joe` stays as it is.
  std::string_view cell = ends_cleanly ? trimmed(after_blanks(open + 1), close) : trimmed(open, after);
  if (ends_cleanly && has_doubled) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    plain.append(kPadding, 0);
    cell = {plain.data(), plain.size() - kPadding};
  }
  record.cells.push_back(cell);
  return after;
}

bool Records::next(Record& record, const char* stop) {
  if (stop == nullptr) stop = end_;
  for (; place_ < stop && std::binary_search(skipped_.begin(), skipped_.end(), line_); ++line_)
    place_ = text_.next_line(place_);
  if (place_ >= stop) return false;
  record.cells.clear();
  record.line = line_;
  for (const char* place = after_blanks(place_);;) {
    if (*place == '"' && quotes_) {
      place = add_quoted(place, record);
    } else {
      const char* first = std::exchange(place, field_end(place));
      record.cells.emplace_back(first, trimmed(first, place).size());
    }
    if (place == nullptr || record.cells.size() > kMostFields) {
      record.fault = place == nullptr ? Record::Fault::OpenQuote : Record::Fault::TooWide;
      place_ = end_;
      return true;
    }
    if (separator_ == ' ') place = after_blanks(place);
    if (ends_line(*place)) {
      record.text = {place_, place};
      place_ = after_line_end(place);
      return true;
    }
    if (separator_ != ' ') place = after_blanks(place + 1);
  }
}

}  // namespace trainer::csv
