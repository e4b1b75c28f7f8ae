#include "ops/conv/algorithms_cpu.h"
#include "ops/kernel/math.h"
#include "ops/matmul/gemm_cpu.h"

// A network's first layer, whose input has one to three channels. Its windows are too short to unfold with vectors, so
// the input rows under a segment of an output row are copied with their padding, and a table says where in them each
// input of a window lies. Vectors run along the filters. order.h has the order of the sums.

TRAINER_KERNELS_BEGIN
namespace {

// How many floats ahead of its stores the forward pass fetches the output's cache lines.
constexpr int64_t kWriteAhead = 1024;
// The weights' gradients are summed in strips of this many, or half as many where that hides the latency too.
constexpr int kStripWeights = 10;

static_assert(kConvGrain % kTileRows == 0, "the last tile of a segment reads staged inputs");

class Segments {
 public:
  explicit Segments(const ConvProblem& problem)
      : problem_(problem),
        columns_(row_segments(problem)),
        step_(problem.window.columns.stride * problem.channels),
        stride_(spread_stride(columns_.size * step_ + problem.window.columns.size * problem.channels + kLine)) {
    const int64_t run = problem.window.columns.size * problem.channels;
    for (int64_t k = 0; k < problem.depth(); ++k) offsets_[k] = static_cast<int>(k / run * stride_ + k % run);
    std::fill_n(&offsets_[problem.depth()], kStripWeights, problem.window.rows.size * stride_);
  }

  int64_t count() const { return problem_.batch * problem_.window.rows.outputs * columns_.count(); }
  int64_t longest() const { return columns_.size; }
  /// The floats of the staged rows, after which comes a row of ones.
  int64_t staged_floats() const { return (problem_.window.rows.size + 1) * stride_; }
  void prepare(float* staged) const {
    std::fill_n(staged, staged_floats() - stride_, 0.0F);
    std::fill_n(staged + staged_floats() - stride_, stride_, 1.0F);
  }

  /// Input k of a pixel's window is staged[offsets()[k] + pixel * step()]. Those from the depth on are 1.
  const int* offsets() const { return offsets_.data(); }
  int64_t step() const { return step_; }

  /// Stages a segment's inputs and returns its output pixels.
  Span stage(int64_t segment, float* staged) const {
    const auto& [rows, columns] = problem_.window;
    const int64_t line = segment / columns_.count();
    const Span pixels = columns_[segment % columns_.count()];
    const int64_t row_size = columns.inputs * problem_.channels;
    const int64_t left = columns.input(pixels.first) * problem_.channels;
    const int64_t right = columns.input(pixels.end() - 1, columns.size) * problem_.channels;
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t count = std::min(right, row_size) - begin;
    const float* const image = problem_.x + line / rows.outputs * rows.inputs * row_size;
    for (int64_t tap = 0; tap < rows.size; ++tap, staged += stride_) {
      const int64_t row = rows.input(line % rows.outputs, tap);
      int64_t i = 0;
      if (rows.contains(row)) {
        const float* const from = image + row * row_size + begin;
        for (; i < begin - left; i += kLanes) store(0.0F, staged + i);
        for (i = 0; i < count; i += kLanes) store(load(from + i, count - i), staged + begin - left + i);
        i += begin - left;
      }
      for (; i < right - left; i += kLanes) store(0.0F, staged + i);
    }
    return {line * columns.outputs + pixels.first, pixels.count};
  }

 private:
  const ConvProblem& problem_;
  Pieces columns_;
  int64_t step_;
  int64_t stride_;
  std::array<int, kFewChannelsDepth + kStripWeights> offsets_;
};

class Forward {
 public:
  explicit Forward(const ConvProblem& problem)
      : problem_(problem),
        segments_(problem),
        tasks_(cut_for_workers(problem, segments_.count(), segments_.longest() * problem.partial_size(), 1, 1)),
        packed_(round_up(packed_size(problem.depth(), problem.filters), kLine)) {}

  int64_t floats() const {
    return packed_ + segments_.staged_floats() * std::min<int64_t>(problem_.workers, tasks_.count());
  }

  void run() const {
    const ConvProblem& p = problem_;
    pack({p.kernel, p.filters}, p.depth(), p.filters, p.workspace);
    parallel_for(p.workers, tasks_.count(), [&](int64_t task, int worker) {
      float* const staged = p.workspace + packed_ + worker * segments_.staged_floats();
      segments_.prepare(staged);
      for (int64_t segment = tasks_[task].first; segment < tasks_[task].end(); ++segment) {
        const Span pixels = segments_.stage(segment, staged);
        for (int64_t first = 0; first < p.filters; first += kTileColumns) {
          with_tile_vectors(p.filters - first, [&](auto vectors) { run_panel<vectors>(staged, pixels, first); });
        }
        if (p.activation == Activation::Tanh) apply_tanh(p.y + pixels.first * p.filters, pixels.count * p.filters);
      }
    });
  }

 private:
  template <int Vectors>
  void run_panel(const float* staged, Span pixels, int64_t first) const {
    const int64_t filters = problem_.filters;
    const int64_t depth = problem_.depth();
    const int64_t step = segments_.step();
    const int* const offsets = segments_.offsets();
    const float* const weights = problem_.workspace + first * depth;
    const Floats least = problem_.activation == Activation::Relu ? 0 : -kInfinity;
    std::array<Floats, Vectors> bias;
    for (int64_t v = 0, i = first; v < Vectors; ++v, i += kLanes) {
      bias[v] = problem_.bias != nullptr ? load(problem_.bias + i, filters - i) : 0.0F;
    }
    float* y = problem_.y + pixels.first * filters + first;
    const auto run_tile = [&](int64_t pixel, int64_t rows, int64_t columns) TRAINER_INLINED {
      Tile<kTileRows, Vectors> tile;
      tile.for_each([&](Floats& sum, int, int column) TRAINER_INLINED { sum = bias[column / kLanes]; });
      for (int64_t k = 0; k < depth; ++k) {
        tile.accumulate({staged + offsets[k] + pixel * step, step}, weights + k * kTileColumns, 0, 1);
      }
      tile.for_each([&](Floats& sum, int row, int column) TRAINER_INLINED {
        float* const to = y + (pixel + row) * filters + column;
        if (column % kLine == 0) prefetch(to, kWriteAhead);
        if (row < rows) store(at_least(sum, least), to, columns - column);
      });
    };
    int64_t pixel = 0;
    for (; first + Vectors * kLanes <= filters && pixel + kTileRows <= pixels.count; pixel += kTileRows) {
      run_tile(pixel, kTileRows, kTileColumns);
    }
    for (; pixel < pixels.count; pixel += kTileRows) run_tile(pixel, pixels.count - pixel, filters - first);
  }

  const ConvProblem& problem_;
  Segments segments_;
  Pieces tasks_;
  int64_t packed_;
};

/// The bias is one more weight, whose input is 1.
class WeightGradients {
 public:
  explicit WeightGradients(const ConvProblem& problem)
      : problem_(problem),
        segments_(problem),
        chunks_(pixel_chunks(problem).pieces),
        stride_(round_up(problem.filters, kLine)),
        sum_floats_(round_up(problem.depth() + 1, kStripWeights) * stride_),
        partials_(round_up(chunks_.count() * problem.partial_size(), kLine)) {
    share_.add(segments_.staged_floats());
    gradient_ = share_.add(segments_.longest() * problem.filters + kLine);
    sums_ = share_.add(sum_floats_);
  }

  int64_t floats() const { return partials_ + share_.floats * std::min<int64_t>(problem_.workers, chunks_.count()); }

  void run() const {
    const ConvProblem& p = problem_;
    parallel_for(p.workers, chunks_.count(), [&](int64_t chunk, int worker) {
      float* const share = p.workspace + partials_ + worker * share_.floats;
      segments_.prepare(share);
      std::fill_n(share + sums_, sum_floats_, 0.0F);
      for (int64_t segment = chunks_[chunk].first; segment < chunks_[chunk].end(); ++segment) {
        const Span pixels = segments_.stage(segment, share);
        gather_gradient(p, pixels, {0, p.filters}, share + gradient_);
        for (int64_t first = 0; first < p.filters; first += kTileColumns) {
          with_tile_vectors(p.filters - first, [&](auto vectors) { add_panel<vectors>(share, pixels, first); });
        }
      }
      for (int64_t k = 0; k <= p.depth(); ++k) {
        std::copy_n(share + sums_ + k * stride_, p.filters, p.workspace + chunk * p.partial_size() + k * p.filters);
      }
    });
    add_chunks(p, p.workspace, chunks_.count());
  }

 private:
  template <int Vectors>
  void add_panel(float* share, Span pixels, int64_t first) const {
    constexpr int kRows = Vectors == 1 ? kStripWeights : kStripWeights / 2;
    const int64_t filters = problem_.filters;
    const int64_t step = segments_.step();
    for (int64_t k = 0; k <= problem_.depth(); k += kRows) {
      // Meanwhile the strips take turns to fetch the next segment's gradient and output.
      const float* const fetched = k % (2 * kRows) == 0 && problem_.y != nullptr ? problem_.y : problem_.y_gradient;
      const int64_t next = pixels.end() * filters + first;
      std::array<const float*, kRows> inputs;
      for (int row = 0; row < kRows; ++row) inputs[row] = share + segments_.offsets()[k + row];
      float* const sums = share + sums_ + k * stride_ + first;
      Tile<kRows, Vectors> tile;
      tile.for_each([&](Floats& sum, int row, int column)
                        TRAINER_INLINED { sum = load(sums + row * stride_ + column); });
      const float* const gradient = share + gradient_ + first;
      for (int64_t pixel = 0; pixel < pixels.count; ++pixel) {
        prefetch(fetched, next + pixel * filters);
        tile.for_each([&](Floats& sum, int row, int column) TRAINER_INLINED {
          sum = fused(inputs[row][pixel * step], load(gradient + pixel * filters + column), sum);
        });
      }
      tile.for_each([&](Floats& sum, int row, int column)
                        TRAINER_INLINED { store(sum, sums + row * stride_ + column); });
    }
  }

  const ConvProblem& problem_;
  Segments segments_;
  Pieces chunks_;
  int64_t stride_;  // Between the rows of sums.
  int64_t sum_floats_;
  int64_t partials_;
  Layout share_;  // Each worker's, with the staged rows first.
  int64_t gradient_;
  int64_t sums_;
};

}  // namespace

ConvAlgorithm few_channels_forward() { return algorithm_of<Forward>(); }
ConvAlgorithm few_channels_weight_gradients() { return algorithm_of<WeightGradients>(); }

TRAINER_KERNELS_END
