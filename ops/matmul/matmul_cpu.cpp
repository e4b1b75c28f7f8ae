#include <algorithm>

#include "ops/matmul/gemm_cpu.h"
#include "ops/matmul/launches.h"

// Each task is a rectangle of one output matrix at its whole depth, so how the work is cut changes no bit.

TRAINER_KERNELS_BEGIN
namespace {

// Multiply-adds below which a task is not worth handing to another thread.
constexpr int64_t kTaskWork = kLanes << 14;

struct Cut {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t task_rows;
  int64_t task_columns;

  int64_t row_pieces() const { return divide_up(rows, task_rows); }
  int64_t column_pieces() const { return divide_up(columns, task_columns); }
  int64_t tasks() const { return matrices * row_pieces() * column_pieces(); }
  /// A vector's lanes cost the same whether they are used or not.
  int64_t task_work() const { return task_rows * round_up(task_columns, kLanes) * (depth + 8); }
};

Cut cut_work(const Matmul& op, const Call& call) {
  const Shape& shape = call.outputs[0].shape;
  Cut cut{.matrices = shape.slice(0, shape.rank() - 2).elements(),
          .rows = shape[-2],
          .columns = shape[-1],
          .depth = op.depth_chunk > 0 ? op.depth_chunk : call.inputs[0].shape[-1],
          .task_rows = std::max<int64_t>(shape[-2], 1),
          .task_columns = std::max<int64_t>(shape[-1], 1)};
  // Every task packs its columns of b anew, so only large work is cut finer than one task for each thread.
  while (call.workers > 1 && cut.task_work() >= 2 * kTaskWork && cut.tasks() < int64_t{4} * call.workers &&
         (cut.tasks() % call.workers != 0 || cut.task_work() > 1 << 27)) {
    if (cut.task_columns > kTileColumns && (cut.task_columns > cut.task_rows || cut.task_columns >= 512)) {
      cut.task_columns = round_up(divide_up(cut.task_columns, 2), kTileColumns);
    } else if (cut.task_rows > kTileRows) {
      cut.task_rows = divide_up(cut.task_rows, 2);
    } else {
      break;
    }
  }
  return cut;
}

int64_t column_stride(const View& view) { return view.shape[-1] == 1 ? 1 : view.strides[-1]; }

/// One matrix of a stack whose leading axes have any strides.
Matrix matrix_of(const View& view, int64_t index) {
  int64_t offset = 0;
  for (int axis = view.shape.rank() - 3; axis >= 0; --axis) {
    offset += index % view.shape[axis] * view.strides[axis];
    index /= view.shape[axis];
  }
  return {view.as() + offset, view.strides[-2], column_stride(view)};
}

/// The floats of each worker.
int64_t scratch_floats(const Cut& cut, const Call& call) {
  const auto layout = [](const View& view) { return Matrix{nullptr, view.strides[-2], column_stride(view)}; };
  if (is_in_place({cut.task_rows, cut.columns, cut.depth, layout(call.inputs[0]), layout(call.inputs[1]), nullptr, 0}))
    return 0;
  return gemm_scratch(cut.task_columns, cut.depth);
}

int64_t workspace(const Matmul& op, const Call& call) {
  const Cut cut = cut_work(op, call);
  return std::min<int64_t>(call.workers, cut.tasks()) * scratch_floats(cut, call) * 4;
}

void run(const Matmul& op, const Call& call) {
  const Cut cut = cut_work(op, call);
  const View& bias = call.inputs[2];
  const int64_t scratch = scratch_floats(cut, call);
  const int64_t group = divide_up(kTaskWork, cut.task_work());
  parallel_for(call.workers, divide_up(cut.tasks(), group), [&](int64_t first, int worker) {
    for (int64_t task = first * group; task < std::min(cut.tasks(), (first + 1) * group); ++task) {
      const int64_t column = task % cut.column_pieces() * cut.task_columns;
      const int64_t row = task / cut.column_pieces() % cut.row_pieces() * cut.task_rows;
      const int64_t matrix = task / cut.column_pieces() / cut.row_pieces();
      const int64_t k = matrix * op.depth_chunk;
      gemm({.rows = std::min(cut.task_rows, cut.rows - row),
            .columns = std::min(cut.task_columns, cut.columns - column),
            .depth = std::min(cut.depth, call.inputs[0].shape[-1] - k),
            .a = matrix_of(call.inputs[0], matrix).from(row, k),
            .b = matrix_of(call.inputs[1], matrix).from(k, column),
            .c = call.outputs[0].as() + (matrix * cut.rows + row) * cut.columns + column,
            .c_stride = cut.columns,
            .bias = bias.present ? bias.as() + column : nullptr,
            .activation = op.activation},
           reinterpret_cast<float*>(call.workspace) + worker * scratch);
    }
  });
}

/// Every band reads all of b, which must stay in cache.
RowCut cut_rows(const Matmul& op, const Call& call) {
  const Shape& b = call.inputs[1].shape;
  return op.depth_chunk == 0 && b.rank() == 2 && b.elements() <= 1 << 15 ? kByRow<1, 2> : RowCut();
}

const Registration<Matmul, run, workspace, cut_rows> kMatmul;

}  // namespace
TRAINER_KERNELS_END
