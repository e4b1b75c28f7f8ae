#include "ops/kernel/simd.h"
#include "ops/kernel/strided.h"
#include "ops/norm/column_sums.h"

// Each channel's coefficients are worked out once, and repeated across a line of joined rows that fills whole vectors.
// The threads then stream through the lines. Nothing is summed here.

TRAINER_KERNELS_BEGIN
namespace {

constexpr int64_t kCoefficients = sizeof(ChannelLine<float>) / sizeof(float);

template <class Formula, class Op>
void run_each_channel(const Op& op, const Call& call) {
  const Formula formula(op, call);
  for (int64_t channel = 0; channel < formula.sums.channels; ++channel) formula(channel);
}

/// The floats of one coefficient's table.
int64_t table_size(const Columns& columns) { return round_up(columns.width, kFoldMultiple); }

template <class Op>
int64_t table_bytes(const Op& /*op*/, const Call& call) {
  return kCoefficients * table_size(Columns(call.inputs[0].shape, true)) * static_cast<int64_t>(sizeof(float));
}

template <class Lines>
void fill_tables(const Lines& lines, const Columns& columns, float* tables) {
  const int64_t size = table_size(columns);
  std::fill_n(tables, kCoefficients * size, 0.0F);
  for (int64_t channel = 0; channel < columns.channels; ++channel) {
    const ChannelLine<float> line = lines.line(channel);
    for (int64_t column = channel; column < columns.width; column += columns.channels) {
      tables[column] = line.mean;
      tables[size + column] = line.slope;
      tables[2 * size + column] = line.offset;
      tables[3 * size + column] = line.gradient_scale;
    }
  }
}

template <class Lines>
TRAINER_INLINE void apply_vector(const Lines& lines, const float* table, int64_t size, int64_t position,
                                 int64_t lanes) {
  const ChannelLine<Floats> line{load(table), load(table + size), load(table + 2 * size), load(table + 3 * size)};
  store(lines.value(line, [&](const float* operand) { return load(operand + position, lanes); }),
        lines.output + position, lanes);
}

/// `begin` is the start of a line.
template <class Lines>
void apply_range(const Lines lines, const Columns& columns, const float* tables, int64_t begin, int64_t end) {
  const int64_t size = table_size(columns);
  for (const int64_t width = columns.width; begin < end; begin += width) {
    const int64_t count = std::min(width, end - begin);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) apply_vector(lines, tables + i, size, begin + i, kLanes);
    if (i < count) apply_vector(lines, tables + i, size, begin + i, count - i);
  }
}

template <class Lines, class Op>
void run_lines(const Op& op, const Call& call) {
  const Columns columns(call.inputs[0].shape, true);
  if (columns.channels == 0) return;
  const Lines lines(op, call);
  auto* tables = reinterpret_cast<float*>(call.workspace);
  fill_tables(lines, columns, tables);
  parallel_ranges(call.workers, columns.rows * columns.channels, round_up(2 * kParallelElements, columns.width),
                  [&](int64_t begin, int64_t end) { apply_range(lines, columns, tables, begin, end); });
}

template <class Op, class Lines, RowCut Cut>
using LineRegistration = Registration<Op, run_lines<Lines, Op>, table_bytes<Op>, Cut>;

const Registration<ChannelMoments, run_each_channel<MomentsOfSums, ChannelMoments>> kChannelMoments;
const Registration<ChannelWeightGradients, run_each_channel<WeightGradientsOfSums, ChannelWeightGradients>>
    kChannelWeightGradients;
const LineRegistration<NormalizeChannels, ForwardLines, kByRow<1, 2, 3, 4, 5>> kNormalizeChannels;
const LineRegistration<ChannelInputGradient, BackwardLines, kByRow<1, 2, 3, 4, 6>> kChannelInputGradient;

}  // namespace
TRAINER_KERNELS_END
