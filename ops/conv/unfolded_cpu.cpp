#include "ops/conv/algorithms_cpu.h"
#include "ops/matmul/gemm_cpu.h"

// Any convolution, as matrix products over blocks of a few dozen output pixels. A block's windows are unfolded into the
// rows of a matrix that stays in cache. order.h has the order of the sums.

TRAINER_KERNELS_BEGIN
namespace {

// Fewer rows than this leave a product waiting for its weights.
constexpr int64_t kLeastPixels = 4 * kTileRows;

/// `pack` on all threads.
void pack_weights(const ConvProblem& problem, Matrix weights, int64_t depth, int64_t columns, float* packed) {
  const int64_t grain = round_up(divide_up(1 << 14, depth + 1), kTileColumns);
  parallel_ranges(problem.workers, columns, grain, [&](int64_t begin, int64_t end) {
    pack(weights.from(0, begin), depth, end - begin, packed + begin * depth);
  });
}

/// How many pixels make a block, if each takes `width` floats of cache.
int64_t block_pixels(int64_t width) { return std::clamp<int64_t>(512 / (width + 1), 4, 16) * 2 * kTileRows; }

/// Leaves room for `unfold` to write whole vectors, and for one more column.
int64_t unfolded_stride(const ConvProblem& problem) { return spread_stride(problem.depth() + kLine); }

/// Copies `count` runs of `length` floats in whole vectors, so it reads and writes beyond each run.
TRAINER_INLINE void copy_runs(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t count,
                              int64_t length) {
  if (length <= kLanes) {
#pragma GCC unroll 4
    for (int64_t run = 0; run < count; ++run) store(load(from + run * from_stride), to + run * to_stride);
    return;
  }
  for (int64_t run = 0; run < count; ++run, from += from_stride, to += to_stride) {
    for (int64_t i = 0; i < length; i += kLanes) store(load(from + i), to + i);
  }
}

/// One kernel row's part of some neighbouring windows. `row` is the input's, or null if it is padding.
void unfold_tap_by_tap(const ConvProblem& problem, const float* row, Span columns, float* to, int64_t stride) {
  const WindowAxis& axis = problem.window.columns;
  const int64_t channels = problem.channels;
  for (int64_t column = columns.first; column < columns.end(); ++column, to += stride) {
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t input = axis.input(column, tap);
      const bool inside = row != nullptr && axis.contains(input);
      for (int64_t i = 0; i < channels; i += kLanes) {
        store(inside ? load(row + input * channels + i, channels - i) : Floats(0.0F), to + tap * channels + i);
      }
    }
  }
}

/// Writes the windows of some output pixels as the rows of a matrix. It spoils up to kLanes - 1 floats after each.
void unfold(const ConvProblem& problem, Span pixels, float* to, int64_t stride) {
  const WindowAxis& rows = problem.window.rows;
  const WindowAxis& columns = problem.window.columns;
  const int64_t channels = problem.channels;
  const int64_t row_size = columns.inputs * channels;
  const int64_t x_size = problem.batch * rows.inputs * row_size;
  const int64_t inner_begin = columns.first_output(0, 0);
  const int64_t inner_end = columns.first_output(columns.inputs, columns.size - 1);
  const int64_t joined = columns.dilation == 1 ? columns.size : 1;  // Taps that are neighbours in memory.
  for (int64_t pixel = pixels.first; pixel < pixels.end() && channels > 0;) {
    const int64_t line = pixel / columns.outputs;
    const int64_t begin = pixel % columns.outputs;
    const int64_t end = std::min(columns.outputs, begin + pixels.end() - pixel);
    for (int64_t tap = 0; tap < rows.size; ++tap) {
      const int64_t input = rows.input(line % rows.outputs, tap);
      const bool inside = rows.contains(input);
      const int64_t offset = inside ? (line / rows.outputs * rows.inputs + input) * row_size : 0;
      const float* const row = inside ? problem.x + offset : nullptr;
      const bool may_overrun = inside && (channels % kLanes == 0 || offset + row_size + kLanes <= x_size);
      const int64_t low = std::clamp(inner_begin, begin, end);
      const int64_t high = may_overrun ? std::clamp(inner_end, low, end) : low;
      float* const part = to + tap * columns.size * channels;
      if (begin < low) unfold_tap_by_tap(problem, row, {begin, low - begin}, part, stride);
      for (int64_t first = 0; first < columns.size && low < high; first += joined) {
        copy_runs(row + columns.input(low, first) * channels, columns.stride * channels,
                  part + (low - begin) * stride + first * channels, stride, high - low, joined * channels);
      }
      if (high < end) unfold_tap_by_tap(problem, row, {high, end - high}, part + (high - begin) * stride, stride);
    }
    pixel += end - begin;
    to += (end - begin) * stride;
  }
}

class Forward {
 public:
  explicit Forward(const ConvProblem& problem)
      : problem_(problem),
        stride_(unfolded_stride(problem)),
        block_(block_pixels(stride_)),
        pixels_(cut_for_workers(problem, problem.pixels(), problem.partial_size(), kLeastPixels, kTileRows)),
        filters_(cut_channels(problem, problem.filters, problem.filters, pixels_.count())),
        share_(round_up(block_ * stride_, kLine) + gemm_scratch(filters_.size, problem.depth())) {}

  int64_t floats() const { return packed_floats() + share_ * std::min<int64_t>(problem_.workers, tasks()); }

  void run() const {
    for (int64_t group = 0; group < filters_.count() && packs(); ++group) {
      pack_weights(problem_, weights(filters_[group]), problem_.depth(), filters_[group].count, packed(group));
    }
    parallel_for(problem_.workers, tasks(), [&](int64_t task, int worker) {
      const Span pixels = pixels_[task % pixels_.count()];
      for (int64_t first = pixels.first; first < pixels.end(); first += block_) {
        run_block({first, std::min(block_, pixels.end() - first)}, task / pixels_.count(),
                  problem_.workspace + packed_floats() + worker * share_);
      }
    });
  }

 private:
  int64_t tasks() const { return pixels_.count() * filters_.count(); }
  /// Whether blocks share one packed kernel, which pays if there are several.
  bool packs() const { return problem_.pixels() > 2 * block_ && problem_.depth() > 0; }
  int64_t group_floats() const { return round_up(packed_size(problem_.depth(), filters_.size), kLine); }
  int64_t packed_floats() const { return packs() ? filters_.count() * group_floats() : 0; }
  float* packed(int64_t group) const { return problem_.workspace + group * group_floats(); }
  Matrix weights(Span filters) const {
    return {problem_.depth() > 0 ? problem_.kernel + filters.first : problem_.workspace, problem_.filters};
  }

  void run_block(Span pixels, int64_t group, float* scratch) const {
    const ConvProblem& p = problem_;
    const Span filters = filters_[group];
    const auto pointwise = [](const WindowAxis& axis) { return axis.size == 1 && axis.stride == 1; };
    const bool in_place = pointwise(p.window.rows) && pointwise(p.window.columns) && p.channels > 0;
    if (!in_place) unfold(p, pixels, scratch, stride_);
    const Product product{
        .rows = pixels.count,
        .columns = filters.count,
        .depth = p.depth(),
        .a = in_place ? Matrix{p.x + pixels.first * p.channels, p.channels} : Matrix{scratch, stride_},
        .b = packs() ? Matrix{packed(group), 0} : weights(filters),
        .c = p.y + pixels.first * p.filters + filters.first,
        .c_stride = p.filters,
        .bias = p.bias != nullptr ? p.bias + filters.first : nullptr,
        .activation = p.activation};
    packs() ? gemm_packed(product) : gemm(product, scratch + block_ * stride_);
  }

  const ConvProblem& problem_;
  int64_t stride_;
  int64_t block_;
  Pieces pixels_;
  Pieces filters_;
  int64_t share_;  // Each worker's floats.
};

/// The bias is one more weight, whose input is 1.
class WeightGradients {
 public:
  explicit WeightGradients(const ConvProblem& problem)
      : problem_(problem),
        stride_(unfolded_stride(problem)),
        block_(block_pixels(stride_ + problem.filters)),
        chunks_(pixel_chunks(problem).pieces),
        filters_(cut_channels(problem, problem.filters, problem.filters, chunks_.count())),
        partials_(round_up(chunks_.count() * problem.partial_size(), kLine)) {
    share_.add(block_ * stride_);
    gradient_ = share_.add(block_ * filters_.size);
    gemm_scratch_ = share_.add(gemm_scratch(filters_.size, block_));
  }

  int64_t floats() const { return partials_ + share_.floats * std::min<int64_t>(problem_.workers, tasks()); }

  void run() const {
    parallel_for(problem_.workers, tasks(), [&](int64_t task, int worker) {
      run_chunk(task / filters_.count(), filters_[task % filters_.count()],
                problem_.workspace + partials_ + worker * share_.floats);
    });
    add_chunks(problem_, problem_.workspace, chunks_.count());
  }

 private:
  int64_t tasks() const { return chunks_.count() * filters_.count(); }

  void run_chunk(int64_t index, Span filters, float* scratch) const {
    const Span chunk = chunks_[index];
    const int64_t depth = problem_.depth();
    for (int64_t first = chunk.first; first < chunk.end(); first += block_) {
      const Span pixels{first, std::min(block_, chunk.end() - first)};
      unfold(problem_, pixels, scratch, stride_);
      for (int64_t i = 0; i < pixels.count; ++i) scratch[i * stride_ + depth] = 1;
      gather_gradient(problem_, pixels, filters, scratch + gradient_);
      gemm({.rows = depth + 1,
            .columns = filters.count,
            .depth = pixels.count,
            .a = {scratch, 1, stride_},
            .b = {scratch + gradient_, filters.count},
            .c = problem_.workspace + index * problem_.partial_size() + filters.first,
            .c_stride = problem_.filters,
            .accumulate = first > chunk.first},
           scratch + gemm_scratch_);
    }
  }

  const ConvProblem& problem_;
  int64_t stride_;
  int64_t block_;
  Pieces chunks_;
  Pieces filters_;
  int64_t partials_;
  Layout share_;  // Each worker's, with the unfolded windows first.
  int64_t gradient_;
  int64_t gemm_scratch_;
};

/// A task owns some rows of the gradient. For each kernel row it multiplies the gradient of the output rows that read
/// them by that row's weights, and folds the products back onto the inputs.
class InputGradient {
 public:
  explicit InputGradient(const ConvProblem& problem)
      : problem_(problem),
        width_(problem.window.columns.size * problem.channels),
        stride_(spread_stride(width_)),
        block_(block_pixels(stride_ + problem.filters)),
        lines_(cut_for_workers(problem, problem.batch * problem.window.rows.inputs,
                               problem.window.columns.outputs * problem.partial_size(),
                               divide_up(kLeastPixels, problem.window.columns.outputs), 1)),
        packed_(round_up(packed_size(problem.filters, width_), kLine)),
        share_(round_up(block_ * (stride_ + problem.filters), kLine)) {}

  int64_t floats() const {
    return packed_ * problem_.window.rows.size + share_ * std::min<int64_t>(problem_.workers, lines_.count());
  }

  void run() const {
    const ConvProblem& p = problem_;
    const int64_t taps = p.window.rows.size;
    for (int64_t tap = 0; tap < taps; ++tap) {
      pack_weights(p, {p.kernel + tap * width_ * p.filters, 1, p.filters}, p.filters, width_,
                   p.workspace + tap * packed_);
    }
    // Bands of rows that stay in cache through all the kernel's rows.
    const int64_t row_size = p.window.columns.inputs * p.channels;
    const int64_t band = divide_up(4 * block_, p.window.columns.outputs) * std::min<int64_t>(p.window.rows.stride, 4);
    parallel_for(p.workers, lines_.count(), [&](int64_t task, int worker) {
      for (int64_t first = lines_[task].first; first < lines_[task].end(); first += band) {
        const Span lines{first, std::min(band, lines_[task].end() - first)};
        std::fill_n(p.x_gradient + first * row_size, lines.count * row_size, 0.0F);
        for (int64_t tap = 0; tap < taps; ++tap) run_tap(lines, tap, p.workspace + taps * packed_ + worker * share_);
      }
    });
  }

 private:
  /// Output pixels of one row, and the row of x that the tap at hand reads for them.
  struct Segment {
    Span columns;
    int64_t line;
  };

  void run_tap(Span lines, int64_t tap, float* products) const {
    constexpr int kMostSegments = 32;
    const ConvProblem& p = problem_;
    const WindowAxis& rows = p.window.rows;
    const int64_t columns = p.window.columns.outputs;
    float* const gradient = products + block_ * stride_;
    std::array<Segment, kMostSegments> segments;
    int count = 0;
    int64_t pixels = 0;
    const auto flush = [&] {
      gemm_packed(
          {pixels, width_, p.filters, {gradient, p.filters}, {p.workspace + tap * packed_, 0}, products, stride_});
      const float* from = products;
      for (int i = 0; i < count; from += segments[i++].columns.count * stride_) fold(segments[i], from);
      count = 0;
      pixels = 0;
    };
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      const int64_t row = rows.first_output(line % rows.inputs, tap);
      if (row == rows.outputs || rows.input(row, tap) != line % rows.inputs) continue;
      for (int64_t column = 0; column < columns;) {
        const int64_t taken = std::min(columns - column, block_ - pixels);
        gather_gradient(p, {(line / rows.inputs * rows.outputs + row) * columns + column, taken}, {0, p.filters},
                        gradient + pixels * p.filters);
        segments[count++] = {{column, taken}, line};
        column += taken;
        pixels += taken;
        if (pixels == block_ || count == kMostSegments) flush();
      }
    }
    if (count > 0) flush();
  }

  void fold(const Segment& segment, const float* products) const {
    const WindowAxis axis = problem_.window.columns;
    const int64_t channels = problem_.channels;
    float* const row = problem_.x_gradient + segment.line * axis.inputs * channels;
    for (int64_t column = segment.columns.first; column < segment.columns.end(); ++column, products += stride_) {
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        const int64_t input = axis.input(column, tap);
        if (!axis.contains(input)) continue;
        const int64_t joined = axis.dilation == 1 ? std::min(axis.size - tap, axis.inputs - input) : 1;
        float* const to = row + input * channels;
        const float* const from = products + tap * channels;
        for (int64_t i = 0, left = joined * channels; left > 0; i += kLanes, left -= kLanes)
          store(load(to + i, left) + load(from + i, left), to + i, left);
        tap += joined - 1;
      }
    }
  }

  const ConvProblem& problem_;
  int64_t width_;  // The inputs of one kernel row.
  int64_t stride_;
  int64_t block_;
  Pieces lines_;
  int64_t packed_;  // The floats of one kernel row's packed weights.
  int64_t share_;
};

}  // namespace

ConvAlgorithm unfolded_forward() { return algorithm_of<Forward>(); }
ConvAlgorithm unfolded_weight_gradients() { return algorithm_of<WeightGradients>(); }
ConvAlgorithm folded_input_gradient() { return algorithm_of<InputGradient>(); }

TRAINER_KERNELS_END
