// Every scan stops at a line end, and the text ends in one, so only the step to the next line looks for the text's end.

#include "data/csv/records.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "data/csv/text.h"

namespace trainer::csv {
namespace {

bool ends_line(char byte) { return byte == '\n' || byte == '\r'; }

}  // namespace

void Record::check(const CsvOptions& options) const {
  if (fault == Fault::TooWide) fail<FileError>("line {} has over the limit of {} fields", line, kMostFields);
  if (fault == Fault::OpenQuote) {
    fail<FileError>(
        "line {}: the quote that opens {} is not closed. The file may be cut off. If its quotes are plain "
        "characters, give {}.",
        line, shown(text.substr(0, text.find_first_of("\r\n"))), spelled(options, "quotes", "false"));
  }
}

Records::Records(std::string_view text, char separator, int64_t first_line, const CsvOptions& options)
    : place_(text.data()),
      end_(text.data() + text.size()),
      separator_(separator),
      quotes_(options.quotes),
      first_line_(first_line),
      skipped_(options.skip_lines) {
  std::sort(skipped_.begin(), skipped_.end());
  ends_field_['\n'] = ends_field_['\r'] = ends_field_[static_cast<uint8_t>(separator)] = true;
  if (separator == ' ') ends_field_['\t'] = true;
  is_blank_[' '] = is_blank_[0] = true;
  is_blank_['\t'] = separator != '\t';
}

const char* Records::after_line_end(const char* place) {
  ++line_;
  return place + (place[0] == '\r' && place[1] == '\n' ? 2 : 1);
}

const char* Records::after_blanks(const char* place) const {
  while (is_blank_[static_cast<uint8_t>(*place)]) ++place;
  return place;
}

const char* Records::field_end(const char* place) const {
  while (!ends_field_[static_cast<uint8_t>(*place)]) ++place;
  return place;
}

std::string_view Records::trimmed(const char* first, const char* last) const {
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
    cell = plain;
  }
  record.cells.push_back(cell);
  return after;
}

bool Records::next(Record& record) {
  record.follows_skipped_line = false;
  while (place_ != end_ && (line_ < first_line_ || std::binary_search(skipped_.begin(), skipped_.end(), line_))) {
    place_ = after_line_end(std::find_if(place_, end_, ends_line));
    record.follows_skipped_line = true;
  }
  if (place_ == end_) return false;
  record.cells.clear();
  record.line = line_;
  for (const char* place = after_blanks(place_);;) {
    if (*place == '"' && quotes_) {
      place = add_quoted(place, record);
    } else {
      const char* first = std::exchange(place, field_end(place));
      record.cells.push_back(trimmed(first, place));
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
