#pragma once

#include <trainer/trainer.h>

#include "tests/support/expect.h"

namespace trainer::test {

/// How far the current device's use rises during `action`.
inline int64_t rise_in(const std::function<void()>& action) {
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  action();
  return memory_use().peak - before;
}

/// Leaves the current device that many bytes more than it has now, until the scope ends.
class Room {
 public:
  explicit Room(int64_t bytes) {
    release_cached_memory();
    set_memory_limit(memory_use().reserved + bytes);
  }
  ~Room() { set_memory_limit(0); }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
};

/// A layer that is a function, and that does not declare itself replayable.
class Plain : public LayerDefinition {
 public:
  explicit Plain(std::function<Tensor(const Tensor&)> function)
      : LayerDefinition("Plain"), function_(std::move(function)) {}
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override { return function_(inputs[0]); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// It has draws and running statistics. The same each time.
inline Model noisy_model(int64_t units, const Optimizer& optimizer = Adam(), bool eagerly = false) {
  set_seed(5);
  Sequential model(Input({6}), {Dense(units), BatchNormalization(), Dropout(0.3), Dense(units), Dense(1)});
  model.compile(
      {.optimizer = optimizer, .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}, .run_eagerly = eagerly});
  return model;
}

}  // namespace trainer::test
