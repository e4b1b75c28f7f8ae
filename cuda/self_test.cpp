#include "cuda/self_test.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "trainer/autograd.h"
#include "trainer/determinism.h"

namespace trainer::cuda {
namespace {

// Vendor kernels sum in orders of their own. TF32 would be further out than this, and keeps only ten bits.
constexpr double kTolerance = 2e-5;
constexpr double kTf32Tolerance = 2e-2;

struct Family {
  const char* name;
  std::vector<Tensor> (*run)();
};

std::vector<Family>& families() {
  static auto* const all = new std::vector<Family>;
  return *all;
}

using Values = std::vector<double>;

std::vector<Values> results_on(Device device, const Family& family) {
  const DeviceScope scope(device);
  std::vector<Values> results;
  for (const Tensor& result : family.run()) results.push_back(result.to_vector<double>());
  return results;
}

bool agree(const Values& actual, const Values& expected) {
  if (determinism() == Determinism::Invariant) {
    return std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                      [](double a, double b) { return a == b && std::signbit(a) == std::signbit(b); });
  }
  const double tolerance = determinism() == Determinism::Fast ? kTf32Tolerance : kTolerance;
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  return std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                    [=](double a, double b) { return std::abs(a - b) <= tolerance * largest; });
}

void test(Device device, const Family& family) {
  const std::vector<Values> expected = results_on(Device::cpu(), family);
  std::string problem = determinism() == Determinism::Invariant
                            ? "its bits are not the CPU's, as the invariant mode demands"
                            : "its results are not the CPU's";
  try {
    const std::vector<Values> actual = results_on(device, family);
    if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), agree)) return;
  } catch (const Error& error) {
    problem = error.what();
  }
  fail<DeviceError>("the self-test of {} failed ({}): check the card with nvidia-smi -q, and update its driver.",
                    family.name, problem);
}

/// Long enough to go through the copy stream.
std::vector<Tensor> round_trip() { return {sample({1000})}; }

}  // namespace

SelfTest::SelfTest(const char* family, std::vector<Tensor> (*run)()) { families().push_back({family, run}); }

Tensor sample(const Shape& shape) {
  std::vector<float> values(shape.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i % 1009 + values.size()));
  return Tensor(shape, values).set_requires_grad();
}

std::vector<Tensor> with_its_gradients(const Tensor& output, TensorList inputs) {
  std::vector<Tensor> results = gradients(output, inputs, {.output_gradient = sample(output.shape())});
  results.insert(results.begin(), output);
  return results;
}

void run_self_tests(Device device) {
  test(device, {"copies to and from the GPU", round_trip});  // First, because every other case depends on them.
  for (const Family& family : families()) test(device, family);
  release_cached_memory(device);
}

}  // namespace trainer::cuda
