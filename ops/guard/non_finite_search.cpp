#include "ops/guard/non_finite_search.h"

#include "core/fail.h"
#include "ops/update/launches.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

/// A NaN if it holds one, or else an infinity, or else nothing.
std::optional<double> bad_value(const Tensor& x) {
  if (!x.defined() || !is_floating(x.dtype()) || x.elements() == 0) return std::nullopt;
  const double largest = max(abs(x.detach())).item();
  return largest - largest == 0 ? std::nullopt : std::optional(largest);
}

std::string place_of(const Operation& operation) {
  const Origin origin = SubjectScope::origin();
  const std::string pass = origin.backward ? "the backward pass" : "the forward pass";
  return fmt::format("the operation '{}' in {}", operation.name,
                     origin.subject != nullptr ? fmt::format("{} of {}", pass, origin.subject) : pass);
}

}  // namespace

NonFiniteSearch::NonFiniteSearch(TensorList batch) {
  const Pause own_launches;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (const std::optional<double> value = bad_value(batch[i])) add(batch[i], {i, {}, false, *value, sources_.size()});
  }
}

void NonFiniteSearch::add(const Tensor& tensor, Source source) {
  if (!sources_.contains(tensor.state().storage)) sources_[tensor.state().storage] = std::move(source);
}

void NonFiniteSearch::before(const Operation& operation, TensorList inputs) {
  inherited_.reset();
  for (const Tensor& input : inputs) {
    const std::optional<double> value = bad_value(input);
    if (!value) continue;
    const std::string name = input.name().empty() ? "a tensor of shape " + to_string(input.shape()) : input.name();
    add(input, {{}, fmt::format("{}, which {} reads,", name, place_of(operation)), false, *value, sources_.size()});
    // The latest, since an early one may be a masked value that does no harm.
    const Source& source = sources_.find(input.state().storage)->second;
    if (!inherited_ || source.order > inherited_->order) inherited_ = source;
  }
  if (!culprit_ && std::string_view(operation.name) == CheckMagnitude::kName) culprit_ = inherited_;
}

void NonFiniteSearch::after(const Operation& operation, TensorList outputs) {
  if (operation.kernel(Target::Portable).is_collective) return;  // Other replicas are at work on them.
  for (const Tensor& output : outputs) {
    if (const std::optional<double> value = bad_value(output))
      add(output, inherited_.value_or(Source{{}, place_of(operation), true, *value, sources_.size()}));
  }
}

std::vector<int64_t> non_finite_rows(const Tensor& x) {
  const std::vector<uint8_t> finite = all(isfinite(reshape(x, {x.dim(0), kAny})), 1).to_vector<uint8_t>();
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < x.dim(0); ++row) {
    if (finite[row] == 0) rows.push_back(row);
  }
  return rows;
}

}  // namespace trainer
