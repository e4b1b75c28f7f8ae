#include "data/csv/table.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/csv/file.h"
#include "data/csv/text.h"
#include "data/pipeline/stage.h"

namespace trainer {
namespace {

template <class T>
Tensor gather(const CsvTable::State& table, const std::vector<size_t>& columns, const Shape& shape) {
  Tensor result = empty(shape, kDTypeOf<T>, Device::cpu());
  T* const all = reinterpret_cast<T*>(host_elements(result));
  std::atomic<bool> overflows = false;
  csv::run_tasks(csv::workers_for(shape.elements()), std::ssize(table.parts), [&](int64_t part) {
    T* out = all;
    for (int64_t earlier = 0; earlier < part; ++earlier) out += table.parts[earlier].count * columns.size();
    const double* values = table.parts[part].values.get();
    for (int64_t row = table.parts[part].count; row > 0; --row, values += table.columns.size()) {
      for (const size_t column : columns) {
        *out = static_cast<T>(values[column]);
        if (std::isinf(*out++) && std::isfinite(values[column])) overflows.store(true, std::memory_order_relaxed);
      }
    }
  });
  if (!overflows) return result;
  const size_t place = std::find_if(all, all + shape.elements(), [](T value) { return std::isinf(value); }) - all;
  fail<FileError>("{}: line {}, column {}: the number is too large for float32", table.context,
                  table.lines()[place / columns.size()],
                  csv::shown(table.names[table.columns[columns[place % columns.size()]].field]));
}

class ChosenRows : public pipeline::UnaryStage {
 public:
  ChosenRows(pipeline::StagePointer input, std::vector<int64_t> rows, int64_t overlap)
      : UnaryStage(std::move(input)), rows_(std::move(rows)) {
    traits_.size = std::ssize(rows_);
    traits_.overlap = overlap;
  }

  pipeline::TablePointer open_table(const pipeline::Pass& pass) const override {
    return pipeline::renumbered(input_->open_table(pass), [this](int64_t index) { return rows_[index]; });
  }
  pipeline::Blocks blocks() const override {
    pipeline::Blocks blocks = input_->blocks();
    blocks.renumber([&](int64_t row) { return std::lower_bound(rows_.begin(), rows_.end(), row) - rows_.begin(); });
    return blocks;
  }

 private:
  std::vector<int64_t> rows_;
};

}  // namespace

std::vector<size_t> CsvTable::State::select(const ColumnNames& wanted, bool to_use) const try {
  std::vector<size_t> places = names.select(wanted);
  for (size_t& place : places) {
    const auto column =
        std::partition_point(columns.begin(), columns.end(), [&](const Column& each) { return each.field < place; });
    if (column == columns.end() || column->field != place)
      fail<UsageError>("the column {} was not read. Name it in .columns.", csv::shown(names[place]));
    if (to_use && !column->problem.empty()) throw FileError(column->problem);
    place = column - columns.begin();
  }
  return places;
} catch (Error& error) {
  error.add_context(context);
  throw;
}

std::vector<int64_t> CsvTable::State::lines() const {
  std::vector<int64_t> all;
  all.reserve(rows);
  for (const csv::Rows& part : parts) part.for_each_line([&](int64_t /*row*/, int64_t line) { all.push_back(line); });
  return all;
}

int64_t CsvTable::rows() const { return state_->rows; }
int64_t CsvTable::dropped_rows() const { return state_->dropped_rows; }
std::vector<int64_t> CsvTable::lines() const { return state_->lines(); }
const Vocabulary& CsvTable::vocabulary() const { return state_->vocabulary; }

ColumnNames CsvTable::names(const ColumnNames& wanted) const {
  ColumnNames names;
  for (const size_t place : state_->select(wanted, false)) names.push_back(state_->names[state_->columns[place].field]);
  for (const State::Column& column : state_->columns) {
    if (wanted.empty() && column.is_listed) names.push_back(state_->names[column.field]);
  }
  return names;
}

Tensor CsvTable::operator[](const std::string& name) const {
  const std::vector<size_t> columns = state_->select({name}, true);
  if (columns.size() != 1) fail<UsageError>("{} stands for {} columns. Call matrix.", csv::shown(name), columns.size());
  return (state_->columns[columns[0]].is_text ? gather<int32_t> : gather<double>)(*state_, columns, {rows()});
}

Tensor CsvTable::matrix(const ColumnNames& columns, DType dtype) const {
  if (!is_floating(dtype)) fail<UsageError>("matrix: the type must be float32 or float64, but is {}", dtype);
  if (columns.empty()) fail<UsageError>("matrix: it needs at least one column. For all of them, give names().");
  const std::vector<size_t> places = state_->select(columns, true);
  return (dtype == DType::Float32 ? gather<float> : gather<double>)(*state_, places, {rows(), std::ssize(places)});
}

std::vector<int64_t> CsvTable::run_starts(int64_t size) const {
  if (size < 1) fail<UsageError>("run_starts: the size must be at least 1, but is {}", size);
  std::vector<int64_t> starts;
  const std::vector<int64_t> line_of = lines();
  auto gap = state_->gaps.begin();
  for (int64_t row = 0, run = 0; row < rows(); ++row) {
    for (; gap != state_->gaps.end() && *gap < line_of[row]; ++gap) run = 0;
    ++run;
    if (run >= size) starts.push_back(row + 1 - size);
  }
  return starts;
}

Dataset CsvTable::windows(int64_t size, TensorList inputs, TensorList labels) const {
  if (size < 1) fail<UsageError>("windows: the size must be at least 1, but is {}", size);
  if (inputs.empty()) fail<UsageError>("windows: it needs at least one input");
  const DeviceScope on_host(Device::cpu());
  Tensors tensors = inputs.to_vector();
  tensors.insert(tensors.end(), labels.begin(), labels.end());
  for (Tensor& tensor : tensors) {
    if (tensor.rank() == 0 || tensor.dim(0) != rows())
      fail<ShapeError>("windows: each tensor needs the table's {} rows, but one has the shape {}", rows(),
                       tensor.shape());
    tensor = tensor.detach().to(Device::cpu());
    if (!tensor.is_contiguous()) tensor = tensor.clone();
  }
  const int64_t span = std::min(size, rows() + 1) + (labels.empty() ? 0 : 1);
  std::vector<int64_t> starts = run_starts(span);
  if (starts.empty()) {
    fail<FileError>(
        "{}: nowhere among its {} rows ({} more were dropped) do {} follow each other{}. Use a shorter window.",
        state_->context, rows(), dropped_rows(), size, labels.empty() ? "" : " with one more for the label");
  }
  // Views in which every row starts a window.
  const int64_t all = starts.back() + 1;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Tensor& tensor = tensors[i];
    const Shape& strides = tensor.strides();
    tensor = i < inputs.size() ? strided_view(tensor, Shape{all}.append(tensor.shape().with(0, size)),
                                              Shape{strides[0]}.append(strides))
                               : strided_view(tensor, tensor.shape().with(0, all), strides, size * strides[0]);
  }
  return Dataset(std::make_shared<ChosenRows>(Dataset::from_tensors(tensors).stage(), std::move(starts), span - 1));
}

}  // namespace trainer
