#include <benchmark/benchmark.h>

#include <thread>

#include "core/kernel.h"
#include "core/own_threads.h"
#include "core/storage.h"
#include "dist/communicator.h"
#include "trainer/process.h"

// One blocking sum over CPU replicas: threads, or under mpirun that many threads in each process.

namespace trainer::bench {
namespace {

void sum(benchmark::State& state) {
  const int replicas = static_cast<int>(state.range(0));
  const int64_t bytes = state.range(1);
  const auto communicator =
      make_communicator({std::vector<Device>(replicas), std::vector<int>(process_count(), replicas), Seconds(60)});
  const auto run = [&](int local, const auto& keep_running) {
    const OwnThreads threads(1);
    Storage values(Device::cpu(), bytes);
    values.allocate();
    std::fill_n(values.data(), bytes, std::byte{0});
    const Sum zeros{values.data(), bytes / 4, DType::Float32, nullptr, intern("zeros")};
    const auto add = [&] {
      communicator->start_sum(local, zeros);
      communicator->finish_sums(local);
    };
    add();  // All have their buffers before the clock starts.
    while (keep_running()) add();
  };
  std::vector<std::jthread> others;
  for (int local = 1; local < replicas; ++local) {
    others.emplace_back([&, local] {
      int64_t left = state.max_iterations;
      run(local, [&] { return left-- > 0; });
    });
  }
  run(0, [&] { return state.KeepRunning(); });
  others.clear();
  communicator->end_step("");
  state.SetBytesProcessed(state.iterations() * bytes);
}

// Processes must agree on the number of sums, so the clock cannot choose it.
const bool kIsRegistered = [] {
  for (const int replicas : {process_count() == 1 ? 2 : 1, 8 / std::min(process_count(), 4)}) {
    for (const int64_t bytes : {16, 64 << 10, 1 << 20, 64 << 20}) {
      benchmark::RegisterBenchmark("sum", sum)
          ->Args({replicas, bytes})
          ->ArgNames({"threads", "bytes"})
          ->Iterations(std::min<int64_t>(5000, (int64_t{512} << 20) / bytes))
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace
}  // namespace trainer::bench
