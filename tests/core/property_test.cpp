#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "core/allocator.h"
#include "core/arena.h"
#include "tests/support/array.h"
#include "trainer/error.h"
#include "trainer/ops.h"

namespace trainer::test {
namespace {

void check(void (*property)()) {
  setenv("RC_PARAMS", "seed=1 max_success=200", 0);
  EXPECT_TRUE(rc::check(property));
}

/// From `low` to `high`, both included.
int64_t pick(int64_t low, int64_t high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

TEST(Property, BuffersThatLiveAtOnceNeverOverlap) {
  check([] {
    std::vector<Lifetime> lifetimes(pick(0, 30));
    for (Lifetime& lifetime : lifetimes) {
      const int64_t first = pick(0, 20);
      lifetime = {pick(0, 3000), first, first + pick(0, 6)};
    }
    const ArenaLayout layout = lay_out_arena(lifetimes);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      const int64_t end = layout.offsets[i] + lifetimes[i].bytes;
      RC_ASSERT(layout.offsets[i] % kAlignment == 0 && end <= layout.bytes);
      for (size_t j = 0; j < i; ++j) {
        const bool at_once = lifetimes[i].first <= lifetimes[j].last && lifetimes[j].first <= lifetimes[i].last;
        const bool overlap =
            std::max(layout.offsets[i], layout.offsets[j]) < std::min(end, layout.offsets[j] + lifetimes[j].bytes);
        RC_ASSERT(!(at_once && overlap));
      }
    }
  });
}

/// A view and a plain array that go through the same changes.
struct Twins {
  void swap() {
    const auto a = static_cast<int>(pick(0, view.rank() - 1));
    const auto b = static_cast<int>(pick(0, view.rank() - 1));
    const auto swapped = [&](const Shape& s) { return s.with(a, s[b]).with(b, s[a]); };
    view = swap_axes(view, a, b);
    array = Array::generate(swapped(array.shape), [&](const Shape& i) { return array[swapped(i)]; });
  }

  void cut() {
    const auto axis = static_cast<int>(pick(0, view.rank() - 1));
    const int64_t start = pick(0, view.dim(axis) - 1);
    const int64_t step = pick(1, 2) * (2 * pick(0, 1) - 1);
    const int64_t count = 1 + (step > 0 ? view.dim(axis) - 1 - start : start) / std::abs(step);
    view = slice(view, axis, {.start = start, .step = step});
    array = Array::generate(array.shape.with(axis, count),
                            [&](const Shape& i) { return array[i.with(axis, start + step * i[axis])]; });
  }

  void regroup() {
    Shape shape;
    int64_t left = view.elements();
    for (int64_t axes = pick(0, 3); axes > 0; --axes) {
      const int64_t size = pick(1, 6);
      shape.push_back(left % size == 0 ? size : 1);
      left /= shape[-1];
    }
    array.shape = shape.append({left});
    view = reshape(view, array.shape);
  }

  void repeat() {
    Shape shape = array.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] == 1 ? pick(1, 2) : shape[axis];
    view = broadcast_to(view, shape);
    array = Array::generate(shape, [&](const Shape& i) { return array.broadcast_at(i); });
  }

  Tensor view;
  Array array;
};

TEST(Property, ChainsOfViewsShowTheRightElementsAndSendGradientsBack) {
  check([] {
    const Shape shape{pick(1, 4), pick(1, 6), pick(1, 6)};
    const Tensor x = reshape(arange(shape.elements(), DType::Float32), shape).set_requires_grad();
    Twins twins{x, Array(x)};
    for (int64_t changes = pick(1, 6); changes > 0; --changes) {
      (twins.*std::array{&Twins::swap, &Twins::cut, &Twins::regroup, &Twins::repeat}[pick(0, 3)])();
    }
    RC_ASSERT(relative_error(Array(twins.view + 0), twins.array) == 0.0);
    Array uses(shape);  // Each element's value is its place in x.
    for (const double place : twins.array.values) ++uses.values[static_cast<size_t>(place)];
    RC_ASSERT(relative_error(Array(gradients(sum(twins.view), x)[0]), uses) == 0.0);
  });
}

/// Up to four axes, of which one may be empty, and one long enough for whole vectors and a remainder.
Shape any_shape() {
  Shape shape;
  for (int64_t axes = pick(0, 4); axes > 0; --axes) shape.push_back(pick(1, 3));
  for (const int64_t size : {int64_t{0}, pick(4, 40)}) {
    if (shape.rank() > 0 && pick(0, size == 0 ? 5 : 1) == 0) shape[static_cast<int>(pick(0, shape.rank() - 1))] = size;
  }
  return shape;
}

/// One that broadcasts to `whole`.
Shape part_of(const Shape& whole) {
  Shape shape = whole.slice(static_cast<int>(pick(0, 1) * pick(0, whole.rank())));
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = pick(0, 2) == 0 ? 1 : shape[axis];
  return shape;
}

/// NumPy's rule, or nothing where two sizes clash.
std::optional<Shape> joint_shape(const std::vector<Shape>& shapes) {
  Shape joint;
  for (const Shape& shape : shapes) {
    while (joint.rank() < shape.rank()) joint = Shape{1}.append(joint);
    for (int axis = -shape.rank(); axis < 0; ++axis) {
      if (joint[axis] == 1) joint[axis] = shape[axis];
      if (shape[axis] != 1 && shape[axis] != joint[axis]) return std::nullopt;
    }
  }
  return joint;
}

/// Of the values 1, 2 and 4, with which every result below is exact. It may be transposed, reversed or have gaps.
Tensor any_operand(const Shape& shape) {
  std::minstd_rand random(pick(1, 1000));
  const auto filled = [&](const Shape& sizes) {
    std::vector<float> values(sizes.elements());
    for (float& value : values) value = static_cast<float>(1U << random() % 3);
    return Tensor(sizes, values);
  };
  if (shape.rank() == 0) return filled(shape);
  const auto a = static_cast<int>(pick(0, shape.rank() - 1));
  const auto b = static_cast<int>(pick(0, shape.rank() - 1));
  const int64_t step = std::array{1, -1, 2}[pick(0, 2)];
  const Shape wide = shape.with(a, shape[a] * std::abs(step));
  return slice(swap_axes(filled(wide.with(a, wide[b]).with(b, wide[a])), a, b), a, {.step = step});
}

/// A function of two operands, and perhaps of a condition.
struct Broadcasting {
  Tensor (*function)(const Tensor& a, const Tensor& b, const Tensor& c);
  /// The value, and its slopes in `a` and in `b`.
  std::array<double, 3> (*reference)(double a, double b, double c);
  bool has_condition = false;
};

Broadcasting any_broadcasting() {
  using Three = std::array<double, 3>;
  using In = const Tensor&;
  const std::vector<Broadcasting> all{{[](In a, In b, In) { return a + b; },
                                       [](double a, double b, double) {
                                         return Three{a + b, 1, 1};
                                       }},
                                      {[](In a, In b, In) { return a - b; },
                                       [](double a, double b, double) {
                                         return Three{a - b, 1, -1};
                                       }},
                                      {[](In a, In b, In) { return a * b; },
                                       [](double a, double b, double) {
                                         return Three{a * b, b, a};
                                       }},
                                      {[](In a, In b, In) { return a / b; },
                                       [](double a, double b, double) {
                                         return Three{a / b, 1 / b, -a / b / b};
                                       }},
                                      {[](In a, In b, In) { return maximum(a, b); },
                                       [](double a, double b, double) {
                                         return a == b ? Three{a, 0.5, 0.5} : a > b ? Three{a, 1, 0} : Three{b, 0, 1};
                                       }},
                                      {[](In a, In b, In) { return where(a < b, a, b); },
                                       [](double a, double b, double) {
                                         return a < b ? Three{a, 1, 0} : Three{b, 0, 1};
                                       }},
                                      {[](In a, In b, In c) { return where(c > 1, a, b); },
                                       [](double a, double b, double c) {
                                         return c > 1 ? Three{a, 1, 0} : Three{b, 0, 1};
                                       },
                                       true}};
  return all[pick(0, std::ssize(all) - 1)];
}

TEST(Property, OperandsBroadcastByNumpysRuleAndGradientsSumBack) {
  check([] {
    const Broadcasting operation = any_broadcasting();
    const Shape whole = any_shape();
    const Tensor a = any_operand(part_of(whole)).set_requires_grad();
    const Tensor b = any_operand(part_of(whole)).set_requires_grad();
    const Tensor c = any_operand(operation.has_condition ? part_of(whole) : Shape());
    const Shape shape = joint_shape({a.shape(), b.shape(), c.shape()}).value();
    const Tensor arriving = any_operand(shape);

    const std::array inputs{Array(a), Array(b), Array(c), Array(arriving)};
    std::array slopes{Array(a.shape()), Array(b.shape())};
    const Array expected = Array::generate(shape, [&](const Shape& i) {
      const auto parts =
          operation.reference(inputs[0].broadcast_at(i), inputs[1].broadcast_at(i), inputs[2].broadcast_at(i));
      for (const int k : {0, 1}) slopes[k].values[slopes[k].broadcast_position(i)] += parts[k + 1] * inputs[3][i];
      return parts[0];
    });
    const Tensor result = operation.function(a, b, c);
    RC_ASSERT(relative_error(Array(result), expected) == 0.0);
    const Tensors found = gradients(result, {a, b}, {.output_gradient = arriving});
    for (const int k : {0, 1}) RC_ASSERT(relative_error(Array(found[k]), slopes[k]) == 0.0);
  });
}

TEST(Property, ShapesThatClashAreAShapeError) {
  check([] {
    const Broadcasting operation = any_broadcasting();
    const Tensor a = ones(any_shape());
    const Tensor b = ones(any_shape());
    const Tensor c = ones(operation.has_condition ? any_shape() : Shape());
    const std::optional<Shape> shape = joint_shape({a.shape(), b.shape(), c.shape()});
    if (shape) {
      RC_ASSERT(operation.function(a, b, c).shape() == *shape);
    } else {
      RC_ASSERT_THROWS_AS(operation.function(a, b, c), ShapeError);
    }
    if (joint_shape({a.shape(), b.shape()}) != b.shape()) RC_ASSERT_THROWS_AS(broadcast_to(a, b.shape()), ShapeError);
    if (a.elements() != b.elements()) RC_ASSERT_THROWS_AS(reshape(a, b.shape()), ShapeError);
  });
}

}  // namespace
}  // namespace trainer::test
