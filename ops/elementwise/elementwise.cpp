#include "trainer/ops/elementwise.h"

#include <array>
#include <cmath>

#include "core/primitives.h"
#include "ops/elementwise/apply.h"
#include "ops/logits.h"
#include "trainer/ops/create.h"

namespace trainer {
namespace {

template <class Formula>
Tensor apply_stepwise(const Tensor& x) {
  return with_gradient(Formula::kName, formula_value<Formula>(x), x, {},
                       [](Backward& backward) { backward.set(0, zeros(backward.gradient().shape())); });
}

template <class Formula>
Tensor add_or_subtract(const Tensor& a, const Tensor& b) {
  return with_gradient(Formula::kName, formula_value<Formula>({a, b}), {a, b}, {},
                       [left = a.shape(), right = b.shape()](Backward& backward) {
                         if (backward.needs(0)) backward.set(0, sum_to(backward.gradient(), left));
                         if (!backward.needs(1)) return;
                         const Tensor summed = sum_to(backward.gradient(), right);
                         backward.set(1, std::is_same_v<Formula, formulas::Add> ? summed : -summed);
                       });
}

/// A large transposed matrix is copied first, in squares. Read row by row, each element would cost a cache line.
Tensor by_rows(const Tensor& x) {
  const bool is_transposed = x.rank() == 2 && x.strides()[0] == 1 && x.strides()[1] > 1 && x.dim(0) > 1;
  return is_transposed && x.elements() >= 1 << 18 ? plain_floats(x) : x;
}

/// By squaring, which is exact wherever the result is a small whole number.
Tensor whole_power(const Tensor& base, int exponent) {
  if (exponent == 1) return base;
  const Tensor squared = square(whole_power(base, exponent / 2));
  return exponent % 2 == 0 ? squared : squared * base;
}

}  // namespace

Tensor run_map(const Operation& operation, TensorList operands) {
  Shape shape = operands.front().shape();
  for (const Tensor& operand : operands.subspan(1)) shape = broadcast_shapes(operation.name, shape, operand.shape());
  std::array<Tensor, 3> views;
  for (size_t i = 0; i < operands.size(); ++i) views.at(i) = broadcast_view(by_rows(operands[i]), shape);
  Tensor result = empty(shape);
  launch(operation, {}, std::span<const Tensor>(views).first(operands.size()), result);
  return result;
}

Tensor apply_unary(const Operation& value, const Operation& gradient, bool keeps_output, const Tensor& x) {
  const Tensor y = run_map(value, x);
  return with_gradient(value.name, y, x, keeps_output ? y : x, [&gradient](Backward& backward) {
    backward.set(0, run_map(gradient, {backward.gradient(), backward.saved(0)}));
  });
}

Tensor apply_binary(const Operation& value, const Operation& left, const Operation& right, const Tensor& a,
                    const Tensor& b) {
  return with_gradient(value.name, run_map(value, {a, b}), {a, b}, {a, b}, [&left, &right](Backward& backward) {
    for (const int input : {0, 1}) {
      if (!backward.needs(input)) continue;
      const Tensor each =
          run_map(input == 0 ? left : right, {backward.gradient(), backward.saved(0), backward.saved(1)});
      backward.set(input, sum_to(each, backward.saved(input).shape()));
    }
  });
}

Tensor gradient_before_activation(Activation activation, const Tensor& gradient, const Tensor& output) {
  if (activation == Activation::Linear) return gradient;
  return run_map(activation == Activation::Relu ? map_operation<scalar::GradientMap<formulas::Relu, 0>>()
                                                : map_operation<scalar::GradientMap<formulas::Tanh, 0>>(),
                 {gradient, output});
}

Tensor add_gradients(const Tensor& a, const Tensor& b) { return formula_value<formulas::Add>({a, b}); }

Tensor operator+(const Operand& a, const Operand& b) { return add_or_subtract<formulas::Add>(a.tensor(), b.tensor()); }

Tensor operator-(const Operand& a, const Operand& b) {
  return add_or_subtract<formulas::Subtract>(a.tensor(), b.tensor());
}

Tensor operator*(const Operand& a, const Operand& b) {
  const std::array<Tensor, 2> factors{a.tensor(), b.tensor()};
  const TensorList both = std::span<const Tensor>(factors);
  // Each factor is kept only if the other needs a gradient.
  return with_gradient(
      "multiply", formula_value<formulas::Multiply>(both), both,
      {factors[1].requires_grad() ? factors[0] : Tensor(), factors[0].requires_grad() ? factors[1] : Tensor()},
      [shapes = std::array{factors[0].shape(), factors[1].shape()}](Backward& backward) {
        for (const int input : {0, 1}) {
          if (!backward.needs(input)) continue;
          backward.set(input, sum_to(backward.gradient() * backward.saved(1 - input), shapes[input]));
        }
      });
}

Tensor operator-(const Tensor& x) {
  return with_gradient("negative", formula_value<formulas::Negative>(x), x, {},
                       [](Backward& backward) { backward.set(0, -backward.gradient()); });
}

Tensor pow(const Operand& base, const Operand& exponent) {
  if (exponent.is_number()) {
    const long double power = exponent.number();
    if (power == 0.5L) return sqrt(base.tensor());
    if (power == std::floor(power) && power >= 2 && power <= 16)
      return whole_power(base.tensor(), static_cast<int>(power));
    if (power == 1) return base * 1;
    if (power == -1) return 1 / base;
  }
  return apply<formulas::Power>(base.tensor(), exponent.tensor());
}

Tensor operator/(const Operand& a, const Operand& b) { return apply<formulas::Divide>(a.tensor(), b.tensor()); }
Tensor maximum(const Operand& a, const Operand& b) { return apply<formulas::Maximum>(a.tensor(), b.tensor()); }
Tensor minimum(const Operand& a, const Operand& b) { return apply<formulas::Minimum>(a.tensor(), b.tensor()); }
Tensor squared_difference(const Operand& a, const Operand& b) {
  return apply<formulas::SquaredDifference>(a.tensor(), b.tensor());
}

Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  if (low.is_number() && high.is_number() && low.number() > high.number()) {
    fail<UsageError>("clip: the lower bound {} is above the upper bound {}", low.number(), high.number());
  }
  return minimum(maximum(x, low), high);
}

Tensor abs(const Tensor& x) { return apply<formulas::Abs>(x); }
Tensor square(const Tensor& x) { return apply<formulas::Square>(x); }
Tensor sqrt(const Tensor& x) { return apply<formulas::Sqrt>(x); }
Tensor rsqrt(const Tensor& x) { return apply<formulas::Rsqrt>(x); }
Tensor exp(const Tensor& x) { return apply<formulas::Exp>(x); }
Tensor expm1(const Tensor& x) { return apply<formulas::Expm1>(x); }
Tensor log(const Tensor& x) { return apply<formulas::Log>(x); }
Tensor log1p(const Tensor& x) { return apply<formulas::Log1p>(x); }
Tensor sin(const Tensor& x) { return apply<formulas::Sin>(x); }
Tensor cos(const Tensor& x) { return apply<formulas::Cos>(x); }
Tensor erf(const Tensor& x) { return apply<formulas::Erf>(x); }
Tensor tanh(const Tensor& x) { return apply<formulas::Tanh>(x); }
Tensor relu(const Tensor& x) { return apply<formulas::Relu>(x); }
Tensor softplus(const Tensor& x) { return apply<formulas::Softplus>(x); }
Tensor sigmoid(const Tensor& x) { return remember_logits(apply<formulas::Sigmoid>(x), Activation::Sigmoid, x); }

Tensor sign(const Tensor& x) { return apply_stepwise<formulas::Sign>(x); }
Tensor floor(const Tensor& x) { return apply_stepwise<formulas::Floor>(x); }
Tensor ceil(const Tensor& x) { return apply_stepwise<formulas::Ceil>(x); }
Tensor round(const Tensor& x) { return apply_stepwise<formulas::Round>(x); }

}  // namespace trainer
