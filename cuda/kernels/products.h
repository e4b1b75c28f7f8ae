#pragma once

#include "cuda/cublas.h"
#include "ops/kernel/pieces.h"

// Matrix products, and long sums in the CPU's order. Our own product gives each output one chain of fused multiply-adds
// in ascending order.

namespace trainer::cuda {

/// Queues our own product under Determinism::Invariant. Otherwise cuBLAS multiplies, in an order that follows from the
/// shapes, the layouts and the card.
void multiply(const Gemm& gemm, Determinism determinism);

/// Queues our own product over each of the `chunks` of the depth. c is a stack of [count, chunks] matrices. Any size
/// may be 0, and a and b may have any strides.
void multiply_in_chunks(const Gemm& gemm, const scalar::Chunks& chunks);

/// Queues the sum of a contiguous [chunks, count], from 0 in ascending order.
void add_chunks(const float* partial_sums, int64_t chunks, int64_t count, float* sums);

/// Queues the sum of the rows of a contiguous x: each of the `chunks` from 0 in ascending order, and then `add_chunks`.
/// `scratch` is [chunks, columns].
void sum_rows_in_chunks(const float* x, const scalar::Chunks& chunks, int64_t columns, float* sums, float* scratch);

}  // namespace trainer::cuda
