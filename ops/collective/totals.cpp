#include "ops/collective/totals.h"

#include <utility>

#include "core/primitives.h"
#include "ops/collective/collective.h"
#include "ops/operands.h"
#include "ops/update/launches.h"

namespace trainer {
namespace {

thread_local HeldTotals* holding = nullptr;

}  // namespace

void accumulate(const Tensor& sums, const Tensor& values, double scale, double count) {
  if (holding != nullptr && holding->replica_ == Replica::current())
    return holding->additions_.push_back({sums, plain_floats(values), scale, count});
  HeldTotals alone;
  accumulate(sums, values, scale, count);
  alone.start();
  alone.finish();
}

HeldTotals::HeldTotals() : outer_(std::exchange(holding, this)) {}

HeldTotals::~HeldTotals() { holding = outer_; }

void HeldTotals::start() {
  holding = outer_;
  if (additions_.empty() || replica_ == nullptr) return;
  int64_t size = 0;
  for (const Addition& addition : additions_) size += addition.sums.elements();
  const Tensor buffer = sum_buffer(size, DType::Float64);
  fill(buffer, 0);
  int64_t first = 0;
  for (auto& [sums, values, scale, count] : additions_) {
    const Tensor totals = strided_view(buffer, {sums.elements()}, {1}, first);
    if (Replica::current()->shard.counts) launch(Accumulate{scale, count}, values, totals);
    values = totals;
    first += sums.elements();
  }
  start_sum("the loss and the metrics", buffer);
}

void HeldTotals::finish() {
  if (replica_ != nullptr) finish_sums();
  for (const auto& [sums, values, scale, count] : std::exchange(additions_, {}))
    launch(Accumulate{scale, count}, values, sums);
}

void HeldTotals::release() {
  if (holding != nullptr && holding->replica_ == nullptr) holding->finish();
}

}  // namespace trainer
