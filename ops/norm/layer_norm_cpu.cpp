#include "ops/kernel/strided.h"
#include "ops/norm/formulas.h"
#include "ops/reduce/lanes_cpu.h"

// A thread takes a few rows that fit the first cache through each pass in turn, so that one row's sum need not wait for
// another's. Sums are in the order of kSumLanes.
//
// A row's tail, which is what fills no kSumLanes, is read and written in whole vectors too, because partial ones are
// slow. They reach into the next row, which is written later, but never beyond the thread's own rows.

TRAINER_KERNELS_BEGIN
namespace {

constexpr int64_t kMostBlockRows = 16;
constexpr std::array<float, kSumLanes> kLaneNumbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

constexpr int64_t tail_start(int64_t n) { return n & -kSumLanes; }

struct Row {
  int64_t index;
  int64_t n;
  int64_t end;  ///< Of the thread's elements.
};

/// gamma or beta.
struct Weights {
  Weights(const View& view, int64_t n, float if_absent) : values(view.as()), otherwise(if_absent) {
    for (int64_t i = tail_start(n); i < n; ++i) tail[i % kSumLanes] = element_or(values, i, otherwise);
  }

  const float* values;
  float otherwise;
  std::array<float, kSumLanes> tail{};
};

/// One vector of a row.
template <bool InTail>
struct Place {
  TRAINER_INLINE Place(const Row& row, int64_t i)
      : column(i), position(row.index * row.n + i), room(InTail ? row.end - position : kLanes) {}

  TRAINER_INLINE Floats read(const float* operand) const { return load(operand + position, room); }
  TRAINER_INLINE void write(Floats value, float* operand) const { store(value, operand + position, room); }
  TRAINER_INLINE Floats read(const Weights& weights) const {
    if (InTail) return load(weights.tail.data() + (column & (kSumLanes - 1)));
    return weights.values != nullptr ? load(weights.values + column) : Floats(weights.otherwise);
  }

  int64_t column;
  int64_t position;
  int64_t room;
};

template <class Value>
TRAINER_INLINE void write_row(const Row& row, float* output, const Value& value) {
  int64_t i = 0;
  for (; i < tail_start(row.n); i += kLanes) Place<false>(row, i).write(value(Place<false>(row, i)), output);
  for (; i < row.n; i += kLanes) Place<true>(row, i).write(value(Place<true>(row, i)), output);
}

/// `terms(place)` gives a pair of vectors.
template <class Terms>
TRAINER_INLINE SumPair<float> sum_row(const Row& row, const Terms& terms) {
  constexpr int kVectors = kSumLanes / kLanes;
  std::array<SumPair<Floats>, kVectors> partial;
  for (SumPair<Floats>& sums : partial) sums = {0.0F, 0.0F};
  const int64_t tail = tail_start(row.n);
  for (int64_t first = 0; first < tail; first += kSumLanes) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) partial[v].add(terms(Place<false>(row, first + v * kLanes)));
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) {
    if (tail + v * kLanes >= row.n) continue;
    const SumPair<Floats> term = terms(Place<true>(row, tail + v * kLanes));
    const Mask within = load(kLaneNumbers.data() + v * kLanes) < static_cast<float>(row.n - tail);
    partial[v].add({select(within, term.first, 0.0F), select(within, term.second, 0.0F)});
  }
  std::array<Floats, kVectors> firsts;
  std::array<Floats, kVectors> seconds;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    firsts[v] = partial[v].first;
    seconds[v] = partial[v].second;
  }
  return {fold_lanes<Reduce::Kind::Sum>(firsts), fold_lanes<Reduce::Kind::Sum>(seconds)};
}

/// Flattened, since a call to a lambda would spill every vector register.
template <class... Passes>
__attribute__((flatten)) void run_range(int64_t n, int64_t begin, int64_t end, const Passes... passes) {
  const int64_t block = std::clamp<int64_t>(2 * kBlockElements / (n + 1), 1, kMostBlockRows);
  for (; begin < end; begin += block) {
    const auto run = [&](const auto& pass) {
      for (int64_t row = begin; row < std::min(end, begin + block); ++row) pass(Row{row, n, end * n});
    };
    (run(passes), ...);
  }
}

/// Each of `passes` takes a Row.
template <class... Passes>
void run_passes(const Call& call, const Passes&... passes) {
  const int64_t n = call.inputs[0].shape[1];
  parallel_ranges(call.workers, call.inputs[0].shape[0], divide_up(kParallelElements, n + 32),
                  [&](int64_t begin, int64_t end) { run_range(n, begin, end, passes...); });
}

void run_layer_norm(const LayerNormForward& op, const Call& call) {
  const int64_t n = call.inputs[0].shape[1];
  const auto count = static_cast<float>(n);
  const float* x = call.inputs[0].as();
  const Weights gamma(call.inputs[1], n, 1);
  const Weights beta(call.inputs[2], n, 0);
  float* y = call.outputs[0].as();
  auto* statistics = call.outputs[1].as<RowStatistics>();
  const auto estimate_mean = [=](const Row& row) {
    statistics[row.index].mean = sum_row(row,
                                         [=](auto place) {
                                           return SumPair<Floats>{place.read(x), 0.0F};
                                         })
                                     .first /
                                 count;
  };
  const auto measure = [=](const Row& row) {
    const float mean = statistics[row.index].mean;
    const SumPair<float> sums = sum_row(row, [=](auto place) {
      const Floats difference = place.read(x) - mean;
      return SumPair<Floats>{difference, difference * difference};
    });
    statistics[row.index] = RowStatistics::of(mean, sums, count, op.epsilon);
  };
  run_passes(call, estimate_mean, measure, [=](const Row& row) {
    const RowStatistics own = statistics[row.index];
    write_row(row, y,
              [&](auto place) { return fused(own.normalized(place.read(x)), place.read(gamma), place.read(beta)); });
  });
}

void run_input_gradient(const LayerNormInputGradient& /*op*/, const Call& call) {
  const int64_t n = call.inputs[0].shape[1];
  const auto count = static_cast<float>(n);
  const float* x = call.inputs[0].as();
  const auto* statistics = call.inputs[1].as<RowStatistics>();
  const float* g = call.inputs[2].as();
  const Weights gamma(call.inputs[3], n, 1);
  float* of_x = call.outputs[0].as();
  run_passes(call, [=](const Row& row) {
    const RowStatistics own = statistics[row.index];
    const SumPair<float> sums = sum_row(row, [&](auto place) {
      const Floats scaled = place.read(g) * place.read(gamma);
      return SumPair<Floats>{scaled, scaled * own.normalized(place.read(x))};
    });
    const SumPair<float> averages{sums.first / count, sums.second / count};
    write_row(row, of_x, [&](auto place) {
      return own.input_gradient(place.read(x), place.read(g) * place.read(gamma), averages);
    });
  });
}

const Registration<LayerNormForward, run_layer_norm, nullptr, kByRow<1, 2>> kLayerNorm;
const Registration<LayerNormInputGradient, run_input_gradient, nullptr, kByRow<3>> kInputGradient;

}  // namespace
TRAINER_KERNELS_END
