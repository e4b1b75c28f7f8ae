#include <algorithm>

#include "ops/kernel/strided.h"
#include "ops/reduce/lanes_cpu.h"

TRAINER_KERNELS_BEGIN
namespace {

constexpr int kBandVectors = 8;
constexpr int64_t kBandColumns = int64_t{kBandVectors} * kLanes;

/// Reduces `rows` rows of up to kBandColumns columns from the first to the last, with the results in registers.
template <Reduce::Kind Kind>
void reduce_band(const float* from, int64_t stride, int64_t rows, int64_t columns, float divisor, float* to) {
  std::array<Floats, kBandVectors> results;
  for (Floats& result : results) result = kNeutral<Kind>;
  for (int64_t row = 0; row < rows; ++row, from += stride) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < kBandVectors; ++v) {
      if (v * kLanes >= columns) continue;
      if (stride >= 512 && v * kLanes % 16 == 0) prefetch(from, v * kLanes + kBandColumns);  // For the next band.
      results[v] = combine<Kind>(results[v], load(from + v * kLanes, columns - v * kLanes));
    }
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < kBandVectors; ++v) {
    if (v * kLanes < columns) store(results[v] / divisor, to + v * kLanes, columns - v * kLanes);
  }
}

template <Reduce::Kind Kind>
void reduce(const Reduce& op, const Call& call) {
  const int64_t n = call.inputs[0].shape[1];
  const int64_t inner = call.inputs[0].shape[2];
  const int64_t chunks = call.outputs[0].shape[1];
  const int64_t bands = divide_up(inner, kBandColumns);
  const int64_t grain =
      divide_up(2 * kParallelElements, std::min(n, op.chunk) * std::min(inner, kBandColumns) + kSumLanes);
  parallel_ranges(call.workers, call.outputs[0].shape[0] * chunks * bands, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = bands == 1 ? task : task / bands;
      const int64_t outer = chunks == 1 ? piece : piece / chunks;
      const int64_t row = (piece - outer * chunks) * op.chunk;
      const int64_t column = (task - piece * bands) * kBandColumns;
      const int64_t rows = std::min(op.chunk, n - row);
      const float* from = call.inputs[0].as() + (outer * n + row) * inner + column;
      float* to = call.outputs[0].as() + piece * inner + column;
      if (inner == 1) {
        *to = reduce_row<Kind>(from, rows) / op.divisor;
      } else {
        reduce_band<Kind>(from, inner, rows, inner - column, op.divisor, to);
      }
    }
  });
}

void run_reduce(const Reduce& op, const Call& call) {
  if (op.kind == Reduce::Kind::Sum) return reduce<Reduce::Kind::Sum>(op, call);
  return op.kind == Reduce::Kind::Max ? reduce<Reduce::Kind::Max>(op, call) : reduce<Reduce::Kind::Min>(op, call);
}

void run_arg_extreme(const ArgExtreme& op, const Call& call) {
  const int64_t n = call.inputs[0].shape[1];
  const int64_t inner = call.inputs[0].shape[2];
  parallel_ranges(call.workers, call.outputs[0].shape.elements(), divide_up(kParallelElements, n),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t result = begin; result < end; ++result) {
                      const float* values = call.inputs[0].as() + result / inner * n * inner + result % inner;
                      int64_t place = 0;
                      float best = values[0];
                      for (int64_t i = 1; i < n; ++i) {
                        if (!op.replaces(best, values[i * inner])) continue;
                        best = values[i * inner];
                        place = i;
                      }
                      call.outputs[0].as<int64_t>()[result] = place;
                    }
                  });
}

const Registration<Reduce, run_reduce, nullptr, kByRow<>> kReduce;
const Registration<ArgExtreme, run_arg_extreme> kArgExtreme;

}  // namespace
TRAINER_KERNELS_END
