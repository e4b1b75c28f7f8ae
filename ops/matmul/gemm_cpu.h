#pragma once

#include "ops/matmul/gemm_tile.h"
#include "trainer/ops/activation.h"

TRAINER_KERNELS_BEGIN

/// c = activation(a * b + bias), or with `accumulate` the same with each chain starting from c.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
  const float* bias = nullptr;
  Activation activation = Activation::Linear;
};

/// The floats of scratch memory that `gemm` needs for a product no larger than this. A multiple of 64.
int64_t gemm_scratch(int64_t columns, int64_t depth);

/// Whether it needs none, for this product or for whole tiles of it.
bool is_in_place(const Product& product);

/// On the calling thread. It reads b in place where that is faster, and otherwise packs it block by block.
void gemm(const Product& product, float* scratch);

/// The floats that `pack` writes.
TRAINER_INLINE int64_t packed_size(int64_t depth, int64_t columns) { return depth * round_up(columns, kTileColumns); }

/// Lays b out for `gemm_packed`: panels of kTileColumns, each [depth, kTileColumns], the last padded with zeros.
void pack(Matrix b, int64_t depth, int64_t columns, float* packed);

/// For a b that is used many times. `product.b.data` is what `pack` wrote, and its strides are not read.
void gemm_packed(const Product& product);

TRAINER_KERNELS_END
