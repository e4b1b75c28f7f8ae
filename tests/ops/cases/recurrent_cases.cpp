#include <cmath>

#include "tests/ops/cases/case.h"
#include "tests/ops/cases/reference.h"

namespace trainer::test {
namespace {

enum Option : unsigned {
  kSequences = 1U << 0U,
  kBackwards = 1U << 1U,
  kMasked = 1U << 2U,
  kInitialState = 1U << 3U,
  kNoBias = 1U << 4U,
  kOutputOnly = 1U << 5U,
  kStatesOnly = 1U << 6U,
  kConstantX = 1U << 7U,
  kConstantKernels = 1U << 8U,
};
constexpr unsigned kEverything = kSequences | kBackwards | kMasked | kInitialState;

/// Its inputs are x, the two kernels, and then those of the bias, the mask and the initial states that it has.
struct Layer {
  bool is_lstm;
  int64_t batch;
  int64_t time;
  int64_t features;
  int64_t units;
  unsigned options;

  bool has(Option option) const { return (options & option) != 0; }
  int64_t width() const { return (is_lstm ? 4 : 3) * units; }
  size_t states() const { return is_lstm ? 2 : 1; }
  size_t mask_input() const { return has(kNoBias) ? 3 : 4; }
  size_t state_input() const { return mask_input() + (has(kMasked) ? 1 : 0); }

  /// Takes the output and then the states.
  template <class List>
  List chosen(List results) const {
    if (has(kOutputOnly)) results.resize(1);
    if (has(kStatesOnly)) results.erase(results.begin());
    return results;
  }
};

/// values * matrix + bias, where the bias may be null.
std::vector<double> affine(const double* values, const Array& matrix, const double* bias) {
  const int64_t depth = matrix.shape[0];
  const int64_t width = matrix.shape[1];
  std::vector<double> result = bias == nullptr ? std::vector<double>(width) : std::vector<double>(bias, bias + width);
  double* const sums = result.data();
  const double* weight = matrix.values.data();
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < width; ++j) sums[j] += values[k] * *weight++;
  }
  return result;
}

void reference_step(const Layer& layer, const Arrays& inputs, const double* x, double* h, double* c) {
  const int64_t n = layer.units;
  const double* bias = layer.has(kNoBias) ? nullptr : inputs[3].values.data();
  const std::vector<double> a = affine(x, inputs[1], bias);
  const std::vector<double> b = affine(h, inputs[2], bias == nullptr || layer.is_lstm ? nullptr : bias + 3 * n);
  for (int64_t j = 0; j < n; ++j) {
    const auto gate = [&](int index) { return reference_sigmoid(a[index * n + j] + b[index * n + j]); };
    if (layer.is_lstm) {
      c[j] = gate(1) * c[j] + gate(0) * std::tanh(a[2 * n + j] + b[2 * n + j]);
      h[j] = gate(3) * std::tanh(c[j]);
    } else {
      h[j] = gate(0) * h[j] + (1 - gate(0)) * std::tanh(a[2 * n + j] + gate(1) * b[2 * n + j]);
    }
  }
}

Arrays reference(const Layer& layer, const Arrays& inputs) {
  Arrays results{Array({layer.batch, layer.time, layer.units})};
  for (size_t i = 0; i < layer.states(); ++i) {
    results.push_back(layer.has(kInitialState) ? inputs[layer.state_input() + i] : Array({layer.batch, layer.units}));
  }
  for (int64_t row = 0; row < layer.batch; ++row) {
    double* const h = results[1].values.data() + row * layer.units;
    for (int64_t step = 0; step < layer.time; ++step) {
      const int64_t sample = row * layer.time + (layer.has(kBackwards) ? layer.time - 1 - step : step);
      if (!layer.has(kMasked) || inputs[layer.mask_input()].values[sample] != 0) {
        reference_step(layer, inputs, inputs[0].values.data() + sample * layer.features, h,
                       results.back().values.data() + row * layer.units);
      }
      std::copy_n(h, layer.units, results[0].values.data() + (row * layer.time + step) * layer.units);
    }
  }
  if (!layer.has(kSequences)) results[0] = results[1];
  return layer.chosen(results);
}

Tensors run(const Layer& layer, const Tensors& inputs) {
  const RecurrentResult result =
      (layer.is_lstm ? lstm : gru)(inputs[0], {inputs[1], inputs[2], layer.has(kNoBias) ? Tensor() : inputs[3]},
                                   {.return_sequences = layer.has(kSequences),
                                    .go_backwards = layer.has(kBackwards),
                                    .mask = layer.has(kMasked) ? inputs[layer.mask_input()] : Tensor(),
                                    .initial_state = {inputs.begin() + layer.state_input(), inputs.end()}});
  Tensors results = result.state;
  results.insert(results.begin(), result.output);
  return layer.chosen(results);
}

Case make_case(const std::string& name, const Layer& layer) {
  std::vector<CaseInput> inputs{
      {.shape = {layer.batch, layer.time, layer.features}, .batched = true, .constant = layer.has(kConstantX)}};
  for (const int64_t depth : {layer.features, layer.units}) {
    const double limit = 2 / std::sqrt(depth + 1);
    inputs.push_back(
        {.shape = {depth, layer.width()}, .low = -limit, .high = limit, .constant = layer.has(kConstantKernels)});
  }
  if (!layer.has(kNoBias)) inputs.push_back({layer.is_lstm ? Shape{layer.width()} : Shape{2, layer.width()}});
  if (layer.has(kMasked)) inputs.push_back({{layer.batch, layer.time}, 0, 3, DType::Int32, true});
  for (size_t i = 0; i < layer.states() && layer.has(kInitialState); ++i) {
    inputs.push_back({.shape = {layer.batch, layer.units}, .batched = true});
  }
  if (layer.batch == 0) {
    for (CaseInput& input : inputs) input.batched = false;
  }
  return {(layer.is_lstm ? "lstm_" : "gru_") + name, inputs, [=](const Tensors& x) { return run(layer, x); },
          [=](const Arrays& x) { return reference(layer, x); }};
}

std::vector<Case> rows() {
  std::vector<Case> cases;
  for (const bool is_lstm : {true, false}) {
    const auto add = [&](const std::string& name, const Shape& sizes, unsigned options) {
      cases.push_back(make_case(name, {is_lstm, sizes[0], sizes[1], sizes[2], sizes[3], options}));
    };
    // The sizes are batch, time, features and units.
    add("one_element", {1, 1, 1, 1}, 0);
    add("last_output", {3, 5, 2, 7}, kOutputOnly);
    add("whole_vectors", {2, 3, 16, 32}, kSequences | kOutputOnly | kConstantX);
    add("every_option", {13, 7, 5, 19}, kEverything);
    add("states_only", {5, 4, 3, 9}, kEverything | kStatesOnly | kNoBias);
    add("frozen_kernels", {3, 4, 3, 5}, kMasked | kInitialState | kConstantKernels);
    add("only_the_state_learns", {2, 3, 3, 5}, kInitialState | kConstantX | kConstantKernels | kNoBias);
    add("many_groups_and_chunks", {101, 5, 3, 6}, kEverything);
    add("long", {2, 103, 2, 3}, kSequences | kBackwards);
    add("many_features", {3, 2, 307, 11}, kSequences);
    add("shared_steps", {3, 2, 3, is_lstm ? 183 : 211}, is_lstm ? kSequences : kEverything);
    // A GPU has a kernel for each of these widths, and takes wider layers step by step.
    for (const int64_t units : {50, 101, 128}) add("units_" + std::to_string(units), {2, 3, 2, units}, kEverything);
    add("wide", {2, 3, 2, 129}, is_lstm ? kEverything : kOutputOnly);
    add("wider_than_shared_memory", {2, 2, 2, 141}, is_lstm ? kNoBias : kEverything);
    add("wide_with_no_steps", {2, 0, 2, 129}, kEverything);
    add("no_rows", {0, 3, 2, 5}, kEverything);
    add("no_steps", {3, 0, 2, 5}, kEverything);
    add("no_features", {3, 2, 0, 5}, kEverything);
    add("no_units", {3, 2, 5, 0}, kEverything);
  }
  return cases;
}

const CaseFamily kFamily(rows);

}  // namespace
}  // namespace trainer::test
