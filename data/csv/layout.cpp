// The separator is the one that gives the most lines one count of fields. The later half of those lines shows which
// columns are used and which hold numbers. The header is the fullest line above the first that looks like them.

#include "data/csv/layout.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <unordered_set>

#include "core/fail.h"
#include "data/csv/number.h"
#include "data/csv/records.h"
#include "data/csv/text.h"

namespace trainer::csv {
namespace {

constexpr size_t kMostSampled = 200;
constexpr size_t kLeastSampled = 16;
constexpr size_t kEnoughSampledBytes = size_t{64} << 10;

bool is_number(std::string_view cell) { return read_number(cell).has_value(); }

size_t numbers_in(const Record& record) { return std::count_if(record.cells.begin(), record.cells.end(), is_number); }

std::vector<double> values_in(const Record& record) {
  std::vector<double> values;
  for (const std::string_view cell : record.cells) {
    if (const std::optional<Number> number = read_number(cell)) values.push_back(number->value);
  }
  return values;
}

/// Whether each of its numbers is one more than the last.
bool counts_up(const Record* record) {
  const std::vector<double> values = values_in(*record);
  return values.size() >= 2 && std::adjacent_find(values.begin(), values.end(),
                                                  [](double a, double b) { return b != a + 1; }) == values.end();
}

/// Whether its numbers may be years in their order, such as 1990, 2000, 2005.
bool lists_years(const Record* record) {
  const std::vector<double> values = values_in(*record);
  const auto is_year = [](double value) { return value >= 1800 && value <= 2200 && value == std::floor(value); };
  return values.size() >= 2 && std::all_of(values.begin(), values.end(), is_year) &&
         std::adjacent_find(values.begin(), values.end(), std::greater_equal<>()) == values.end();
}

/// The first records that are not blank, as one separator splits them.
struct Sample {
  Sample(const Text& text, char mark, const CsvOptions& options)
      : separator(mark), reader(text, text.find_line(options.header_line.value_or(0)), mark, options) {
    for (size_t bytes = 0;
         records.size() < kMostSampled && (records.size() < kLeastSampled || bytes < kEnoughSampledBytes);) {
      if (!reader.next(last) || last.fault != Record::Fault::None) break;
      if (last.width() == 0) continue;
      bytes += last.text.size();
      records.push_back(last);
    }
    std::map<size_t, size_t> counts;
    for (const Record& record : records) {
      const bool is_title = counts.empty() && record.cells.size() == 1 && !is_number(record.cells[0]);
      if (!is_title) ++counts[record.cells.size()];
    }
    for (const auto& [size, count] : counts) {
      if (count >= agreeing) std::tie(fields, agreeing) = std::pair(size, count);
    }
  }

  char separator;
  Records reader;
  Record last;
  std::vector<Record> records;
  size_t fields = 1;
  size_t agreeing = 0;
};

std::unique_ptr<Sample> best_sample(const Text& text, const CsvOptions& options) {
  if (options.separator) return std::make_unique<Sample>(text, *options.separator, options);
  auto best = std::make_unique<Sample>(text, kNoSeparator, options);
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    auto sample = std::make_unique<Sample>(text, separator, options);
    if (sample->fields == 1) continue;
    bool wins = best->fields == 1 || sample->agreeing > best->agreeing;
    // Spaces also part words, and numbers between them may have decimal commas.
    if (separator == ' ') {
      const size_t numbers = numbers_in(sample->records.back());
      wins = numbers >= 2 &&
             (wins || (best->separator == ',' && numbers == sample->fields && sample->agreeing == best->agreeing));
    }
    // Commas that are known to be decimal marks part fields only if some are in quotes.
    if (separator == ',' && options.decimal == ',') {
      wins = wins && std::any_of(sample->records.begin(), sample->records.end(), [](const Record& record) {
               return record.cells.size() > 2 || record.text.find('"') != std::string_view::npos;
             });
    }
    if (wins) best = std::move(sample);
  }
  return best;
}

class Survey {
 public:
  Survey(const Sample& sample, const CsvOptions& options)
      : records_(sample.records),
        separator_(sample.separator),
        fields_(sample.fields),
        options_(options),
        used_(fields_),
        numeric_(fields_) {
    for (const Record& record : records_) {
      if (record.cells.size() == fields_) rows_.push_back(&record);
    }
    rows_.erase(rows_.begin(), rows_.begin() + std::ssize(rows_) / 2);
    for (size_t column = 0; column < fields_; ++column) {
      int numbers = 0;
      int words = 0;
      for (const Record* row : rows_) {
        const std::string_view cell = row->cells[column];
        if (!cell.empty()) used_[column] = true;
        if (!is_missing(cell)) ++(is_number(cell) ? numbers : words);
      }
      numeric_[column] = numbers > 0 && numbers >= words;
    }
    used_count_ = std::count(used_.begin(), used_.end(), true);
    numeric_count_ = std::count(numeric_.begin(), numeric_.end(), true);
  }

  Layout layout() const {
    const Record* header = nullptr;
    const Record* first_row = records_.data();
    if (options_.header_line != 0) {
      if (!options_.header_line) first_row = find_first_row();
      header = options_.header_line ? records_.data() : find_header(first_row);
      if (header == nullptr) first_row = find_sparse_row(first_row);
    }
    Layout layout{.separator = separator_, .names = Names(), .fields = fields_, .header_fields = fields_};
    std::vector<std::string> names;
    std::string hint;
    if (header != nullptr) {
      layout.header_line = header->line;
      layout.first_line = header->line + 1 + std::count(header->text.begin(), header->text.end(), '\n');
      names = names_in(*header);
      layout.header_fields = names.size();
      while (!names.empty() && names.back().empty()) names.pop_back();
      if (names.size() > fields_) layout.fields = layout.header_fields;
      hint = fmt::format("Line {} was taken as the header. For another line or separator give {} or {}.", header->line,
                         spelled(options_, "header_line", "N"), spelled(options_, "separator", ";"));
    } else {
      layout.first_line = first_row->line;
      hint = fmt::format("No header was found above the data on line {}. If there is one, give its line, as in {}.",
                         first_row->line, spelled(options_, "header_line", std::to_string(records_[0].line)));
    }
    names.resize(layout.fields);
    layout.names = Names(std::move(names), std::move(hint));
    for (const Record& record : records_) {
      if (record.line < layout.first_line) continue;
      for (const std::string_view cell : record.cells) {
        const Mark mark = read_number(cell).value_or(Number{}).mark;
        layout.has_decimal_point = layout.has_decimal_point || mark == Mark::Point;
        layout.has_decimal_comma = layout.has_decimal_comma || mark == Mark::Comma;
      }
    }
    return layout;
  }

 private:
  /// How many columns it would name. A first column needs no name if the next has one, as pandas writes.
  size_t fullness(const Record& record) const {
    std::unordered_set<std::string_view> names(record.cells.begin(), record.cells.end());
    names.erase("");
    return names.size() + (record.cells.size() > 1 && record.cells[0].empty() && !record.cells[1].empty() ? 1 : 0);
  }

  bool fills_most(const Record& record) const {
    const auto filled =
        std::count_if(record.cells.begin(), record.cells.end(), [](auto cell) { return !cell.empty(); });
    return 2 * static_cast<size_t>(filled + (record.cells[0].empty() && record.width() == 2 ? 1 : 0)) > used_count_;
  }

  bool is_missing(std::string_view cell) const {
    const auto& markers = options_.missing_markers;
    return is_missing_word(cell) ||
           (!is_number(cell) && std::find(markers.begin(), markers.end(), cell) != markers.end());
  }

  /// What a record has in the columns of numbers, and how many words in any column.
  struct Fit {
    size_t values = 0;  ///< Numbers, and the words for a missing one.
    size_t empty = 0;
    size_t misfits = 0;
    size_t words = 0;
  };

  Fit fit_of(const Record& record) const {
    Fit fit;
    for (size_t column = 0; column < record.cells.size(); ++column) {
      const std::string_view cell = record.cells[column];
      const bool is_word = !is_number(cell) && !is_missing(cell);
      fit.words += is_word ? 1 : 0;
      if (column < fields_ && numeric_[column]) ++(is_word ? fit.misfits : cell.empty() ? fit.empty : fit.values);
    }
    return fit;
  }

  /// The first record that looks like data, or the end.
  const Record* find_first_row() const {
    return std::to_address(std::find_if(records_.begin(), records_.end(), [&](const Record& record) {
      const Fit fit = fit_of(record);
      const size_t fitting = fit.values + (fit.misfits == 0 ? fit.empty : 0);
      return fit.values > 0 && (fit.words == 0 || (2 * fitting >= numeric_count_ && fills_most(record) &&
                                                   record.cells.size() >= fields_));
    }));
  }

  /// Where no header follows it, a line such as `a,1.5,,` is a row and no title. Returns `first_row` if there is none.
  const Record* find_sparse_row(const Record* first_row) const {
    for (const Record* record = records_.data(); record != first_row; ++record) {
      const Fit fit = fit_of(*record);
      if (fit.values == 0 || record->cells.size() != fields_) continue;
      if (fit.misfits > 0) fail_ambiguous(*record);
      return record;
    }
    return first_row;
  }

  const Record* find_header(const Record* first_row) const {
    const Record* end = records_.data() + records_.size();
    const Record* header = nullptr;
    for (const Record* record = records_.data(); record != first_row; ++record) {
      const bool is_last = record + 1 == first_row && record->cells.size() + 1 >= fields_ && fields_ <= 2;
      if (!fills_most(*record) && !(is_last && header == nullptr)) continue;
      if (first_row == end) return record;
      // Of two equally full lines the later is a row of units, unless a blank line or the lack of columns shows a
      // title.
      const bool follows_title =
          header != nullptr && (fields_ == 1 || (record->line > header->line + 1 && record == header + 1));
      if (header == nullptr || fullness(*record) + (follows_title ? 1 : 0) > fullness(*header)) header = record;
    }
    if (first_row == end) return records_.data();
    return header == nullptr && is_header_of_numbers(*first_row) ? first_row : header;
  }

  /// For a first line such as `id,2010,2011`. Throws if it may as well be data.
  bool is_header_of_numbers(const Record& record) const {
    const std::vector<double> numbers = values_in(record);
    const Fit fit = fit_of(record);
    const bool counts = counts_up(&record);
    if (counts && (fit.misfits > 0 || (numbers[0] == 0 && record.cells[0].empty()))) return true;
    const bool counts_columns = counts && numbers[0] == 0 && numbers.size() >= 3;
    const bool stands_out = (counts && numbers.size() < record.width() && !all_rows(counts_up)) ||
                            (lists_years(&record) && !all_rows(lists_years));
    if (fit.misfits > 0 || counts_columns || stands_out) fail_ambiguous(record);
    return false;
  }

  [[noreturn]] void fail_ambiguous(const Record& record) const {
    fail<FileError>("line {}, {}, may be a header or data. Give {} for a header, or {} for none.", record.line,
                    shown(record.text), spelled(options_, "header_line", std::to_string(record.line)),
                    spelled(options_, "header_line", "0"));
  }

  std::vector<std::string> names_in(const Record& header) const {
    std::vector<std::string> names;
    for (const std::string_view cell : header.cells) names.push_back(composed(cell).value_or(std::string(cell)));
    // As numpy.savetxt writes it.
    if (separator_ == ' ' && names[0] == "#" && names.size() > fields_) names.erase(names.begin());
    if (names[0].starts_with("# ") && !names[0].starts_with("# of ")) names[0].erase(0, 2);
    if (options_.row_names ? *options_.row_names : has_row_names(header, names.size())) names.insert(names.begin(), "");
    return names;
  }

  template <class Test>
  bool all_rows(const Test& test) const {
    return std::all_of(rows_.begin(), rows_.end(), test);
  }

  /// R's quotes: around the row's number, and around no other number.
  static bool is_quoted_as_by_r(const Record* row) {
    const size_t quoted = std::count(row->text.begin(), row->text.end(), '"') / 2;
    const size_t numbers = numbers_in(*row);
    return row->text.starts_with('"') && is_number(row->cells[0]) && numbers > 1 &&
           quoted + numbers <= row->width() + 1;
  }

  /// Whether the first field counts the rows, although the first name is not that of a count.
  bool has_unnamed_count(const Record& header) const {
    static constexpr auto kCounts = std::to_array<std::string_view>(
        {"", "#", "no", "no.", "nr", "n", "i", "t", "index", "row", "step", "epoch", "sample", "frame", "time"});
    const std::string name = folded(header.cells[0]);
    if (name.ends_with("id") || std::find(kCounts.begin(), kCounts.end(), name) != kCounts.end()) return false;
    return rows_.size() > 1 &&
           all_rows([&](const Record* row) { return row->cells[0] == std::to_string(row - &header); });
  }

  bool has_row_names(const Record& header, size_t names) const {
    if (names >= fields_) return false;
    const bool lacks_one = names + 1 == fields_;
    const size_t named = names - (header.cells.size() - header.width());
    const bool has_unnamed_values = std::find(used_.begin() + named, used_.end(), true) != used_.end();
    // Otherwise the rows end in separators, or R's last column is empty.
    if (!has_unnamed_values && lacks_one && all_rows(is_quoted_as_by_r)) return true;
    if (!has_unnamed_values && !(lacks_one && has_unnamed_count(header))) return false;
    std::unordered_set<std::string_view> seen;
    const bool are_names = all_rows([&](const Record* row) {
      return read_number(row->cells[0]).value_or(Number{}).mark == Mark::None && seen.insert(row->cells[0]).second;
    });
    const bool may_be_decimal =
        separator_ == ',' && fields_ == 2 && all_rows([](const Record* row) { return is_number(row->text); });
    if (has_unnamed_values && lacks_one && are_names && !may_be_decimal) return true;
    fail<FileError>(
        "the header on line {} has {} names, but line {}, {}, has {} fields. If the first is the row's name "
        "give {}, or if the last have no names {}.{}",
        header.line, named, rows_[0]->line, shown(rows_[0]->text), fields_, spelled(options_, "row_names", "true"),
        spelled(options_, "row_names", "false"),
        may_be_decimal ? fmt::format(" For decimal commas give {}.", spelled(options_, "decimal", ",")) : "");
  }

  const std::vector<Record>& records_;
  char separator_;
  size_t fields_;
  const CsvOptions& options_;
  /// The later half of the records with the usual count of fields.
  std::vector<const Record*> rows_;
  std::vector<bool> used_;
  std::vector<bool> numeric_;
  size_t used_count_;
  size_t numeric_count_;
};

}  // namespace

Layout find_layout(const Text& text, const CsvOptions& options) {
  const std::unique_ptr<Sample> sample = best_sample(text, options);
  sample->last.check(options);
  if (const int64_t line = options.header_line.value_or(0);
      line > 0 && (sample->records.empty() || sample->records[0].line != line))
    fail<FileError>("line {} is blank or past the end, and so not the header", line);
  if (sample->records.empty()) fail<FileError>("it is empty. Export or copy it again.");
  return Survey(*sample, options).layout();
}

}  // namespace trainer::csv
