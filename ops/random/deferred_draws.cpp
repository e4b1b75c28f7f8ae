#include "ops/random/deferred_draws.h"

#include "ops/update/update.h"

namespace trainer {
namespace {

thread_local DeferredDraws* current_draws = nullptr;

}  // namespace

DeferredDraws::DeferredDraws() : outer_(std::exchange(current_draws, this)) {}

DeferredDraws::~DeferredDraws() { current_draws = outer_; }

void DeferredDraws::commit() const {
  for (const auto& [counter, copy] : counters_) assign_state(counter, copy);
}

Tensor DeferredDraws::stand_in(const Tensor& counter) {
  if (current_draws == nullptr) return counter;
  for (const auto& [known, copy] : current_draws->counters_) {
    if (known.is(counter)) return copy;
  }
  return current_draws->counters_.emplace_back(counter, counter.clone()).second;
}

}  // namespace trainer
