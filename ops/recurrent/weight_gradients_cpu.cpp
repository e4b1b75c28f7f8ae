#include "ops/recurrent/weight_gradients_cpu.h"

// A task sums one rectangle of one kernel's gradient over one chunk of samples. Block by block, it gathers the samples'
// x or previous h, packs their gate gradients, and carries each chain on. The chunks are then added in order.

TRAINER_KERNELS_BEGIN
namespace {

using Op = RecurrentBackward;

// A block of both operands stays in the second cache.
constexpr int64_t kBlockSamples = 96;
constexpr int64_t kMostPieceSize = 288;
// Multiply-adds below which a task is not worth handing to another thread.
constexpr int64_t kTaskWork = 1 << 17;

/// The size of equal pieces, no larger than about `most`.
int64_t even_piece(int64_t size, int64_t most, int64_t multiple) {
  return size == 0 ? multiple : round_up(divide_up(size, divide_up(size, most)), multiple);
}

}  // namespace

struct WeightGradients::Piece {
  int side;
  int64_t chunk;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

WeightGradients::WeightGradients(const Sequence& sequence, int64_t sample_chunk, int64_t rotation, const Call& call,
                                 Places& shared)
    : sequence_(sequence),
      call_(call),
      sample_chunk_(sample_chunk),
      rotation_(rotation),
      chunks_(divide_up(sequence.batch * sequence.time, sample_chunk)),
      stride_(spread_stride(sequence.width + kLanes)) {
  for (int index = 0; index < 2; ++index) {
    Side& side = sides_[index];
    const View& kernel = call.outputs[Op::kKernelGradient + index];
    side.kernel_rows = kernel.present ? kernel.shape[0] : 0;
    side.rows = side.kernel_rows + (call.outputs[Op::kBiasGradient].present && index < sequence.cell.biases ? 1 : 0);
    side.partial_sums = shared.take(chunks_ * side.rows * stride_);
  }
  cut_work();
  const int64_t block = std::min(kBlockSamples, sample_chunk);
  inputs_ = own_.take(block * spread_stride(std::max(sides_[0].piece_rows, sides_[1].piece_rows)));
  packed_gates_ = own_.take(packed_size(block, piece_columns_));
}

int64_t WeightGradients::chunk_tasks() const {
  return divide_up(sequence_.width, piece_columns_) * (sides_[0].pieces() + sides_[1].pieces());
}

void WeightGradients::cut_work() {
  // Smaller pieces gather and pack the same samples more often, so they shrink only until the threads have enough.
  for (int64_t most = kMostPieceSize;; most = most * 2 / 3) {
    piece_columns_ = even_piece(sequence_.width, most, kTileColumns);
    for (Side& side : sides_) side.piece_rows = even_piece(side.rows, most, kTileRows);
    const bool enough = chunks_ % call_.workers == 0 || chunks_ * chunk_tasks() >= int64_t{3} * call_.workers;
    if (enough || most < 64) break;
  }
  const int64_t weights = (sides_[0].rows + sides_[1].rows) * sequence_.width;
  const int64_t worth = sequence_.batch * sequence_.time / divide_up(kTaskWork, weights + 1);
  workers_ = static_cast<int>(std::clamp<int64_t>(std::min(worth, chunks_ * chunk_tasks()), 1, call_.workers));
}

float* WeightGradients::partial_sums(int side, int64_t chunk, int64_t row) const {
  return reinterpret_cast<float*>(call_.workspace) + sides_[side].partial_sums +
         (chunk * sides_[side].rows + row) * stride_;
}

void WeightGradients::gather(const Piece& piece, int64_t first_sample, int64_t samples, float* to) const {
  const Sequence& sequence = sequence_;
  const int64_t count = std::min(piece.rows, sides_[piece.side].kernel_rows - piece.row);
  const int64_t stride = spread_stride(piece.rows);
  int64_t row = first_sample / sequence.time;
  int64_t position = first_sample % sequence.time;
  for (int64_t sample = first_sample; sample < first_sample + samples; ++sample, to += stride) {
    const float* from = piece.side == 0 ? row_of(call_.inputs[Op::kX], sample, sequence.features)
                                        : call_.inputs[Op::kSaved].as() + sequence.state_offset(0) +
                                              sequence.saved_offset(sequence.position(position), row);
    copy_floats(sequence.is_live(sample) ? from + piece.row : nullptr, to, count);
    if (count < piece.rows) to[count] = 1;
    if (++position == sequence.time) {
      position = 0;
      ++row;
    }
  }
}

void WeightGradients::sum_piece(const Piece& piece, Matrix gates, float* own) const {
  const int64_t begin = piece.chunk * sample_chunk_;
  const int64_t end = std::min(begin + sample_chunk_, sequence_.batch * sequence_.time);
  const int64_t block = even_piece(end - begin, kBlockSamples, 1);
  // Rows are padded, and what the padding adds up to is never read.
  const int64_t columns = round_up(piece.columns, kLanes);
  for (int64_t sample = begin; sample < end; sample += block) {
    const int64_t samples = std::min(block, end - sample);
    gather(piece, sample, samples, own + inputs_);
    pack(gates.from(sample, piece.column + (piece.side == 0 ? rotation_ : 0)), samples, columns, own + packed_gates_);
    gemm_packed({.rows = piece.rows,
                 .columns = columns,
                 .depth = samples,
                 .a = Matrix{own + inputs_, spread_stride(piece.rows)}.transposed(),
                 .b = {own + packed_gates_, 0},
                 .c = partial_sums(piece.side, piece.chunk, piece.row) + piece.column,
                 .c_stride = stride_,
                 .accumulate = sample > begin});
  }
}

void WeightGradients::add_chunks(int side, int64_t row) const {
  const int64_t width = sequence_.width;
  const int64_t chunk_stride = sides_[side].rows * stride_;
  float* const result = row < sides_[side].kernel_rows ? row_of(call_.outputs[Op::kKernelGradient + side], row, width)
                                                       : row_of(call_.outputs[Op::kBiasGradient], side, width);
  if (chunks_ == 0) return copy_floats(nullptr, result, width);
  const auto add = [&, chunks = chunks_](const float* from, float* to, int64_t count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      Floats sum = 0.0F;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) sum = sum + load(from + chunk * chunk_stride + i);
      store(sum, to + i, count - i);
    }
  };
  const float* const sums = partial_sums(side, 0, row);
  const int64_t rotation = side == 0 ? 0 : rotation_;
  add(sums + rotation, result, width - rotation);
  add(sums, result + width - rotation, rotation);
}

void WeightGradients::run(Matrix gates, float* scratch, int64_t scratch_stride) const {
  const int64_t tasks = chunk_tasks();
  if (tasks == 0) return;
  const int64_t row_pieces = sides_[0].pieces() + sides_[1].pieces();
  parallel_for(workers_, chunks_ * tasks, [&](int64_t task, int worker) {
    const int side = task % row_pieces < sides_[0].pieces() ? 0 : 1;
    const int64_t row = (task % row_pieces - side * sides_[0].pieces()) * sides_[side].piece_rows;
    const int64_t column = task % tasks / row_pieces * piece_columns_;
    sum_piece({.side = side,
               .chunk = task / tasks,
               .row = row,
               .rows = std::min(sides_[side].piece_rows, sides_[side].rows - row),
               .column = column,
               .columns = std::min(piece_columns_, sequence_.width - column)},
              gates, scratch + worker * scratch_stride);
  });
  parallel_ranges(workers_, sides_[0].rows + sides_[1].rows, divide_up(1 << 13, (chunks_ + 1) * sequence_.width),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t row = begin; row < end; ++row) {
                      const int side = row < sides_[0].rows ? 0 : 1;
                      add_chunks(side, row - side * sides_[0].rows);
                    }
                  });
}

TRAINER_KERNELS_END
