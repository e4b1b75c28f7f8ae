#include "cuda/kernels/chains.cuh"
#include "cuda/kernels/products.h"
#include "cuda/kernels/tiled.cuh"

namespace trainer::cuda {
namespace {

__global__ void sum_chunks(const float* __restrict__ x, scalar::Chunks chunks, int64_t columns,
                           float* __restrict__ sums) {
  for (int64_t i = first_index(); i < chunks.count() * columns; i += grid_threads()) {
    const scalar::Span rows = chunks[i / columns];
    const float* const values = x + rows.first * columns + i % columns;
    sums[i] = chain<Reduce::Kind::Sum>(rows.count, [=](int64_t row) { return values[row * columns]; });
  }
}

}  // namespace

void multiply(const Gemm& gemm, Determinism determinism) {
  if (determinism == Determinism::Invariant) return multiply_in_chunks(gemm, in_one_chunk(gemm.depth));
  context().cublas.multiply(gemm, determinism, context().stream);
}

void multiply_in_chunks(const Gemm& gemm, const scalar::Chunks& chunks) {
  const Matrices starts{gemm.accumulate ? gemm.c : nullptr, gemm.c_row, 1, gemm.c_stack};
  multiply_tiled({gemm.count, gemm.rows, gemm.columns, chunks}, rows_of(gemm.a), columns_of(gemm.b),
                 StoredSums{starts, gemm.c, gemm.c_row, gemm.c_stack});
}

void add_chunks(const float* partial_sums, int64_t chunks, int64_t count, float* sums) {
  if (chunks == 0) return fill_with_zeros(sums, count);
  launch(sum_chunks, threads_for(count), partial_sums, in_one_chunk(chunks), count, sums);
}

void sum_rows_in_chunks(const float* x, const scalar::Chunks& chunks, int64_t columns, float* sums, float* scratch) {
  launch(sum_chunks, threads_for(chunks.count() * columns), x, chunks, columns, scratch);
  add_chunks(scratch, chunks.count(), columns, sums);
}

}  // namespace trainer::cuda
