// Threads put the wanted cells of each piece of the file in a row-major matrix. Each column then settles what its words
// mean, and a second pass puts that in and closes up the dropped rows. No result depends on the pieces.

#include <algorithm>

#include "core/fail.h"
#include "data/csv/piece.h"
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

class Loader {
 public:
  Loader(const std::string& path, const CsvOptions& options, CsvTable::State& table)
      : options_(options),
        table_(table),
        text_(path, options),
        layout_(find_layout(text_, options)),
        rules_(options, layout_),
        start_(text_.find_line(layout_.first_line)),
        workers_(workers_for(text_.end() - start_.byte)) {}

  void load() {
    table_.names = std::move(layout_.names);
    choose_columns();
    read_pieces();
    const auto last =
        std::find_if(pieces_.rbegin(), pieces_.rend(), [](const auto& piece) { return piece->last_row().line != 0; });
    if (last == pieces_.rend())
      fail<FileError>("it has no rows with {} fields below line {}", layout_.fields, layout_.first_line - 1);
    if (!options_.footer_lines) check_not_total((*last)->last_row());
    settle_columns();
    finish_pieces();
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
      if (options_.columns.empty() ? layout_.header_line != 0 && !names.is_named(field) : !wanted[field]) continue;
      table_.columns.push_back({field});
      fields_.push_back(field);
      columns_.emplace_back(rules_, names[field], is_text[field], known[field]);
    }
  }

  std::unique_ptr<Piece> read_piece(Place start, const char* stop, int64_t lines) const {
    std::vector<Cells> cells;
    cells.reserve(columns_.size());
    for (const Column& column : columns_) cells.emplace_back(column.must_be_text());
    auto piece = std::make_unique<Piece>(text_, rules_, fields_, std::move(cells), start);
    piece->read(stop, lines);
    return piece;
  }

  void read_pieces() {
    const int64_t bytes = text_.end() - start_.byte;
    const int64_t count =
        std::clamp<int64_t>(bytes / (sizeof(Cells) * (columns_.size() + 1)), 1, workers_ == 1 ? 1 : 2 * workers_);
    std::vector<Place> starts(count + 1, start_);
    for (int64_t i = 1; i <= count; ++i) starts[i].byte = text_.next_line(start_.byte + bytes * i / count);
    std::vector<int64_t> lines(count);
    run_tasks(workers_, count, [&](int64_t i) { lines[i] = count_lines(starts[i].byte, starts[i + 1].byte); });
    for (int64_t i = 0; i < count; ++i) starts[i + 1].line = starts[i].line + lines[i];
    pieces_.resize(count);
    run_tasks(workers_, count, [&](int64_t i) { pieces_[i] = read_piece(starts[i], starts[i + 1].byte, lines[i]); });
    for (int64_t i = 0; i < count; ++i) {
      // The line break before it was in quotes.
      if (i > 0 && pieces_[i - 1]->end().byte != starts[i].byte)
        pieces_[i] = read_piece(pieces_[i - 1]->end(), starts[i + 1].byte, lines[i]);
      pieces_[i]->check();
    }
  }

  void check_not_total(const Record& row) const {
    static constexpr auto kWords = std::to_array<std::string_view>(
        {"total", "totals", "grandtotal", "sum", "average", "mean", "summe", "gesamt", "totale", "totaal", "somme"});
    Records again(text_, {row.text.data(), row.line}, layout_.separator, options_);
    Record last;
    if (row.text.data() == start_.byte || !again.next(last) || last.width() == 0) return;
    const std::string_view first =
        *std::find_if(last.cells.begin(), last.cells.end(), [](auto cell) { return !cell.empty(); });
    std::string key = folded(first);
    if (key.ends_with(':')) key.pop_back();
    if (std::find(kWords.begin(), kWords.end(), key) == kWords.end()) return;
    Records earlier(text_, start_, layout_.separator, options_);
    for (Record record; earlier.next(record) && record.line < last.line;) {
      if (std::find(record.cells.begin(), record.cells.end(), first) != record.cells.end()) return;
    }
    fail<FileError>("line {}, {}, looks like a row of totals. To leave it out give {}, or to keep it {}.", last.line,
                    shown(last.text), spelled(options_, "footer_lines", "1"), spelled(options_, "footer_lines", "0"));
  }

  void settle_columns() {
    run_tasks(workers_, std::ssize(columns_), [&](int64_t i) {
      std::vector<const Cells*> cells;
      cells.reserve(pieces_.size());
      for (const auto& piece : pieces_) cells.push_back(&piece->cells(i));
      try {
        columns_[i].settle(cells);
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

  void finish_pieces() {
    std::vector word_values(pieces_.size(), std::vector<const double*>(columns_.size()));
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!table_.columns[i].problem.empty()) continue;
      const double* values = columns_[i].word_values().data();
      for (size_t piece = 0; piece < pieces_.size(); values += pieces_[piece++]->cells(i).words.size())
        word_values[piece][i] = values;
    }
    table_.parts.resize(pieces_.size());
    run_tasks(workers_, std::ssize(pieces_), [&](int64_t i) {
      table_.parts[i] = pieces_[i]->finish(word_values[i]);
      pieces_[i] = nullptr;
    });
    table_.gaps = options_.skip_lines;
    for (const Rows& part : table_.parts) {
      table_.rows += part.count;
      table_.dropped_rows += std::ssize(part.dropped_lines);
      table_.gaps.insert(table_.gaps.end(), part.dropped_lines.begin(), part.dropped_lines.end());
    }
    std::sort(table_.gaps.begin(), table_.gaps.end());
    if (table_.rows == 0)
      fail<FileError>("all of its {} rows were dropped. Ask for fewer columns.", table_.dropped_rows);
  }

  const CsvOptions& options_;
  CsvTable::State& table_;
  Text text_;
  Layout layout_;
  Rules rules_;
  Place start_;
  int workers_;
  std::vector<Column> columns_;
  std::vector<size_t> fields_;
  std::vector<std::unique_ptr<Piece>> pieces_;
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
