#pragma once

#include <benchmark/benchmark.h>

#include "core/device_wait.h"
#include "trainer/ops.h"

namespace trainer::bench {

/// Times `work`, from an idle device until it is idle again.
template <class Work>
void repeat(benchmark::State& state, const Work& work) {
  wait_for_device();
  while (state.KeepRunning()) {
    work();
    if (state.iterations() == state.max_iterations) wait_for_device();
  }
}

/// Times replays of `step`, as `fit` would run it, and reports `flops` for each as GFLOP/s unless it is 0.
template <class Step>
void measure(benchmark::State& state, double flops, const Step& step) {
  const CompiledStep compiled = compile_step([&](TensorList /*arguments*/) {
    step();
    return std::vector<Tensor>{};
  });
  compiled();
  compiled();  // A GPU captures its graph at the first replay.
  repeat(state, [&] { compiled(); });
  if (flops > 0) state.counters["GFLOP"] = {flops / 1e9, benchmark::Counter::kIsIterationInvariantRate};
}

inline Tensor random_parameter(const Shape& shape, float limit = 1) {
  return random_uniform(shape, -limit, limit).set_requires_grad();
}

}  // namespace trainer::bench

/// Wall-clock time, since the work runs on several threads.
#define TRAINER_BENCHMARK(function) BENCHMARK(function)->UseRealTime()->Unit(benchmark::kMicrosecond)
