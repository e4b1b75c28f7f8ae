#include "data/csv/piece.h"

#include <algorithm>

#include "core/fail.h"
#include "data/csv/text.h"

namespace trainer::csv {

Piece::Piece(const Text& text, const Rules& rules, const std::vector<size_t>& fields, std::vector<Cells> columns,
             Place start)
    : text_(text),
      rules_(rules),
      fields_(fields),
      columns_(std::move(columns)),
      start_(start),
      records_(text, start, rules.layout.separator, rules.options) {}

void Piece::read(const char* stop, int64_t lines) try {
  const Layout& layout = rules_.layout;
  const int64_t bytes = std::max<int64_t>(stop - start_.byte, 0);
  const size_t width = columns_.size();
  rows_.values =
      make_buffer<double>(std::min<size_t>(lines, bytes / std::min(layout.fields, layout.header_fields) + 1) * width);
  for (Record record; records_.next(record, stop);) {
    if (record.fault != Record::Fault::None) record.check(rules_.options);
    // With one column, a blank line is how a missing value is saved.
    if (layout.fields > 1 && record.width() == 0) continue;
    if (record.cells.size() != layout.fields) {
      if (!check_misfit(record)) {
        rows_.dropped_lines.push_back(record.line);
        continue;
      }
      record.cells.resize(layout.fields, {record.text.data(), 0});
    }
    double* values = rows_.values.get() + rows_.count * width;
    const std::string_view* cells = record.cells.data();
    for (size_t i = 0; i < width; ++i) values[i] = columns_[i].add(cells[fields_[i]], record.line, rules_);
    rows_.add(record.line);
    last_.text = record.text;
    last_.line = record.line;
  }
} catch (const Error&) {
  error_ = std::current_exception();
}

void Piece::check() const {
  if (error_) std::rethrow_exception(error_);
}

bool Piece::check_misfit(const Record& record) const {
  const Layout& layout = rules_.layout;
  const CsvOptions& options = rules_.options;
  const size_t fields = record.cells.size();
  if (fields == layout.header_fields && record.width() <= layout.fields) return true;
  const bool is_last = record.text.data() + record.text.size() + 1 == text_.end();
  const bool is_short = fields < layout.fields;
  if (is_short && options.missing == Missing::Drop && (text_.was_ended || !is_last)) return false;
  const std::string line = std::to_string(record.line);
  const std::string skip = spelled(options, "skip_lines", line);
  std::string advice = fmt::format(
      "A field that holds the separator needs quotes. To leave out the line give {}, or if it is the header {}", skip,
      spelled(options, "header_line", line));
  if (is_short)
    advice =
        fmt::format("To leave it out give {}, or for all short rows {}", skip, spelled(options, "missing", "drop"));
  if (is_short && is_last) {
    advice = "The file may be cut off. To leave out its last line, give " +
             spelled(options, "footer_lines", std::to_string(options.footer_lines.value_or(0) + 1));
  }
  fail<FileError>("line {}, {}, has {} field{}, but the table has {}. {}.", record.line, shown(record.text), fields,
                  fields == 1 ? "" : "s", layout.fields, advice);
}

Rows Piece::finish(const std::vector<const double*>& word_values) {
  const size_t width = columns_.size();
  std::vector<size_t> with_words;
  for (size_t i = 0; i < width; ++i) {
    if (word_values[i] != nullptr && !columns_[i].words.empty()) with_words.push_back(i);
  }
  if (with_words.empty()) return std::move(rows_);
  Rows kept{.values = std::move(rows_.values), .dropped_lines = std::move(rows_.dropped_lines)};
  rows_.for_each_line([&](int64_t row, int64_t line) {
    double* values = kept.values.get() + row * width;
    bool is_dropped = false;
    for (const size_t i : with_words) {
      if (std::isnan(values[i])) values[i] = word_values[i][Cells::word_of(values[i])];
      is_dropped = is_dropped || std::isnan(values[i]);
    }
    if (is_dropped) return kept.dropped_lines.push_back(line);
    if (kept.count != row) std::copy_n(values, width, kept.values.get() + kept.count * width);
    kept.add(line);
  });
  return kept;
}

}  // namespace trainer::csv
