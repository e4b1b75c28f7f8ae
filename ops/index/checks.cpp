#include "ops/index/checks.h"

#include "ops/index/launches.h"
#include "ops/operands.h"

namespace trainer {
namespace {

thread_local int64_t folded_steps = 1;

[[noreturn]] void raise(const Fault& fault, std::string_view noun, const std::string& advice) {
  // Most values were float32, whose shortest text is the one that the user would know.
  const auto narrow = static_cast<float>(fault.value);
  const std::string value = narrow == fault.value ? fmt::format("{}", narrow) : fmt::format("{}", fault.value);
  throw DataError(fmt::format("{}: found the {} {}", fault.subject, noun, value), fault.row, advice);
}

void raise_bad_id(const Fault& fault) {
  raise(fault, "id", fmt::format("Ids must be whole numbers from 0 to {}.", fault.limit - 1));
}

void raise_bad_class(const Fault& fault) {
  const bool one_too_many = fault.value == static_cast<double>(fault.limit);
  raise(fault, "label",
        fmt::format("With {} outputs, labels must be whole numbers from 0 to {}.{}", fault.limit, fault.limit - 1,
                    one_too_many ? " Labels start at 0: if yours start at 1, subtract 1." : ""));
}

void raise_bad_binary_label(const Fault& fault) { raise(fault, "label", "Binary labels must be from 0 to 1."); }

Tensor check(const char* name, const Tensor& values, void (*raise_fault)(const Fault&), int64_t limit, bool ids) {
  if (ids && limit == 0 && values.elements() > 0) fail<ShapeError>("{}: the axis to choose from is empty", name);
  Tensor checked = empty(values.shape(), ids ? DType::Int64 : DType::Float32);
  const Fault fault{.raise = raise_fault, .subject = SubjectScope::current(name), .limit = limit};
  launch(CheckRange{fault, ids, folded_steps * values.shape().slice(1).elements()}, values, checked);
  return checked;
}

}  // namespace

FoldedRows::FoldedRows(int64_t steps) : outer_(folded_steps) { folded_steps *= steps > 0 ? steps : 1; }
int64_t FoldedRows::steps() { return folded_steps; }
FoldedRows::~FoldedRows() { folded_steps = outer_; }

Tensor checked_ids(const char* name, const Tensor& ids, int64_t count) {
  return check(name, ids, raise_bad_id, count, true);
}

Tensor checked_classes(const char* name, const Tensor& labels, int64_t classes) {
  return check(name, labels, raise_bad_class, classes, true);
}

Tensor checked_binary_labels(const char* name, const Tensor& labels) {
  return check(name, labels, raise_bad_binary_label, 0, false);
}

}  // namespace trainer
