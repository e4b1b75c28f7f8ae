#include "dist/reduction.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "dist/agreement.h"
#include "dist/processes.h"
#include "trainer/ops.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// What comes before the elements of a result in a message.
struct Heading {
  int64_t rows;
  size_t number;  // Among its replica's results.
  Shape shape;
  DType dtype;
};

Tensor combined(Reduction reduction, const Tensors& values, const std::vector<int64_t>& rows) {
  int64_t total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const Shape& shape = values[i].shape();
    if (reduction == Reduction::Concat && (shape.rank() == 0 || shape[0] != rows[i]))
      fail<ShapeError>("the output for {} rows has the shape {}, but needs a row for each", rows[i], shape);
    if (reduction != Reduction::Concat && shape != values[0].shape()) {
      fail<ShapeError>("reduce: replicas returned the shapes {} and {}. For a result with rows, use Reduction::Concat.",
                       values[0].shape(), shape);
    }
    total += rows[i];
  }
  if (values.size() == 1) return values[0].to(current_device());
  if (reduction == Reduction::Concat) return concat(values, 0);
  std::vector<double> sums(values[0].elements());
  for (size_t i = 0; i < values.size(); ++i) {
    const double weight = reduction == Reduction::Mean ? static_cast<double>(rows[i]) / static_cast<double>(total) : 1;
    const std::vector<double> own = values[i].to_vector<double>();
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += weight * own[j];
  }
  const DType whole = reduction == Reduction::Sum ? DType::Int64 : DType::Float32;
  return cast(Tensor(values[0].shape(), sums), is_floating(values[0].dtype()) ? values[0].dtype() : whole);
}

}  // namespace

PerReplica parts_of_all_processes(const PerReplica& own, Seconds time_limit) {
  if (process_count() == 1) return own;
  std::string message;
  for (const auto& [results, rows] : own.parts) {
    for (size_t i = 0; rows > 0 && i < results.size(); ++i) {
      const Heading heading{rows, i, results[i].shape(), results[i].dtype()};
      message.append(reinterpret_cast<const char*>(&heading), sizeof heading);
      const HostCopy values(results[i]);
      message.append(reinterpret_cast<const char*>(values.bytes.data()), values.bytes.size());
    }
  }
  PerReplica all;
  for (const std::string& theirs : processes::share("a reduction of results", message, time_limit)) {
    for (size_t place = 0; place < theirs.size();) {
      Heading heading;
      std::memcpy(&heading, &theirs[place], sizeof heading);
      const HostCopy values(empty(heading.shape, heading.dtype, Device::cpu()));
      std::copy_n(reinterpret_cast<const std::byte*>(&theirs[place + sizeof heading]), values.bytes.size(),
                  values.bytes.data());
      place += sizeof heading + values.bytes.size();
      if (heading.number == 0) all.parts.push_back({{}, heading.rows});
      all.parts.back().results.push_back(values.tensor);
    }
  }
  return all;
}

Tensors combine(Reduction reduction, const PerReplica& all) {
  Tensors results;
  for (size_t i = 0; !all.parts.empty() && i < all.parts.front().results.size(); ++i) {
    Tensors values;
    std::vector<int64_t> rows;
    for (const PerReplica::Part& part : all.parts) {
      if (part.rows == 0) continue;
      values.push_back(TensorList(part.results)[i]);
      rows.push_back(part.rows);
    }
    results.push_back(combined(reduction, values, rows));
  }
  return results;
}

}  // namespace trainer
