#include <fmt/core.h>

#include <utility>

#include "core/fail.h"
#include "data/atomic_file.h"
#include "data/csv/text.h"

namespace trainer {
namespace {

using Values = std::variant<std::vector<std::string>, std::vector<float>, std::vector<double>, std::vector<int64_t>>;

Values values_of(const CsvColumn& column) {
  const auto* tensor = std::get_if<Tensor>(&column.values);
  if (tensor == nullptr) {
    auto fields = std::get<std::vector<std::string>>(column.values);
    for (std::string& field : fields) field = field.empty() ? "\"\"" : csv::field_of(field);
    return fields;
  }
  if (tensor->rank() != 1)
    fail<ShapeError>("save_csv: the column {} needs one axis, but has the shape {}", csv::shown(column.name),
                     tensor->shape());
  if (tensor->dtype() == DType::Float32) return tensor->to_vector<float>();
  if (tensor->dtype() == DType::Float64) return tensor->to_vector<double>();
  return tensor->to_vector<int64_t>();
}

size_t size_of(const Values& values) {
  return std::visit([](const auto& list) { return list.size(); }, values);
}

}  // namespace

void save_csv(const std::string& path, const std::vector<CsvColumn>& columns) {
  if (columns.empty()) fail<UsageError>("save_csv: it needs at least one column");
  std::vector<Values> table;
  std::string text;
  for (const CsvColumn& column : columns) {
    table.push_back(values_of(column));
    if (size_of(table.back()) != size_of(table[0])) {
      fail<ShapeError>("save_csv: the column {} has {} rows, but the first has {}", csv::shown(column.name),
                       size_of(table.back()), size_of(table[0]));
    }
    text += csv::field_of(column.name) + ',';
  }
  text.back() = '\n';
  try {
    AtomicFile file(path);
    for (size_t row = 0; row < size_of(table[0]); ++row) {
      for (const Values& values : table)
        std::visit([&](const auto& list) { fmt::format_to(std::back_inserter(text), "{},", list[row]); }, values);
      text.back() = '\n';
      if (text.size() > size_t{1} << 20) file.append(std::exchange(text, ""));
    }
    file.append(text);
    file.commit();
  } catch (Error& error) {
    error.add_context(fmt::format("save_csv: '{}'", path));
    throw;
  }
}

}  // namespace trainer
