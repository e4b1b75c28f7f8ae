#include "tests/support/array.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace trainer::test {
namespace {

template <class T>
bool same_floats(const Tensor& x, const Tensor& y) {
  const std::vector<T> left = x.to_vector<T>();
  const std::vector<T> right = y.to_vector<T>();
  return std::equal(left.begin(), left.end(), right.begin(), [](T p, T q) {
    return std::isnan(p) ? std::isnan(q) : p == q && std::signbit(p) == std::signbit(q);
  });
}

}  // namespace

Array Array::generate(const Shape& shape, const std::function<double(const Shape&)>& element) {
  Array array(shape);
  size_t next = 0;
  for_each_index(shape, [&](const Shape& index) { array.values[next++] = element(index); });
  return array;
}

int64_t Array::position(const Shape& index) const {
  if (index.rank() != shape.rank()) throw std::out_of_range(to_string(index) + " in " + to_string(shape));
  int64_t flat = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis])
      throw std::out_of_range(to_string(index) + " in " + to_string(shape));
    flat = flat * shape[axis] + index[axis];
  }
  return flat;
}

int64_t Array::broadcast_position(const Shape& index) const {
  Shape own;
  for (int axis = -shape.rank(); axis < 0; ++axis) own.push_back(shape[axis] == 1 ? 0 : index[axis]);
  return position(own);
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index;
  while (index.rank() < shape.rank()) index.push_back(0);
  for (int64_t left = shape.elements(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

double relative_error(const Array& actual, const Array& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (actual.shape != expected.shape) return kWrong;
  double difference = 0;
  double scale = 0;
  for (size_t i = 0; i < actual.values.size(); ++i) {
    const double got = actual.values[i];
    const double wanted = expected.values[i];
    if (std::isfinite(got) && std::isfinite(wanted)) {
      difference = std::max(difference, std::abs(got - wanted));
      scale = std::max(scale, std::abs(wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return kWrong;
    }
  }
  return difference == 0 ? 0 : difference / scale;
}

bool same_bits(TensorList a, TensorList b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Tensor& x, const Tensor& y) {
    if (!x.defined() || !y.defined()) return x.defined() == y.defined();
    if (x.shape() != y.shape() || x.dtype() != y.dtype()) return false;
    if (!is_floating(x.dtype())) return x.to_vector<int64_t>() == y.to_vector<int64_t>();
    // Widening float32 would flush its denormals.
    return x.dtype() == DType::Float32 ? same_floats<float>(x, y) : same_floats<double>(x, y);
  });
}

}  // namespace trainer::test
