#include "ops/conv/winograd_transforms_cpu.h"
#include "ops/matmul/gemm_tile.h"

// Winograd's F(4x4, 3x3) and F(2x2, 5x5), with a quarter and a third of the multiply-adds. The result is cut into
// tiles, counted through all images. A block of a few dozen tiles is transformed, multiplied and transformed back
// while it is in cache. The two gradients share their patches, so both come from one pass over the tensors.
// winograd_formulas.h has the order of the sums.

TRAINER_KERNELS_BEGIN
namespace winograd {
namespace {

constexpr int64_t kBlockTiles = 6 * kTileRows;
constexpr int64_t kWidestGroup = 64;

/// Fetches what later blocks will read and write, a few lines at a time between products, so that memory is busy while
/// the arithmetic is.
class Lookahead {
 public:
  void add(const float* tensor, int64_t begin, int64_t end) {
    if (tensor == nullptr || begin >= end) return;
    streams_[count_++] = {tensor, begin, end};
    floats_ += end - begin;
  }

  /// `steps` is more than the number of tensors.
  void spread_over(int64_t steps) { pace_ = divide_up(floats_, (steps - count_) * kLine) * kLine; }

  TRAINER_INLINE void step() {
    if (count_ == 0) return;
    Stream& stream = streams_[count_ - 1];
    const int64_t end = std::min(stream.next + pace_, stream.end);
    for (int64_t i = stream.next; i < end; i += kLine) prefetch(stream.tensor, i);
    stream.next = end;
    count_ -= end == stream.end ? 1 : 0;
  }

 private:
  struct Stream {
    const float* tensor;
    int64_t next;
    int64_t end;
  };
  std::array<Stream, 4> streams_;
  int count_ = 0;
  int64_t floats_ = 0;
  int64_t pace_ = 0;
};

/// c = a * b in whole vectors and an even number of rows, at least four. The rest is padding.
struct PaddedProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  const float* b;
  int64_t b_stride;
  int64_t panel_stride;  ///< Between b's panels of kTileColumns.
  float* c;
  int64_t c_stride;
  bool accumulate;
};

int64_t padded_rows(int64_t rows) { return std::max<int64_t>(round_up(rows, 2), 4); }

template <int Rows, int Vectors>
TRAINER_INLINE void multiply_tile(const PaddedProduct& product, int64_t row, const float* b, float* c) {
  Tile<Rows, Vectors> tile;
  const int64_t stride = product.c_stride;
  c += row * stride;
  if (product.accumulate) {
    tile.for_each([&](Floats& sum, int i, int j) TRAINER_INLINED { sum = load(c + i * stride + j); });
  } else {
    tile.for_each([](Floats& sum, int, int) TRAINER_INLINED { sum = 0.0F; });
  }
  tile.accumulate(product.a.from(row, 0), b, product.b_stride, product.depth);
  tile.for_each([&](Floats& sum, int i, int j) TRAINER_INLINED { store(sum, c + i * stride + j); });
}

template <int Vectors>
TRAINER_INLINE void multiply_panel(const PaddedProduct& product, const float* b, float* c, Lookahead& lookahead) {
  const int64_t rows = padded_rows(product.rows);
  int64_t row = 0;
  for (; rows - row == 6 || rows - row >= 10; row += 6) {
    lookahead.step();
    multiply_tile<6, Vectors>(product, row, b, c);
  }
  for (; row < rows; row += 4) {
    lookahead.step();
    multiply_tile<4, Vectors>(product, row, b, c);
  }
}

TRAINER_INLINE void multiply(const PaddedProduct& product, Lookahead& lookahead) {
  const float* b = product.b;
  for (int64_t j = 0; j < product.columns; j += kTileColumns, b += product.panel_stride) {
    with_tile_vectors(product.columns - j, [&](auto vectors) TRAINER_INLINED {
      multiply_panel<vectors>(product, b, product.c + j, lookahead);
    });
  }
}

/// An odd number of cache lines, so that the planes of one tile fall into different sets.
int64_t plane_stride(int64_t floats) { return (divide_up(floats, kLine) | 1) * kLine; }

/// One launch: `source_` is convolved into `result_`, which in the backward pass is the input's gradient.
template <bool Backward>
class Plan {
 public:
  explicit Plan(const ConvProblem& problem) : problem_(problem), taps_(static_cast<int>(problem.window.rows.size)) {
    const Window& window = problem.window;
    x_ = {const_cast<float*>(problem.x), window.rows.inputs, window.columns.inputs, problem.channels};
    const Images y{Backward ? const_cast<float*>(problem.y_gradient) : problem.y, window.rows.outputs,
                   window.columns.outputs, problem.filters};
    source_ = Backward ? Source{y, taps_ - 1 - window.rows.margin, problem.activation, problem.y}
                       : Source{x_, window.rows.margin};
    result_ = Backward ? Images{problem.x_gradient, x_.height, x_.width, x_.channels} : y;
    convolves_ = !Backward || problem.wants_input_gradient;
    learns_ = Backward && problem.wants_weight_gradients;
    depth_ = source_.images.channels;
    tile_rows_ = divide_up(result_.height, outputs_for(taps_));
    tile_columns_ = divide_up(result_.width, outputs_for(taps_));
    cut_work();
    lay_out();
  }

  int64_t floats() const { return shared_.floats + share_.floats * std::min<int64_t>(problem_.workers, tasks()); }

  void run() const {
    if (convolves_ && !streams_weights_) {
      parallel_ranges(problem_.workers, groups_.count() * weight_pieces(), 4, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) transform_weights(i / weight_pieces(), i % weight_pieces(), nullptr);
      });
    }
    parallel_for(problem_.workers, tasks(), [&](int64_t task, int worker) {
      run_task(task % chunks_.count(), task / chunks_.count(),
               problem_.workspace + shared_.floats + worker * share_.floats);
    });
    if (learns_) add_chunks(problem_, problem_.workspace + partials_, chunks_.count());
  }

 private:
  int64_t tasks() const { return chunks_.count() * groups_.count(); }

  void cut_work() {
    const int64_t tiles = problem_.batch * tile_rows_ * tile_columns_;
    // Weights that outweigh the images would make a round trip through memory. A task then transforms its own group's
    // just before it uses them, for all tiles.
    const int64_t groups = divide_up(result_.channels, kWidestGroup);
    const bool suits_streaming = tiles <= 2 * result_.channels && kPlanes * depth_ * result_.channels > 1 << 19 &&
                                 4 * groups >= 3 * round_up(groups, problem_.workers);
    chunks_ = Backward ? tile_chunks(problem_, tiles)
              : suits_streaming
                  ? Pieces{tiles, tiles}
                  : cut_for_workers(problem_, tiles, 4 * problem_.partial_size(), kBlockTiles / 2, kTileRows);
    groups_ = cut_channels(problem_, result_.channels, kWidestGroup, chunks_.count());
    streams_weights_ = convolves_ && suits_streaming && chunks_.count() == 1;
  }

  void lay_out() {
    panels_ = divide_up(groups_.size, kTileColumns);
    panel_columns_ = std::min<int64_t>(groups_.size, kTileColumns);
    weight_plane_ = plane_stride(panels_ * depth_ * panel_columns_);
    shared_.add(convolves_ && !streams_weights_ ? groups_.count() * kPlanes * weight_plane_ : 0);
    partials_ = shared_.add(learns_ ? chunks_.count() * problem_.partial_size() : 0);

    const int64_t patch_row = spread_stride(depth_);
    const int64_t tile_row = spread_stride(groups_.size);
    share_.add(strip_floats(depth_));
    own_weights_ = share_.add(streams_weights_ ? kPlanes * weight_plane_ : 0);
    if (Backward) {
      patches_ = place(kBlockTiles, patch_row);
      tiles_ = place(kBlockTiles, tile_row);
      sums_ = place(learns_ ? groups_.size : 0, patch_row);
      totals_ = share_.add(depth_);
    } else {
      // A plane's products take the place of the plane before, which is still in the first cache.
      const int64_t stride = plane_stride(kBlockTiles * std::max(patch_row, tile_row));
      tiles_ = {share_.add((kPlanes + 1) * stride), tile_row, stride};
      patches_ = {tiles_.offset + stride, patch_row, stride};
    }
  }

  /// Planes in a worker's share of the workspace.
  struct Place {
    int64_t offset;
    int64_t row_stride;
    int64_t plane_stride;

    Planes in(float* share) const { return {share + offset, row_stride, plane_stride}; }
  };

  Place place(int64_t rows, int64_t row_stride) {
    const int64_t stride = plane_stride(rows * row_stride);
    return {share_.add(kPlanes * stride), row_stride, stride};
  }

  /// [plane, panel, depth, panel's columns]
  float* weights(int64_t group, float* share) const {
    return streams_weights_ ? share + own_weights_ : problem_.workspace + group * kPlanes * weight_plane_;
  }

  /// Of each group.
  int64_t weight_pieces() const { return panels_ * divide_up(depth_, kLine); }

  void transform_weights(int64_t group, int64_t piece, float* share) const {
    const Span depth = Pieces{depth_, kLine}[piece / panels_];
    const int64_t panel = piece % panels_;
    const Span columns = Pieces{groups_[group].count, kTileColumns}[panel];
    transform_kernel(
        problem_, Backward, depth, {groups_[group].first + columns.first, columns.count},
        {weights(group, share) + (panel * depth_ + depth.first) * panel_columns_, panel_columns_, weight_plane_});
  }

  /// The rest of a tile's row, from that tile on.
  Run run_at(int64_t tile) const {
    const int64_t line = tile / tile_columns_;
    const int64_t column = tile % tile_columns_;
    return {line / tile_rows_, line % tile_rows_ * outputs_for(taps_), column * outputs_for(taps_),
            tile_columns_ - column, taps_};
  }

  /// Calls `visit(run, its first tile's place in the block)`.
  template <class Visit>
  void for_each_run(Span block, int64_t longest, const Visit& visit) const {
    for (int64_t done = 0; done < block.count;) {
      Run run = run_at(block.first + done);
      run.tiles = std::min({run.tiles, longest, block.count - done});
      visit(run, done);
      done += run.tiles;
    }
  }

  /// Runs one row of tiles ahead of the next block, through each tensor in the order of its addresses.
  Lookahead look_beyond(Span block) const {
    Lookahead lookahead;
    const Run from = run_at(block.end() + tile_columns_);
    const Run to = run_at(block.end() + tile_columns_ + kBlockTiles);
    const auto add = [&](const float* tensor, const Images& images, int64_t shift) {
      const auto position = [&](const Run& run) {
        const int64_t pixel =
            std::min((run.row + shift) * images.width + run.column * outputs_for(taps_), images.height * images.width);
        return std::min(images.offset(run.image, 0, pixel), images.offset(problem_.batch, 0, 0));
      };
      lookahead.add(tensor, position(from), position(to));
    };
    add(source_.images.data, source_.images, taps_ - 1 - source_.margin);
    add(source_.output, source_.images, taps_ - 1 - source_.margin);
    if (groups_.count() == 1) {
      add(result_.data, result_, 0);
      add(learns_ ? x_.data : nullptr, x_, 0);
    }
    const auto steps = [](int64_t rows, int64_t columns) {
      return divide_up(rows, kTileRows) * divide_up(columns, kTileColumns);
    };
    lookahead.spread_over(
        kPlanes * ((convolves_ ? steps(block.count, groups_.size) : 0) + (learns_ ? steps(groups_.size, depth_) : 0)));
    return lookahead;
  }

  __attribute__((noinline)) void multiply_planes(Span block, int64_t group, float* share, bool first) const {
    Lookahead lookahead = look_beyond(block);
    const int64_t channels = groups_[group].count;
    for (int plane = 0; plane < kPlanes; ++plane) {
      const float* const patches = share + patches_.offset + plane * patches_.plane_stride;
      float* const tiles = share + tiles_.offset + plane * tiles_.plane_stride;
      if (Backward && learns_) {
        multiply({.rows = channels,
                  .columns = depth_,
                  .depth = block.count,
                  .a = {tiles, 1, tiles_.row_stride},
                  .b = patches,
                  .b_stride = patches_.row_stride,
                  .panel_stride = kTileColumns,
                  .c = share + sums_.offset + plane * sums_.plane_stride,
                  .c_stride = sums_.row_stride,
                  .accumulate = !first},
                 lookahead);
      }
      if (convolves_) {
        multiply({.rows = block.count,
                  .columns = channels,
                  .depth = depth_,
                  .a = {patches, patches_.row_stride},
                  .b = weights(group, share) + plane * weight_plane_,
                  .b_stride = panel_columns_,
                  .panel_stride = depth_ * panel_columns_,
                  .c = tiles,
                  .c_stride = tiles_.row_stride,
                  .accumulate = false},
                 lookahead);
      }
    }
  }

  void run_task(int64_t chunk, int64_t group, float* share) const {
    const Span tiles = chunks_[chunk];
    const Span channels = groups_[group];
    const Epilogue epilogue = Backward ? Epilogue{} : Epilogue{problem_.bias, problem_.activation};
    float* const totals = learns_ && group == 0 ? share + totals_ : nullptr;
    if (totals != nullptr) std::fill_n(totals, round_up(depth_, kLine), 0.0F);
    clear_strip(depth_, share);
    for (int64_t piece = 0; streams_weights_ && piece < weight_pieces(); ++piece)
      transform_weights(group, piece, share);
    const Pieces blocks = Pieces::at_most(divide_up(tiles.count, kBlockTiles), tiles.count, kTileRows);
    for (int64_t index = 0; index < blocks.count(); ++index) {
      const Span block{tiles.first + blocks[index].first, blocks[index].count};
      for_each_run(block, longest_run(depth_), [&](const Run& run, int64_t row) {
        transform_patches(source_, run, share, patches_.in(share).from_row(row), totals);
      });
      if (learns_) {
        for_each_run(block, kBlockTiles, [&](const Run& run, int64_t row) {
          transform_tiles(x_, run, channels, tiles_.in(share).from_row(row));
        });
      }
      multiply_planes(block, group, share, index == 0);
      if (!convolves_) continue;
      for_each_run(block, kBlockTiles, [&](const Run& run, int64_t row) {
        write_tiles(tiles_.in(share).from_row(row), epilogue, run, channels, result_);
        if (!Backward) restore_blanks(source_, epilogue, run, channels, result_);
      });
    }
    if (!learns_) return;
    float* const partial = problem_.workspace + partials_ + chunk * problem_.partial_size();
    write_kernel_gradient(sums_.in(share), problem_, channels, partial);
    if (totals != nullptr) std::copy_n(totals, depth_, partial + problem_.depth() * problem_.filters);
  }

  const ConvProblem& problem_;
  int taps_;
  Images x_;
  Source source_;
  Images result_;
  bool convolves_;
  bool learns_;    // Whether it makes the weights' gradients.
  int64_t depth_;  // The source's channels.
  int64_t tile_rows_;
  int64_t tile_columns_;

  Pieces chunks_;  // Of tiles.
  Pieces groups_;  // Of the result's channels. A task is a chunk and a group.

  bool streams_weights_;
  Layout shared_;  // The transformed weights come first, unless they are streamed.
  int64_t panels_;
  int64_t panel_columns_;
  int64_t weight_plane_;
  int64_t partials_;

  Layout share_;  // Each worker's. The strip comes first.
  int64_t own_weights_;
  Place patches_;
  Place tiles_;         // The input's tiles, and then the products.
  Place sums_ = {};     // The kernel's gradient.
  int64_t totals_ = 0;  // The bias's.
};

}  // namespace
}  // namespace winograd

ConvAlgorithm winograd_forward() { return algorithm_of<winograd::Plan<false>>(); }
ConvAlgorithm winograd_backward() { return algorithm_of<winograd::Plan<true>>(); }

TRAINER_KERNELS_END
