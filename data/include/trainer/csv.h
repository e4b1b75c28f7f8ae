#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "trainer/dataset.h"
#include "trainer/vocabulary.h"

namespace trainer {

/// Names from a header, in any letter case and spacing. "column3" is the file's third, and "a..d" all from a to d.
struct ColumnNames : std::vector<std::string> {
  ColumnNames() = default;
  ColumnNames(std::initializer_list<std::string> names) : vector(names) {}
  ColumnNames(std::vector<std::string> names) : vector(std::move(names)) {}
};

/// What becomes of an empty cell, or one such as NA.
enum class Missing : uint8_t {
  Error,
  Drop,  ///< Its row is left out.
  Fill   ///< It is `fill_value`, or in a text column the category "".
};

/// What becomes of a category that the given vocabulary lacks.
enum class Unseen : uint8_t {
  Error,
  Drop,  ///< Its row is left out.
  Add    ///< It gets the next free id.
};

struct CsvOptions {
  /// The columns to read. By default, all that have a name.
  ColumnNames columns = {};

  Missing missing = Missing::Error;
  double fill_value = 0;
  /// More ways in which the file writes a missing value, such as "?" or "-200". Numbers match by value.
  std::vector<std::string> missing_markers = {};

  /// Columns whose cells are categories just as they are written, be it 7, NA or $5.
  ColumnNames text_columns = {};
  /// The ids to use: those of the training data. Otherwise a column's categories are numbered in sorted order.
  std::optional<Vocabulary> vocabulary = {};
  Unseen unseen = Unseen::Error;

  // The file shows the rest. Where it is ambiguous, the error names the option.

  /// A space stands for any run of spaces and tabs.
  std::optional<char> separator = {};
  std::optional<char> decimal = {};
  std::optional<char> thousands = {};
  /// Lines count from 1. With 0 there is no header.
  std::optional<int64_t> header_line = {};
  /// Whether each row starts with a field that has no name in the header, as R writes.
  std::optional<bool> row_names = {};
  /// The numbers of lines to leave out.
  std::vector<int64_t> skip_lines = {};
  /// How many lines at the end to leave out, not counting blank ones.
  std::optional<int64_t> footer_lines = {};
  /// Otherwise a quote is a character like any other.
  bool quotes = true;
  /// A name that `iconv -l` lists.
  std::string encoding = "UTF-8";

  /// How an error writes an option and a value for it, for a program that sets them in a way of its own.
  std::function<std::string(std::string_view option, std::string_view value)> spell_option = {};
};

/// The columns of a CSV file, all with the same rows. Copies share the values.
class CsvTable {
 public:
  int64_t rows() const;
  int64_t dropped_rows() const;
  /// The line of the file on which each row starts.
  std::vector<int64_t> lines() const;
  /// The columns that were read, or those that `wanted` stands for, as the file spells them.
  ColumnNames names(const ColumnNames& wanted = {}) const;
  /// The vocabulary that was given, with all that this file added.
  const Vocabulary& vocabulary() const;

  /// [rows], on the CPU: float64, or for text the ids as int32. Throws a FileError if the column has a bad cell.
  Tensor operator[](const std::string& name) const;
  /// [rows, columns], as float32 or float64.
  Tensor matrix(const ColumnNames& columns, DType dtype = DType::Float32) const;

  /// An element for each run of `size` rows that were neighbours in the file: [size, ...] of each input, and then each
  /// label's row after the run. The tensors have a row for each of the table's, and the elements are views of them.
  Dataset windows(int64_t size, TensorList inputs, TensorList labels = {}) const;
  /// The first row of each run of that many neighbours.
  std::vector<int64_t> run_starts(int64_t size) const;

  /// For the library's own use.
  struct State;
  explicit CsvTable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const State> state_;
};

/// Reads values separated by commas, semicolons, tabs, bars or spaces. Throws a FileError with the line, the cause and
/// the option that settles it. Unless `options.columns` names it, a bad column throws only when it is asked for.
CsvTable load_csv(const std::string& path, const CsvOptions& options = {});

/// A column to write: numbers, [rows], or text.
struct CsvColumn {
  std::string name;
  std::variant<Tensor, std::vector<std::string>> values;
};

/// Writes a header and rows with commas, whole or not at all. Numbers read back exactly. Text that a spreadsheet would
/// run as a formula gets an apostrophe before it.
void save_csv(const std::string& path, const std::vector<CsvColumn>& columns);

}  // namespace trainer
