#include <cmath>

#include "tests/ops/cases/case.h"
#include "tests/ops/cases/reference.h"

namespace trainer::test {
namespace {

Array reference_product(const Array& a, const Array& b, const Shape& leading) {
  const int rank = leading.rank();
  const int64_t depth = a.shape[-1];
  const int64_t columns = b.shape[-1];
  return Array::generate(leading.append({a.shape[-2], columns}), [&](const Shape& index) {
    const auto first = [&](const Array& x, int64_t row, int64_t column) {
      return x.broadcast_position(index.slice(0, rank).append({row, column}));
    };
    if (depth == 0) return 0.0;
    const double* row = a.values.data() + first(a, index[-2], 0);
    const double* column = b.values.data() + first(b, 0, index[-1]);
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * column[k * columns];
    return sum;
  });
}

Case product(const std::string& name, const Shape& a, const Shape& b, const Shape& leading = {}) {
  return {"matmul_" + name,
          {{a}, {b}},
          [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; },
          [=](const Arrays& x) { return Arrays{reference_product(x[0], x[1], leading)}; }};
}

Case dense_layer(const std::string& name, const Shape& input, int64_t units, Activation activation) {
  const double limit = 2 / std::sqrt(input[-1]);
  return {"dense_" + name,
          {{.shape = input, .batched = true}, {{input[-1], units}, -limit, limit}, {{units}}},
          [=](const Tensors& x) { return Tensors{dense(x[0], x[1], x[2], activation)}; },
          [=](const Arrays& x) {
            Array y = reference_product(x[0], x[1], input.slice(0, input.rank() - 2));
            for (size_t i = 0; i < y.values.size(); ++i) y.values[i] += x[2].values[i % units];
            return Arrays{reference_activation(activation, y)};
          }};
}

Array reshaped(Array array, const Shape& shape) {
  array.shape = shape;
  return array;
}

std::vector<Case> rows() {
  return {
      product("one_element", {1, 1}, {1, 1}),
      product("odd", {7, 13}, {13, 19}),
      product("whole_tiles", {12, 8}, {8, 64}),
      product("several_blocks", {53, 261}, {261, 271}),
      product("few_rows_wide", {3, 9}, {9, 531}),
      product("power_of_two_stride", {9, 5}, {5, 512}),
      product("large_squares", {131, 37}, {37, 70}),
      product("one_column", {301, 17}, {17, 1}),
      product("no_depth", {3, 0}, {0, 5}),
      product("no_rows", {0, 4}, {4, 5}),
      product("stacked", {5, 3, 7}, {5, 7, 9}, {5}),
      product("stacked_many", {150, 9, 11}, {150, 11, 10}, {150}),
      product("broadcast_stacks", {2, 1, 3, 7}, {3, 7, 5}, {2, 3}),
      {"matmul_vectors",
       {{{7}}, {{3, 7, 7}}},
       [](const Tensors& x) {
         return Tensors{matmul(x[0], x[1]), matmul(x[1], x[0]), matmul(x[0], x[0])};
       },
       [](const Arrays& x) {
         const Array row = reshaped(x[0], {1, 7});
         const Array column = reshaped(x[0], {7, 1});
         return Arrays{reshaped(reference_product(row, x[1], {3}), {3, 7}),
                       reshaped(reference_product(x[1], column, {3}), {3, 7}),
                       reshaped(reference_product(row, column, {}), {})};
       }},
      dense_layer("linear", {5, 3}, 1, Activation::Linear),
      dense_layer("relu_long_batch", {33, 17, 21}, 35, Activation::Relu),
      dense_layer("tanh_deep", {11, 301}, 67, Activation::Tanh),
      dense_layer("sigmoid", {7, 9}, 5, Activation::Sigmoid),
      dense_layer("softmax", {7, 9}, 11, Activation::Softmax),
  };
}

const CaseFamily kFamily(rows);

}  // namespace
}  // namespace trainer::test
