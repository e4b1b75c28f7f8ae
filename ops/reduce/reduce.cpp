#include "trainer/ops/reduce.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "ops/operands.h"
#include "ops/reduce/launches.h"
#include "trainer/ops/compare.h"
#include "trainer/ops/create.h"
#include "trainer/ops/elementwise.h"
#include "trainer/ops/layout.h"

namespace trainer {
namespace {

// No chain of additions is longer than this, so rounding grows with the logarithm of a long sum's length.
constexpr int64_t kChain = 256;

struct Reduction {
  Reduction(const Shape& shape, const Axes& axes, ReduceOptions options) : mask(axes.resolve(shape)) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      kept.push_back(reduces(axis) ? 1 : shape[axis]);
      if (reduces(axis)) count *= shape[axis];
      if (!reduces(axis) || options.keepdims) result.push_back(kept[axis]);
    }
  }
  bool reduces(int axis) const { return (mask >> axis & 1U) != 0; }

  unsigned mask;
  Shape kept;  // With the reduced axes as 1.
  Shape result;
  int64_t count = 1;
};

/// `x` as a contiguous [outer, count, inner], with the reduced axes gathered where the last of them was.
Tensor gathered_axes(const Tensor& x, const Reduction& reduction) {
  int end = x.rank();
  while (end > 0 && !reduction.reduces(end - 1)) --end;
  Shape order;
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < end; ++axis) {
      if (reduction.reduces(axis) == reduced) order.push_back(axis);
    }
  }
  for (int axis = end; axis < x.rank(); ++axis) order.push_back(axis);
  const Shape shape{reduction.kept.slice(0, end).elements(), reduction.count, reduction.kept.slice(end).elements()};
  const Tensor plain = plain_floats(std::is_sorted(order.begin(), order.end()) ? x : transpose(x.detach(), order));
  return strided_view(plain, shape, contiguous_strides(shape));
}

Tensor reduce(Reduce::Kind kind, const Tensor& x, const Reduction& reduction, float divisor = 1) {
  Tensor partial = gathered_axes(x, reduction);
  const int64_t chunk = partial.dim(2) == 1 ? kChain * kSumLanes : kChain;
  do {
    const int64_t chunks = std::max<int64_t>(1, divide_up(partial.dim(1), chunk));
    const Tensor next = empty(partial.shape().with(1, chunks));
    launch(Reduce{kind, chunk, chunks == 1 ? divisor : 1}, partial, next);
    partial = next;
  } while (partial.dim(1) > 1);
  return strided_view(partial, reduction.result, contiguous_strides(reduction.result));
}

void check_not_empty(std::string_view name, const Tensor& x, int64_t count) {
  if (count == 0)
    fail<ShapeError>("{}: the tensor has the shape {}, so there is nothing to take it over", name, x.shape());
}

Tensor scaled_sum(const char* name, const Tensor& x, const Reduction& reduction, float divisor) {
  return with_gradient(name, reduce(Reduce::Kind::Sum, x, reduction, divisor), x, {},
                       [kept = reduction.kept, shape = x.shape(), divisor](Backward& backward) {
                         const Tensor gradient = reshape(backward.gradient(), kept);
                         backward.set(0, broadcast_view(divisor == 1 ? gradient : gradient / divisor, shape));
                       });
}

Tensor extreme(const char* name, Reduce::Kind kind, const Tensor& x, const Axes& axes, ReduceOptions options) {
  const Reduction reduction(x.shape(), axes, options);
  check_not_empty(name, x, reduction.count);
  const Tensor y = reduce(kind, x, reduction);
  return with_gradient(name, y, x, {x, y}, [kept = reduction.kept, axes](Backward& backward) {
    const Tensor ties = equal(cast(backward.saved(0), DType::Float32), reshape(backward.saved(1), kept));
    backward.set(0, ties * (reshape(backward.gradient(), kept) / sum(ties, axes, {.keepdims = true})));
  });
}

Tensor arg_extreme(const char* name, bool largest, const Tensor& x, int axis) {
  check_not_empty(name, x, x.dim(axis));
  Tensor result = empty(without_axis(x.shape(), axis), DType::Int64);
  launch(ArgExtreme{largest}, reshape(plain_floats(x.detach()), around_axis(x.shape(), axis)), result);
  return result;
}

}  // namespace

unsigned Axes::resolve(const Shape& shape) const {
  if (!axes_) return (1U << shape.rank()) - 1;
  unsigned mask = 0;
  for (const int64_t axis : *axes_) {
    const unsigned bit = 1U << shape.resolve(static_cast<int>(std::clamp<int64_t>(axis, INT32_MIN, INT32_MAX)));
    if ((mask & bit) != 0) fail<ShapeError>("axis {} of {} is named twice", axis, shape);
    mask |= bit;
  }
  return mask;
}

Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return scaled_sum("sum", x, Reduction(x.shape(), axes, options), 1);
}

Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options) {
  const Reduction reduction(x.shape(), axes, options);
  check_not_empty("mean", x, reduction.count);
  return scaled_sum("mean", x, reduction, static_cast<float>(reduction.count));
}

Tensor variance(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return mean(squared_difference(x, mean(x, axes, {.keepdims = true})), axes, options);
}

Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return extreme("max", Reduce::Kind::Max, x, axes, options);
}

Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return extreme("min", Reduce::Kind::Min, x, axes, options);
}

Tensor any(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return sum(cast(x, DType::Bool), axes, options) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return logical_not(any(logical_not(x), axes, options));
}

Tensor argmax(const Tensor& x, int axis) { return arg_extreme("argmax", true, x, axis); }
Tensor argmin(const Tensor& x, int axis) { return arg_extreme("argmin", false, x, axis); }

}  // namespace trainer
