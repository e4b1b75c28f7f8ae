#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "tests/ops/cases/case.h"
#include "tests/support/determinism.h"

// Each row of the table must agree with its float64 reference, and its gradients with finite differences of that
// reference. Its outputs and gradients must then have the same bits on every instruction set, on 1 to 4 threads, for
// inputs in another layout and when replayed, and its outputs the same bits in a smaller batch. On a GPU they must
// agree with the CPU's, and layout and batch size may change the last bits, because cuBLAS and cuDNN choose kernels by
// them. Under Determinism::Invariant none of that may change a bit, and the GPU must have the CPU's.

namespace trainer::test {

void PrintTo(const Case& row, std::ostream* out) { *out << row.name; }

namespace {

constexpr double kTolerance = 1e-5;

class Table : public testing::TestWithParam<Case> {
 protected:
  Tensor draw(const CaseInput& input) {
    std::vector<double> values(input.shape.elements());
    for (double& value : values) {
      value = input.low + (input.high - input.low) * std::ldexp(static_cast<double>(random_()), -32);
      if (!is_floating(input.dtype)) value = std::floor(value);
    }
    return cast(Tensor(input.shape, values), input.dtype);
  }

  Tensors draw_inputs() {
    Tensors inputs;
    for (const CaseInput& input : GetParam().inputs) inputs.push_back(draw(input));
    return inputs;
  }

  static bool differentiated(size_t input) {
    return GetParam().inputs[input].dtype == DType::Float32 && !GetParam().inputs[input].constant;
  }

  /// The outputs, then for each input the gradient of the outputs' sum under `weights_`, where there is one.
  Tensors evaluate(TensorList given) const {
    Tensors inputs;
    for (const Tensor& input : given) inputs.push_back(input.detach().set_requires_grad(differentiated(inputs.size())));
    Tensors results = GetParam().run(inputs);
    Tensor total = zeros({});
    for (size_t i = 0; i < results.size(); ++i) total = total + sum(results[i] * weights_[i]);
    if (total.requires_grad()) total.backward();
    for (const Tensor& input : inputs) results.push_back(input.grad());
    return results;
  }

  double reference_total(const Arrays& inputs) const {
    const Arrays outputs = GetParam().reference(inputs);
    double total = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<double> weights = weights_[i].to_vector<double>();
      for (size_t j = 0; j < weights.size(); ++j) total += weights[j] * outputs[i].values[j];
    }
    return total;
  }

  /// Along a direction of random signs, in which an error in any one element shows.
  void expect_gradient(const Arrays& inputs, size_t input, const Array& gradient) {
    constexpr double kStep = 1e-7;
    Arrays above = inputs;
    Arrays below = inputs;
    double slope = 0;
    double squares = 0;
    for (size_t i = 0; i < gradient.values.size(); ++i) {
      const double sign = random_() % 2 == 0 ? 1 : -1;
      above[input].values[i] += sign * kStep;
      below[input].values[i] -= sign * kStep;
      slope += sign * gradient.values[i];
      squares += gradient.values[i] * gradient.values[i];
    }
    const double expected = (reference_total(above) - reference_total(below)) / (2 * kStep);
    EXPECT_NEAR(slope, expected, kTolerance * std::sqrt(squares) + 1e-7) << "gradient of input " << input;
  }

  void SetUp() override {
    inputs_ = draw_inputs();
    for (const Tensor& output : GetParam().run(inputs_)) weights_.push_back(draw({output.shape()}));
    results_ = evaluate(inputs_);
  }

  bool repeats(TensorList inputs) const {
    release_cached_memory();  // Or a kernel that skips an element would find the right value already there.
    return same_bits(evaluate(inputs), results_);
  }

  void expect_close(const Tensors& expected, const char* what) const {
    ASSERT_EQ(expected.size(), results_.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(results_[i].defined(), expected[i].defined());
      if (!expected[i].defined()) continue;
      EXPECT_EQ(results_[i].dtype(), expected[i].dtype());
      EXPECT_LE(relative_error(Array(results_[i]), Array(expected[i])), kTolerance) << "result " << i << " " << what;
    }
  }

  Tensors column_major_inputs() const {
    Tensors inputs;
    for (const Tensor& input : inputs_) inputs.push_back(transpose(transpose(input).clone()));
    return inputs;
  }

  void expect_same_bits_on_every_instruction_set() const {
    const std::string fastest = instruction_set();
    for (const std::string& set : instruction_sets()) {
      set_instruction_set(set);
      EXPECT_TRUE(repeats(inputs_)) << set;
    }
    set_instruction_set(fastest);
  }

  void expect_same_bits_on_any_threads() const {
    for (int threads = 1; threads <= 4; ++threads) {
      set_thread_count(threads);
      EXPECT_TRUE(repeats(inputs_)) << threads << " threads";
    }
    set_thread_count(0);
  }

  Tensors evaluate_on_cpu() const {
    const DeviceScope cpu(Device::cpu());
    Tensors inputs;
    for (const Tensor& input : inputs_) inputs.push_back(input.to(Device::cpu()));
    return evaluate(inputs);
  }

  void expect_the_cpus_bits(const char* what) const {
    const Tensors expected = evaluate_on_cpu();
    ASSERT_EQ(expected.size(), results_.size());
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same_bits(results_[i], expected[i])) << "result " << i << what;
  }

  void expect_same_bits_in_a_smaller_batch(const Range& rows) const {
    Tensors inputs = inputs_;
    bool batched = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (GetParam().inputs[i].batched) inputs[i] = slice(inputs[i], 0, rows);
      batched = batched || GetParam().inputs[i].batched;
    }
    if (!batched || (current_device() != Device::cpu() && determinism() != Determinism::Invariant)) return;
    const Tensors outputs = GetParam().run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(same_bits(outputs[i], slice(results_[i], 0, rows)));
  }

  std::mt19937 random_{1};
  Tensors inputs_;
  Tensors weights_;  // One for each output.
  Tensors results_;
};

TEST_P(Table, MatchesItsReference) {
  const Arrays inputs(inputs_.begin(), inputs_.end());
  const Arrays expected = GetParam().reference(inputs);
  ASSERT_EQ(expected.size(), weights_.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(results_[i].shape(), expected[i].shape) << "output " << i;
    EXPECT_LE(relative_error(Array(results_[i]), expected[i]), kTolerance) << "output " << i;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& gradient = results_[expected.size() + i];
    if (differentiated(i)) expect_gradient(inputs, i, gradient.defined() ? Array(gradient) : Array(inputs[i].shape));
  }
  if (current_device() != Device::cpu()) expect_close(evaluate_on_cpu(), "on the CPU");
}

TEST_P(Table, GivesTheSameBits) {
  if (current_device() == Device::cpu()) {
    expect_same_bits_on_every_instruction_set();
    expect_same_bits_on_any_threads();
    EXPECT_TRUE(repeats(column_major_inputs())) << "column-major inputs";
  } else {
    expect_close(evaluate(column_major_inputs()), "of column-major inputs");
  }

  const CompiledStep step = compile_step([&](TensorList inputs) { return evaluate(inputs); });
  step(draw_inputs());
  EXPECT_TRUE(same_bits(step(inputs_), results_)) << "replayed";
  EXPECT_EQ(step.replays(), 1);

  expect_same_bits_in_a_smaller_batch({.start = -1});
  expect_same_bits_in_a_smaller_batch({.step = 2});
}

class InvariantTable : public Table {
 protected:
  /// Most elements become zeros of both signs, as after masks and ReLUs, or denormals. There, two ways to compute the
  /// same thing differ most easily.
  Tensor thinned(const Tensor& x) {
    constexpr std::array kFactors{1.0F, 0.0F, 0.0F, 0.0F, 0.0F, 1e-40F};
    std::vector<float> values = x.to_vector<float>();
    for (float& value : values) value *= kFactors.at(random_() % kFactors.size());
    return {x.shape(), values};
  }

 private:
  DeterminismScope mode_{Determinism::Invariant};
};

TEST_P(InvariantTable, GivesTheSameBitsOnEveryDevice) {
  const bool is_on_cpu = current_device() == Device::cpu();
  if (is_on_cpu) {
    const DeterminismScope mode(Determinism::Reproducible);
    EXPECT_TRUE(repeats(inputs_)) << "the default mode's, of which the tests above show the rest";
  } else {
    expect_the_cpus_bits("");
    EXPECT_TRUE(repeats(column_major_inputs())) << "column-major inputs";
    expect_same_bits_in_a_smaller_batch({.start = -1});
  }

  for (Tensor& weights : weights_) weights = thinned(weights);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const CaseInput& input = GetParam().inputs[i];
    if (differentiated(i) && input.low < 0 && input.high > 0) inputs_[i] = thinned(inputs_[i]);
  }
  results_ = evaluate(inputs_);
  is_on_cpu ? expect_same_bits_on_every_instruction_set() : expect_the_cpus_bits(" among zeros");
}

std::string name_of(const testing::TestParamInfo<Case>& row) { return row.param.name; }

INSTANTIATE_TEST_SUITE_P(All, Table, testing::ValuesIn(all_cases()), name_of);
INSTANTIATE_TEST_SUITE_P(All, InvariantTable, testing::ValuesIn(all_cases()), name_of);

}  // namespace

}  // namespace trainer::test
