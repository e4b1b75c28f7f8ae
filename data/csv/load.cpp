// One pass puts the wanted cells in a row-major matrix. Each column then settles what its words mean, and a second pass
// puts that in and closes up the dropped rows.

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/parallel.h"
#include "data/csv/column.h"
#include "data/csv/records.h"
#include "data/csv/table.h"
#include "data/csv/text.h"

namespace trainer {
namespace csv {
namespace {

void check_options(const CsvOptions& options) {
  const auto check = [&](const char* name, std::optional<char> mark, std::string_view allowed) {
    if (mark && allowed.find(*mark) == std::string_view::npos)
      fail<UsageError>("{} is not one of {}", spelled(options, name, std::string(1, *mark)), shown(allowed));
  };
  check("separator", options.separator, ",;\t |:^~!#$%&*/=@\\\x01\x1F");
  check("decimal", options.decimal, ".,");
  check("thousands", options.thousands, ".,' _");
  if (options.decimal && options.decimal == options.thousands)
    fail<UsageError>("the decimal mark and the mark between thousands must differ");
  if (options.header_line.value_or(0) < 0 || options.footer_lines.value_or(0) < 0 ||
      std::any_of(options.skip_lines.begin(), options.skip_lines.end(), [](int64_t line) { return line < 1; })) {
    fail<UsageError>("lines count from 1, and a count of lines cannot be negative");
  }
  if (std::isnan(options.fill_value)) fail<UsageError>("the value to fill in cannot be NaN");
}

/// Cuts off the footer, and ends the last line. Returns whether the file had ended it.
bool trim_end(std::string& text, int64_t footer_lines) {
  const auto last_line = [&] { return text.find_last_of("\r\n", text.find_last_not_of(" \t\r\n,;")) + 1; };
  for (; footer_lines > 0 && !text.empty(); --footer_lines)
    text.resize(text.find_first_not_of(" \t\r\n,;") == std::string::npos ? 0 : last_line());
  const bool was_ended = text.ends_with('\n') || text.ends_with('\r');
  if (!text.ends_with('\n')) text += '\n';
  return was_ended;
}

class Loader {
 public:
  Loader(const std::string& path, const CsvOptions& options, CsvTable::State& table)
      : options_(options),
        table_(table),
        text_(read_text(path, options)),
        was_ended_(trim_end(text_, options.footer_lines.value_or(0))),
        layout_(find_layout(text_, options)),
        rules_(options, layout_),
        records_(text_, layout_.separator, layout_.first_line, options) {}

  void load() {
    table_.names = std::move(layout_.names);
    choose_columns();
    read_rows();
    settle_columns();
    put_in_words();
  }

 private:
  void choose_columns() {
    const Names& names = table_.names;
    std::vector<bool> wanted(names.size());
    std::vector<bool> is_text(names.size());
    std::vector<const std::vector<std::string>*> known(names.size());
    for (const size_t field : names.select(options_.columns)) wanted[field] = true;
    for (const size_t field : names.select(options_.text_columns)) is_text[field] = true;
    if (options_.vocabulary) {
      table_.vocabulary = *options_.vocabulary;
      for (const auto& [name, categories] : options_.vocabulary->categories) {
        const std::optional<size_t> field = names.find(name);
        if (!field || (known[*field] != nullptr && names[*field] != name)) continue;
        known[*field] = &categories;
        vocabulary_keys_[*field] = name;
      }
    }
    for (size_t field = 0; field < names.size(); ++field) {
      if (names.is_named(field) || layout_.header_line == 0) least_fields_ = field + 1;
      if (options_.columns.empty() ? layout_.header_line != 0 && !names.is_named(field) : !wanted[field]) continue;
      table_.columns.push_back({field});
      columns_.emplace_back(rules_, names[field], is_text[field], known[field]);
    }
  }

  void read_rows() {
    const size_t most_rows = std::min<size_t>(std::count(text_.begin(), text_.end(), '\n'),
                                              text_.size() / std::max<size_t>(least_fields_, 1));
    table_.values.reserve(most_rows * columns_.size());
    table_.lines.reserve(most_rows);
    Record record;
    Record last;
    std::vector<double> row(columns_.size());
    bool follows_gap = false;
    const auto add = [&](const Record& each) {
      for (size_t i = 0; i < row.size(); ++i) {
        const size_t field = table_.columns[i].field;
        row[i] = columns_[i].add(field < each.cells.size() ? each.cells[field] : "", each.line);
      }
      table_.values.insert(table_.values.end(), row.begin(), row.end());
      table_.lines.push_back(each.line);
      table_.follows_gap.push_back(std::exchange(follows_gap, false));
    };
    int64_t first_blank = 0;
    while (records_.next(record)) {
      record.check(options_);
      follows_gap = follows_gap || record.follows_skipped_line;
      if (record.width() == 0) {
        if (first_blank == 0) first_blank = record.line;
        continue;
      }
      // With one column, a blank line between rows is how a missing value is saved.
      if (first_blank != 0 && layout_.fields == 1 && !table_.lines.empty()) {
        for (Record blank{.cells = {}, .text = {}, .line = first_blank}; blank.line < record.line; ++blank.line)
          add(blank);
      }
      first_blank = 0;
      if (!fits(record)) {
        follows_gap = true;
        ++table_.dropped_rows;
        continue;
      }
      add(record);
      std::swap(record, last);
    }
    if (table_.lines.empty() && table_.dropped_rows == 0)
      fail<FileError>("it has a header on line {}, but no rows below it", layout_.header_line);
    if (table_.lines.size() > 1 && !options_.footer_lines) check_not_total(last);
  }

  /// False for a row to drop.
  bool fits(const Record& record) const {
    const size_t fields = record.cells.size();
    if (fields == layout_.fields || (fields == layout_.header_fields && record.width() <= least_fields_)) return true;
    const char* end = record.text.data() + record.text.size();
    const bool is_last = text_.find_first_not_of(" \t\r\n,;", end - text_.data()) == std::string::npos;
    const bool is_short = fields < layout_.fields;
    if (is_short && options_.missing == Missing::Drop && (was_ended_ || !is_last)) return false;
    const std::string skip = spelled(options_, "skip_lines", std::to_string(record.line));
    const std::string advice = is_short && is_last ? "The file may be cut off. To leave out its last line, give " +
                                                         spelled(options_, "footer_lines",
                                                                 std::to_string(options_.footer_lines.value_or(0) + 1))
                               : is_short ? fmt::format("To leave it out give {}, or for all short rows {}", skip,
                                                        spelled(options_, "missing", "drop"))
                                          : fmt::format(
                                                "A field that holds the separator needs quotes. To leave out the line "
                                                "give {}, or if it is the header {}",
                                                skip, spelled(options_, "header_line", std::to_string(record.line)));
    fail<FileError>("line {}, {}, has {} field{}, but the table has {}. {}.", record.line, shown(record.text), fields,
                    fields == 1 ? "" : "s", layout_.fields, advice);
  }

  void check_not_total(const Record& last) const {
    static constexpr auto kWords = std::to_array<std::string_view>(
        {"total", "totals", "grandtotal", "sum", "average", "mean", "summe", "gesamt", "totale", "totaal", "somme"});
    const std::string_view first =
        *std::find_if(last.cells.begin(), last.cells.end(), [](auto cell) { return !cell.empty(); });
    std::string key = folded(first);
    if (key.ends_with(':')) key.pop_back();
    if (std::find(kWords.begin(), kWords.end(), key) == kWords.end()) return;
    Records earlier(text_, layout_.separator, layout_.first_line, options_);
    for (Record record; earlier.next(record) && record.line < last.line;) {
      if (std::find(record.cells.begin(), record.cells.end(), first) != record.cells.end()) return;
    }
    fail<FileError>("line {}, {}, looks like a row of totals. To leave it out give {}, or to keep it {}.", last.line,
                    shown(last.text), spelled(options_, "footer_lines", "1"), spelled(options_, "footer_lines", "0"));
  }

  void settle_columns() {
    if (table_.lines.empty()) return;
    const int workers = text_.size() > size_t{1} << 20 ? OwnThreads::workers() : 1;
    parallel_for(workers, std::ssize(columns_), [&](int64_t i, int /*worker*/) {
      try {
        columns_[i].settle();
      } catch (const FileError& error) {
        table_.columns[i].problem = error.what();
      }
    });
    for (size_t i = 0; i < columns_.size(); ++i) {
      CsvTable::State::Column& column = table_.columns[i];
      if (!column.problem.empty() && !options_.columns.empty()) throw FileError(column.problem);
      column.is_listed = table_.names.is_named(column.field) || !columns_[i].is_empty();
      column.is_text = columns_[i].is_text();
      if (!column.is_text || !column.problem.empty()) continue;
      const std::string& key = vocabulary_keys_.try_emplace(column.field, columns_[i].name()).first->second;
      table_.vocabulary.categories[key] = columns_[i].take_categories();
    }
  }

  void put_in_words() {
    const size_t width = columns_.size();
    std::vector<size_t> with_words;
    for (size_t i = 0; i < width; ++i) {
      if (table_.columns[i].problem.empty() && columns_[i].has_words()) with_words.push_back(i);
    }
    size_t kept = 0;
    bool follows_gap = false;
    for (size_t row = 0; row < table_.lines.size(); ++row) {
      double* values = table_.values.data() + row * width;
      bool is_dropped = false;
      for (const size_t i : with_words) {
        values[i] = columns_[i].value(values[i]);
        is_dropped = is_dropped || std::isnan(values[i]);
      }
      follows_gap = follows_gap || is_dropped || table_.follows_gap[row];
      if (is_dropped) continue;
      if (kept != row) std::copy_n(values, width, table_.values.data() + kept * width);
      table_.lines[kept] = table_.lines[row];
      table_.follows_gap[kept++] = std::exchange(follows_gap, false);
    }
    table_.dropped_rows += static_cast<int64_t>(table_.lines.size() - kept);
    if (kept == 0) fail<FileError>("all of its {} rows were dropped. Ask for fewer columns.", table_.dropped_rows);
    table_.values.resize(kept * width);
    table_.lines.resize(kept);
    table_.follows_gap.resize(kept);
  }

  const CsvOptions& options_;
  CsvTable::State& table_;
  std::string text_;
  bool was_ended_;
  Layout layout_;
  Rules rules_;
  Records records_;
  std::vector<Column> columns_;
  /// Up to the last column with a name.
  size_t least_fields_ = 0;
  /// By field. The given vocabulary may spell a name otherwise than the file.
  std::map<size_t, std::string> vocabulary_keys_;
};

}  // namespace
}  // namespace csv

CsvTable load_csv(const std::string& path, const CsvOptions& options) {
  const auto table = std::make_shared<CsvTable::State>();
  table->context = fmt::format("load_csv: '{}'", path);
  try {
    csv::check_options(options);
    csv::Loader(path, options, *table).load();
  } catch (Error& error) {
    error.add_context(table->context);
    throw;
  } catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: there is not enough memory for it. Ask for fewer columns.", table->context);
  }
  return CsvTable(table);
}

}  // namespace trainer
