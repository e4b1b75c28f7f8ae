#include "ops/image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace trainer {
namespace {

double radius_of(Interpolation interpolation) {
  if (interpolation == Interpolation::Bilinear) return 1;
  if (interpolation == Interpolation::Bicubic) return 2;
  return interpolation == Interpolation::Lanczos3 ? 3 : 5;
}

/// sin(pi * x), by Taylor's series, since the C library's last bit depends on the machine.
double sin_pi(double x) {
  const double turns = std::round(x);
  const double angle = std::numbers::pi * (x - turns);
  double series = 1;
  for (int n = 18; n > 0; n -= 2) series = 1 - series * angle * angle / (n * (n + 1));
  return (static_cast<int>(turns) % 2 == 0 ? angle : -angle) * series;
}

/// For a distance `x` that is below the radius.
double weight_at(Interpolation interpolation, double x) {
  if (interpolation == Interpolation::Bilinear) return 1 - x;
  if (interpolation == Interpolation::Bicubic)  // Keys's, with a = -0.5.
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  if (x <= 1e-3) return 1;
  const double radius = radius_of(interpolation);
  const double angle = std::numbers::pi * x;
  return radius * sin_pi(x) * sin_pi(x / radius) / (angle * angle);
}

void add_output(AxisWeights& matrix, int64_t first, int64_t count) {
  matrix.taps.push_back(
      {static_cast<int32_t>(first), static_cast<int32_t>(count), static_cast<int32_t>(matrix.weights.size())});
}

}  // namespace

AxisWeights resizing_weights(int64_t inputs, int64_t outputs, const ResizeOptions& options) {
  AxisWeights matrix;
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double spread = options.antialias ? std::max(step, 1.0) : 1;
  const double reach = radius_of(options.interpolation) * spread;
  std::vector<double> weights;
  for (int64_t output = 0; output < outputs; ++output) {
    if (options.interpolation == Interpolation::Nearest || inputs == outputs) {
      add_output(matrix, (2 * output + 1) * inputs / (2 * outputs), 1);
      matrix.weights.push_back(1);
      continue;
    }
    const double centre = static_cast<double>((2 * output + 1) * inputs - outputs) / static_cast<double>(2 * outputs);
    const int64_t first = std::max<int64_t>(static_cast<int64_t>(std::floor(centre - reach)) + 1, 0);
    const int64_t end = std::min(static_cast<int64_t>(std::ceil(centre + reach)), inputs);
    weights.clear();
    for (int64_t input = first; input < end; ++input)
      weights.push_back(weight_at(options.interpolation, std::abs(static_cast<double>(input) - centre) / spread));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    add_output(matrix, first, end - first);
    for (const double weight : weights) matrix.weights.push_back(static_cast<float>(weight / total));
  }
  return matrix;
}

AxisWeights transposed(const AxisWeights& matrix, int64_t inputs) {
  AxisWeights result;
  const std::vector<Taps>& taps = matrix.taps;
  // Both ends of the band only ever move on.
  size_t first = 0;
  size_t end = 0;
  for (int64_t input = 0; input < inputs; ++input) {
    while (end < taps.size() && taps[end].first <= input) ++end;
    while (first < end && taps[first].first + taps[first].count <= input) ++first;
    add_output(result, static_cast<int64_t>(first), static_cast<int64_t>(end - first));
    for (size_t i = first; i < end; ++i)
      result.weights.push_back(matrix.weights[taps[i].weights + input - taps[i].first]);
  }
  return result;
}

}  // namespace trainer
