#include "ops/kernel/blocks_cpu.h"
#include "ops/kernel/convert.h"
#include "ops/layout/launches.h"

TRAINER_KERNELS_BEGIN
namespace {

/// Whether the source is a stack of float matrices that each lie column by column.
bool is_transposed(const Strided& from) {
  return from.dtype == DType::Float32 && (from.rank == 2 || from.rank == 3) && from.strides[from.rank - 2] == 1;
}

/// In squares, so that each cache line on both sides is used whole.
void copy_transposed(const Call& call, const Strided& from, float* to) {
  constexpr int64_t kSide = 32;
  const int64_t rows = from.sizes[from.rank - 2];
  const int64_t columns = from.sizes[from.rank - 1];
  const int64_t stride = from.strides[from.rank - 1];
  const int64_t bands = divide_up(rows, kSide);
  const int64_t matrices = from.rank == 3 ? from.sizes[0] : 1;
  const int64_t squares = divide_up(columns, kSide);  // Of a band.
  const int64_t grain = divide_up(kParallelElements, std::min(rows, kSide) * std::min(columns, kSide));
  parallel_ranges(call.workers, matrices * bands * squares, grain, [&](int64_t begin, int64_t end) {
    for (int64_t square = begin; square < end; ++square) {
      const int64_t matrix = square / squares / bands;
      const int64_t row = square / squares % bands * kSide;
      const int64_t column = square % squares * kSide;
      transpose(static_cast<const float*>(from.data) + matrix * from.strides[0] + column * stride + row, stride,
                to + (matrix * rows + row) * columns + column, columns, std::min(kSide, columns - column),
                std::min(kSide, rows - row));
    }
  });
}

void copy(const Call& call, const Strided& from) {
  const Strided to(call.outputs[0]);
  if (call.outputs[0].shape.elements() == 0) return;
  if (to.is_contiguous() && to.dtype == DType::Float32 && is_transposed(from)) {
    return copy_transposed(call, from, static_cast<float*>(to.data));
  }
  visit_dtype(to.dtype, [&]<class T>(T) {
    for_each_block(call, [&](int64_t begin, int64_t count) {
      if (to.is_contiguous()) return from.copy_out(begin, count, static_cast<T*>(to.data) + begin);
      Block<T> buffer;
      to.copy_in(begin, count, from.read(begin, count, buffer.data()));
    });
  });
}

void run_copy(const Copy& /*op*/, const Call& call) { copy(call, Strided(call.inputs[0])); }

void run_fill(const Fill& op, const Call& call) {
  const View& output = call.outputs[0];
  alignas(uint64_t) std::array<std::byte, sizeof op.element> element;
  std::memcpy(element.data(), &op.element, sizeof op.element);
  copy(call, Strided({element.data(), {output.shape.elements()}, {0}, output.dtype, true}));
}

/// A thin band of a transposed matrix would use little of each cache line.
RowCut cut_copy(const Copy& /*op*/, const Call& call) {
  const Strided from(call.inputs[0]);
  return from.rank == 2 && is_transposed(from) ? RowCut() : kByElement;
}

const Registration<Copy, run_copy, nullptr, cut_copy> kCopy;
const Registration<Fill, run_fill, nullptr, kByElement> kFill;

}  // namespace
TRAINER_KERNELS_END
