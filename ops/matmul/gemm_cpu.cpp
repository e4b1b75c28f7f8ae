#include "ops/matmul/gemm_cpu.h"

#include <algorithm>
#include <utility>

#include "ops/kernel/math.h"

// A block of b stays in the second cache while strips of six rows of a, each in the first, pass over it. Between
// blocks of depth the sums go through c, which leaves each output's chain of multiply-adds unbroken.

TRAINER_KERNELS_BEGIN
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;

/// One strip of rows across some panels of b.
struct Strip {
  Matrix a;
  const float* b;
  int64_t b_stride;
  int64_t panel_stride;
  int64_t depth;
  int64_t columns;
  float* c;
  int64_t c_stride;
  bool accumulate;
  const float* bias;
  bool relu;
};

/// With Whole, every lane lies inside c.
template <int Rows, int Vectors, bool Whole>
TRAINER_INLINE void multiply_tile(const Strip& strip, const float* b, int64_t first) {
  Tile<Rows, Vectors> tile;
  float* const c = strip.c + first;
  const int64_t c_stride = strip.c_stride;
  const int64_t last_lanes = Whole ? kLanes : strip.columns - first - int64_t{Vectors - 1} * kLanes;
  const auto lanes = [=](int column) __attribute__((always_inline)) {
    return column == (Vectors - 1) * kLanes ? last_lanes : kLanes;
  };
  if (strip.accumulate) {
    tile.for_each([&](Floats & sum, int row, int column)
                      __attribute__((always_inline)) { sum = load(c + row * c_stride + column, lanes(column)); });
  } else {
    tile.for_each([](Floats & sum, int, int) __attribute__((always_inline)) { sum = 0.0F; });
  }
  tile.accumulate(strip.a, b, strip.b_stride, strip.depth);
  if (strip.bias != nullptr) {
    std::array<Floats, Vectors> bias;
    for (int v = 0; v < Vectors; ++v) bias[v] = load(strip.bias + first + int64_t{v} * kLanes, lanes(v * kLanes));
    tile.for_each([&](Floats & sum, int, int column)
                      __attribute__((always_inline)) { sum = sum + bias[column / kLanes]; });
  }
  if (strip.relu) {
    tile.for_each([](Floats & sum, int, int) __attribute__((always_inline)) { sum = activate(Activation::Relu, sum); });
  }
  tile.for_each([&](Floats & sum, int row, int column)
                    __attribute__((always_inline)) { store(sum, c + row * c_stride + column, lanes(column)); });
}

/// The last panel, which needs at most `Vectors`.
template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_edge(const Strip& strip, const float* b, int64_t first) {
  if constexpr (Vectors > 1) {
    if (strip.columns - first <= int64_t{Vectors - 1} * kLanes)
      return multiply_edge<Rows, Vectors - 1>(strip, b, first);
  }
  multiply_tile<Rows, Vectors, false>(strip, b, first);
}

template <int Rows>
void multiply_strip(const Strip& strip) {
  const float* b = strip.b;
  int64_t first = 0;
  for (; first + kTileColumns <= strip.columns; first += kTileColumns, b += strip.panel_stride) {
    multiply_tile<Rows, kTileVectors, true>(strip, b, first);
  }
  if (first < strip.columns) multiply_edge<Rows, kTileVectors>(strip, b, first);
}

constexpr std::array kStripFunctions{multiply_strip<1>, multiply_strip<2>, multiply_strip<3>,
                                     multiply_strip<4>, multiply_strip<5>, multiply_strip<6>};
static_assert(kStripFunctions.size() == kTileRows);

void activate_rows(Activation activation, float* c, int64_t stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, c += stride) {
    for (int64_t j = 0; j < columns; j += kLanes)
      store(activate(activation, load(c + j, columns - j)), c + j, columns - j);
  }
}

/// All rows against one block of b, whose panels are laid out as `b_stride` and `panel_stride` say. With `a_scratch`, a
/// strip of a transposed a is first copied there, where its cache lines do not evict each other.
void multiply_block(const Product& block, int64_t b_stride, int64_t panel_stride, float* a_scratch) {
  const bool relu = block.activation == Activation::Relu;
  Strip strip{block.a, block.b.data,   b_stride,         panel_stride, block.depth, block.columns,
              block.c, block.c_stride, block.accumulate, block.bias,   relu};
  for (int64_t row = 0; row < block.rows;) {
    // The rows are shared out so that no strip is left with too few to hide the latency of a multiply-add.
    const int64_t left = block.rows - row;
    const int64_t rows = left >= int64_t{3} * kTileRows ? kTileRows : divide_up(left, divide_up(left, kTileRows));
    strip.a = block.a.from(row, 0);
    strip.c = block.c + row * block.c_stride;
    if (a_scratch != nullptr && left >= 8) {
      for (int64_t k = 0; k < block.depth; ++k) std::memcpy(a_scratch + 8 * k, strip.a.at(0, k), 8 * sizeof(float));
      strip.a = {a_scratch, 1, 8};
    }
    kStripFunctions[rows - 1](strip);
    if (!relu && block.activation != Activation::Linear) {
      activate_rows(block.activation, strip.c, block.c_stride, rows, block.columns);
    }
    row += rows;
  }
}

Product block_of(const Product& product, int64_t column, int64_t columns, int64_t k, int64_t depth) {
  const bool last = k + depth == product.depth;
  return {.rows = product.rows,
          .columns = columns,
          .depth = depth,
          .a = product.a.from(0, k),
          .b = product.b.from(k, column),
          .c = product.c + column,
          .c_stride = product.c_stride,
          .accumulate = product.accumulate || k > 0,
          .bias = last && product.bias != nullptr ? product.bias + column : nullptr,
          .activation = last ? product.activation : Activation::Linear};
}

/// Packing costs a pass over b. It pays when many rows reuse it, or when b's own rows would evict each other.
bool worth_packing(const Product& product) {
  if (product.b.column_stride != 1) return true;
  if (product.rows <= kTileRows || product.b.row_stride <= kTileColumns) return false;
  return product.rows > 48 || product.b.row_stride % 512 == 0;
}

bool worth_packing_a(const Product& product) {
  return product.a.row_stride == 1 && product.a.column_stride >= 128 && product.columns >= 64;
}

/// Of equal blocks.
int64_t block_depth(int64_t depth, int64_t most) {
  return divide_up(depth, std::max<int64_t>(1, divide_up(depth, most)));
}

}  // namespace

bool is_in_place(const Product& product) {
  return !worth_packing(product) && !worth_packing_a(product) && product.columns % kLanes == 0;
}

void pack(Matrix b, int64_t depth, int64_t columns, float* packed) {
  if (b.column_stride == 1) {
    const int64_t whole = columns / kTileColumns * kTileColumns;
    // Several rows at a time: single lines that lie a whole panel apart would often evict each other.
    for (int64_t first = 0; first < depth; first += 8) {
      const int64_t rows = std::min<int64_t>(8, depth - first);
      for (int64_t j = 0; j < whole; j += kTileColumns) {
        const float* from = b.at(first, j);
        float* to = packed + j * depth + first * kTileColumns;
        for (int64_t k = 0; k < rows; ++k, from += b.row_stride, to += kTileColumns) {
          for (int64_t v = 0; v < kTileColumns; v += kLanes) store(load(from + v), to + v);
        }
      }
      for (int64_t k = first; k < first + rows && whole < columns; ++k) {
        for (int64_t v = 0, j = whole; v < kTileColumns; v += kLanes, j += kLanes) {
          store(j < columns ? load(b.at(k, j), columns - j) : Floats(0.0F),
                packed + whole * depth + k * kTileColumns + v);
        }
      }
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kTileColumns, packed += depth * kTileColumns) {
    const int64_t width = std::min<int64_t>(kTileColumns, columns - j);
    if (width < kTileColumns) std::fill_n(packed, depth * kTileColumns, 0.0F);
    if (b.row_stride == 1) {
      transpose(b.at(0, j), b.column_stride, packed, kTileColumns, width, depth);
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < width; ++i) packed[k * kTileColumns + i] = *b.at(k, j + i);
    }
  }
}

void gemm_packed(const Product& product) {
  const int64_t panel_stride = product.depth * kTileColumns;
  const int64_t depth_step = block_depth(product.depth, 2 * kBlockDepth);
  const int64_t step = round_up(kBlockDepth * kBlockColumns / std::max<int64_t>(depth_step, 1) + 1, kTileColumns);
  for (int64_t column = 0; column < product.columns; column += step) {
    int64_t k = 0;
    do {
      const int64_t depth = std::min(depth_step, product.depth - k);
      Product block = block_of(product, column, std::min(step, product.columns - column), k, depth);
      block.b.data = product.b.data + column * product.depth + k * kTileColumns;
      multiply_block(block, kTileColumns, panel_stride, nullptr);
      k += depth;
    } while (k < product.depth);
  }
}

int64_t gemm_scratch(int64_t columns, int64_t depth) {
  depth = std::min(depth, kBlockDepth);
  return round_up(packed_size(depth, std::min(columns, kBlockColumns)) + 8 * depth, 64);
}

void gemm(const Product& product, float* scratch) {
  const bool packs_b = worth_packing(product);
  const bool packs_a = worth_packing_a(product);
  const int64_t depth_step = block_depth(product.depth, kBlockDepth);
  float* const a_scratch =
      packs_a ? scratch + packed_size(depth_step, std::min(product.columns, kBlockColumns)) : nullptr;
  for (int64_t column = 0; column < product.columns; column += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, product.columns - column);
    // Columns that are read in place fill whole vectors. The others are packed.
    const int64_t in_place = packs_b ? 0 : columns % kLanes == 0 ? columns : columns / kTileColumns * kTileColumns;
    int64_t k = 0;
    do {  // Once even with no depth, to write the bias.
      const int64_t depth = std::min(depth_step, product.depth - k);
      if (in_place > 0) {
        multiply_block(block_of(product, column, in_place, k, depth), product.b.row_stride, kTileColumns, a_scratch);
      }
      if (in_place < columns) {
        Product block = block_of(product, column + in_place, columns - in_place, k, depth);
        pack(block.b, depth, block.columns, scratch);
        block.b.data = scratch;
        multiply_block(block, kTileColumns, depth * kTileColumns, a_scratch);
      }
      k += depth;
    } while (k < product.depth);
  }
}

TRAINER_KERNELS_END
