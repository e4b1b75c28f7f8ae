#include "bench/measure.h"
#include "trainer/dataset.h"

namespace trainer::bench {
namespace {

constexpr int64_t kRows = 100'000;
constexpr int64_t kBatch = 256;
constexpr int64_t kWindow = 24;

void read_batches(benchmark::State& state, const Dataset& rows) {
  DatasetReader reader = rows.shuffle().batch(kBatch, {.drop_remainder = true}).repeat().read();
  repeat(state, [&] { benchmark::DoNotOptimize(reader.next()); });
}

void shuffled_batch(benchmark::State& state) {
  read_batches(state, Dataset::from_tensors(ones({kRows, state.range(0)})));
}

void shuffled_windows(benchmark::State& state) {
  read_batches(state, Dataset::from_tensors(ones({kRows, state.range(0)})).window(kWindow));
}

/// The yardstick of `shuffled_batch`, with new ids each time, as the cache would otherwise hold the rows.
void gathered_batch(benchmark::State& state) {
  const Tensor rows = ones({kRows, state.range(0)});
  const Tensor ids = random_integers({kRows / kBatch, kBatch}, 0, kRows);
  repeat(state, [&] { benchmark::DoNotOptimize(gather(rows, select(ids, 0, state.iterations() % ids.dim(0)))); });
}

void widths(benchmark::internal::Benchmark* benchmark) { benchmark->ArgName("width")->Arg(8)->Arg(784); }

TRAINER_BENCHMARK(shuffled_batch)->Apply(widths);
TRAINER_BENCHMARK(gathered_batch)->Apply(widths);
TRAINER_BENCHMARK(shuffled_windows)->ArgName("width")->Arg(8);

}  // namespace
}  // namespace trainer::bench
