#include <optional>

#include "core/allocator.h"
#include "core/tensor_state.h"
#include "cuda/kernels/epilogue.h"
#include "cuda/kernels/products.h"
#include "cuda/kernels/strided.cuh"
#include "ops/kernel/math.h"
#include "ops/matmul/launches.h"

// products.h has the order of the sums. An operand whose strides cuBLAS cannot take is first copied to the workspace.
// Bias and activation are a second pass.

namespace trainer::cuda {
namespace {

__global__ void finish(float* y, int64_t count, int64_t columns, const float* __restrict__ bias,
                       Activation activation) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    y[i] = scalar::activate(activation, bias != nullptr ? y[i] + bias[i % columns] : y[i]);
  }
}

/// The view as it lies, if cuBLAS can read that.
std::optional<Matrices> in_place(const View& view) {
  const int leading_axes = view.shape.rank() - 2;
  const Strided stack({nullptr, view.shape.slice(0, leading_axes), view.strides.slice(0, leading_axes)});
  const Matrices matrices{view.as(), view.strides[-2], view.strides[-1], stack.strides[0]};
  if (stack.rank > 1 || matrices.stack == 0 || !matrices.suits_cublas(view.shape[-2], view.shape[-1]))
    return std::nullopt;
  return matrices;
}

int64_t packed_bytes(const View& view) {
  return in_place(view) ? 0 : round_up(view.shape.elements() * element_size(view.dtype), kAlignment);
}

Matrices readable(const View& view, std::byte* room) {
  if (const std::optional<Matrices> matrices = in_place(view)) return *matrices;
  const View packed{room, view.shape, contiguous_strides(view.shape)};
  copy(view, packed);
  return *in_place(packed);
}

void multiply_operands(const Matmul& op, const Call& call) {
  const Shape& shape = call.outputs[0].shape;
  const int64_t depth = call.inputs[0].shape[-1];
  Gemm gemm{.rows = shape[-2],
            .columns = shape[-1],
            .depth = depth,
            .a = readable(call.inputs[0], call.workspace),
            .b = readable(call.inputs[1], call.workspace + packed_bytes(call.inputs[0])),
            .c = call.outputs[0].as(),
            .c_row = shape[-1],
            .c_stack = shape[-2] * shape[-1],
            .count = shape.slice(0, shape.rank() - 2).elements()};
  if (op.depth_chunk == 0) return multiply(gemm, call.determinism);

  // The whole chunks are a stack, and a shorter last one is a product of its own.
  gemm.depth = op.depth_chunk;
  gemm.count = depth / op.depth_chunk;
  gemm.a.stack = op.depth_chunk * gemm.a.column;
  gemm.b.stack = op.depth_chunk * gemm.b.row;
  if (gemm.count > 0) multiply(gemm, call.determinism);
  gemm.depth = depth % op.depth_chunk;
  if (gemm.depth == 0) return;
  gemm.a.data += gemm.count * gemm.a.stack;
  gemm.b.data += gemm.count * gemm.b.stack;
  gemm.c += gemm.count * gemm.c_stack;
  gemm.count = 1;
  multiply(gemm, call.determinism);
}

int64_t workspace(const Matmul& /*op*/, const Call& call) {
  return packed_bytes(call.inputs[0]) + packed_bytes(call.inputs[1]);
}

void run(const Matmul& op, const Call& call) {
  const View& output = call.outputs[0];
  const int64_t count = output.shape.elements();
  if (count == 0) return;
  if (call.inputs[0].shape[-1] == 0) {
    fill_with_zeros(output.as(), count);
  } else {
    multiply_operands(op, call);
  }
  add_bias_and_activate(output.as(), count / output.shape[-1], output.shape[-1], call.inputs[2].as(), op.activation);
}

const Registration<Matmul, run, workspace> kMatmul;

}  // namespace

void add_bias_and_activate(float* y, int64_t rows, int64_t columns, const float* bias, Activation activation) {
  if (bias == nullptr && activation == Activation::Linear) return;
  launch(finish, threads_for(rows * columns), y, rows * columns, columns, bias, activation);
}

}  // namespace trainer::cuda
