#include <trainer/ops/layout.h>

#include <algorithm>

#include "output.h"
#include "sources.h"

using namespace trainer;

namespace {

/// An input's or output's axes after the batch and any time axis.
Shape row_shape(const Symbol& symbol, bool has_time) {
  return symbol.shape().slice(std::min(has_time ? 2 : 1, symbol.shape().rank()));
}

bool is_known(const Shape& shape) { return std::find(shape.begin(), shape.end(), kAny) == shape.end(); }

/// Deals the columns out in their order, as many to each as its shape holds. Empty if they do not come out even.
std::vector<ColumnNames> dealt(const ColumnNames& columns, const Symbols& symbols, bool has_time) {
  if (symbols.size() == 1 && !is_known(row_shape(symbols[0], has_time))) return {columns};
  std::vector<ColumnNames> shares;
  auto next = columns.begin();
  for (const Symbol& symbol : symbols) {
    const Shape shape = row_shape(symbol, has_time);
    if (!is_known(shape) || shape.elements() > columns.end() - next) return {};
    shares.emplace_back(std::vector<std::string>(next, next + shape.elements()));
    next += shape.elements();
  }
  return next == columns.end() ? shares : std::vector<ColumnNames>();
}

/// Those of --x, or else those that the model was trained on.
ColumnNames input_columns(const Request& request) {
  return request.arguments.x.empty() && request.vocabulary ? request.vocabulary->inputs : request.arguments.x;
}

void check_order(const CsvTable& table, const ColumnNames& columns, const Request& request) {
  if (!request.vocabulary || request.vocabulary->inputs.empty()) return;
  const std::string trained_on = joined(request.vocabulary->inputs);
  ColumnNames known;
  try {
    known = table.names(request.vocabulary->inputs);
  } catch (const Error&) {
    // Not all of them are among the columns that were read.
  }
  if (known == columns) return;
  if (std::is_permutation(known.begin(), known.end(), columns.begin(), columns.end())) {
    throw WrongUsage("--x names the model's columns in another order. It was trained on " + trained_on +
                     ". Give that order, or leave out --x.");
  }
  note("warning: --x names other columns than the model was trained on: " + trained_on);
}

Tensors read_inputs(const CsvTable& table, const ColumnNames& columns, const Request& request) {
  const std::optional<int64_t> window = request.arguments.window;
  const Symbols& symbols = request.model.input_symbols();
  const std::vector<ColumnNames> shares = dealt(columns, symbols, window.has_value());
  const auto fits_window = [&](const Symbol& input) {
    const Shape& shape = input.shape();
    if (!window) return shape.rank() < 3 || shape[1] != kAny;
    return shape.rank() >= 2 && (shape[1] == kAny || shape[1] == *window);
  };
  if (shares.empty() || !std::all_of(symbols.begin(), symbols.end(), fits_window)) {
    const Shape& first = symbols[0].shape();
    const bool wants_window = first.rank() >= 2 && !dealt(columns, symbols, true).empty();
    throw WrongUsage("--x names " + std::to_string(columns.size()) + " columns" +
                     (window ? " over windows of " + std::to_string(*window) + " rows" : "") +
                     ", but the model takes " + list_of(symbols) +
                     (wants_window ? ". For sequences of rows, give --window " +
                                         (first[1] == kAny ? "T" : std::to_string(first[1])) + "."
                                   : ""));
  }
  Tensors inputs;
  for (size_t i = 0; i < symbols.size(); ++i) {
    // Large ids would be rounded in float32.
    const Tensor matrix = table.matrix(shares[i], is_floating(symbols[i].dtype()) ? DType::Float32 : DType::Float64);
    const Shape shape = row_shape(symbols[i], window.has_value());
    inputs.push_back(is_known(shape) ? reshape(matrix, Shape{table.rows()}.append(shape)) : matrix);
  }
  return inputs;
}

/// The columns for each output.
std::vector<ColumnNames> label_columns(const CsvTable& table, const Request& request) {
  const Symbols& symbols = request.model.output_symbols();
  const ColumnNames columns = table.names(request.arguments.y);
  if (symbols.size() == 1) return {columns};
  std::vector<ColumnNames> shares;
  for (const std::string& name : columns) shares.push_back({name});
  if (shares.size() != symbols.size()) shares = dealt(columns, symbols, false);
  if (shares.empty())
    throw WrongUsage("--y names " + std::to_string(columns.size()) + " columns, but the model's outputs are " +
                     list_of(symbols));
  return shares;
}

CsvTable load_table(const Request& request) {
  const Arguments& arguments = request.arguments;
  CsvOptions options = arguments.csv;
  options.columns = input_columns(request);
  const bool lacks_x = options.columns.empty();
  if (lacks_x || (arguments.is_labelled() && arguments.y.empty())) {
    options.columns.clear();
    options.missing = Missing::Fill;
    throw WrongUsage((lacks_x ? "--x" : "--y") + (" is required. " + request.paths[0]) +
                     " has: " + joined(load_csv(request.paths[0], options).names()));
  }
  options.columns.insert(options.columns.end(), arguments.y.begin(), arguments.y.end());
  options.vocabulary = request.vocabulary;
  if (!options.vocabulary && !arguments.ids_from.empty())
    options.vocabulary = load_csv(arguments.ids_from, options).vocabulary();
  return load_csv(request.paths[0], options);
}

void note_new_ids(const Vocabulary& vocabulary, const Request& request) {
  if (request.vocabulary) return;
  for (const auto& [name, categories] : vocabulary.categories) {
    if (request.arguments.command != "fit" && request.arguments.ids_from.empty()) {
      throw WrongUsage("the column " + name +
                       " holds text, but the model does not say which id each category has. If "
                       "they were numbered in sorted order, give --ids-from with the training file.");
    }
    std::string text = "The ids of " + name + ":";
    for (size_t id = 0; id < std::min<size_t>(categories.size(), 10); ++id)
      text += (id == 0 ? " " : ", ") + std::to_string(id) + " " + categories[id];
    note(text + (categories.size() > 10 ? " and so on to " + std::to_string(categories.size() - 1) : ""));
  }
}

}  // namespace

Data read_table(const Request& request) {
  const DeviceScope on_host(Device::cpu());
  const CsvTable table = load_table(request);
  const std::string& path = request.paths[0];
  const ColumnNames inputs = table.names(input_columns(request));
  check_order(table, inputs, request);
  Data data{.tensors = {read_inputs(table, inputs, request), {}}, .vocabulary = table.vocabulary()};
  data.vocabulary->inputs = inputs;
  if (request.arguments.is_labelled()) {
    data.vocabulary->outputs.clear();
    for (const ColumnNames& columns : label_columns(table, request)) {
      const Tensor labels = table.matrix(columns);
      data.tensors.labels.push_back(columns.size() == 1 ? squeeze(labels, 1) : labels);
      data.vocabulary->outputs.push_back(columns.size() == 1 ? columns[0] : "");
    }
  }

  const std::optional<int64_t> window = request.arguments.window;
  if (window) data.dataset = table.windows(*window, data.tensors.inputs, data.tensors.labels);
  const std::vector<int64_t> line_of = table.lines();
  if (request.arguments.command == "predict") {
    std::vector<int64_t> lines = table.run_starts(window ? *window + (request.arguments.is_labelled() ? 1 : 0) : 1);
    for (int64_t& row : lines) row = line_of[row + window.value_or(1) - 1];
    data.origins = {window ? "after_line" : "line", Tensor({std::ssize(lines)}, lines)};
  }
  data.origin_of = [line_of, path, window](int64_t row) {
    return (window ? "the window from line " : "line ") + std::to_string(line_of.at(row)) + " of " + path;
  };
  note("Read " + std::to_string(table.rows()) + " rows of " + path +
       (table.dropped_rows() > 0 ? " and dropped " + std::to_string(table.dropped_rows()) : "") +
       (data.dataset ? ", for " + std::to_string(data.dataset->size().value_or(0)) + " windows" : ""));
  note_new_ids(table.vocabulary(), request);
  return data;
}
