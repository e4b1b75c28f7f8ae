#include <cmath>

#include "ops/collective/totals.h"
#include "ops/update/update.h"
#include "tests/ops/cases/case.h"

namespace trainer::test {
namespace {

constexpr double kRate = 0.25;
constexpr int64_t kEarlierSteps = 6;

/// Two parameters, each given as its gradient, itself and its slots. `step` moves one element's weight and slots.
Case update(const char* name, const UpdateRule& rule, void (*step)(double g, std::vector<double>& state)) {
  const size_t each = 2 + std::visit([](const auto& chosen) { return chosen.slots(); }, rule);
  std::vector<CaseInput> inputs;
  for (const Shape& shape : {Shape{3}, Shape{71, 131}}) {
    // Slots are positive, and the first of them outweighs the square of any other.
    for (size_t i = 0; i < each; ++i) {
      inputs.push_back({.shape = shape,
                        .low = i < 2    ? -1
                               : i == 2 ? 0.5
                                        : 0.1,
                        .high = i > 2 ? 0.5 : 1,
                        .constant = true});
    }
  }
  return {name, inputs,
          [=](const Tensors& x) {
            Tensors state;
            for (size_t i = 0; i < x.size(); ++i) {
              if (i % each != 0) state.push_back(x[i].clone());
            }
            const Tensor steps = full({}, kEarlierSteps, DType::Int64);
            update_parameters(rule, full({}, kRate), steps, {x[0], x[each]}, state);
            state.push_back(steps);
            return state;
          },
          [=](Arrays x) {
            Arrays results;
            for (const size_t first : {size_t{0}, each}) {
              for (size_t i = 0; i < x[first].values.size(); ++i) {
                std::vector<double> state;
                for (size_t j = 1; j < each; ++j) state.push_back(x[first + j].values[i]);
                step(x[first].values[i], state);
                for (size_t j = 1; j < each; ++j) x[first + j].values[i] = state[j - 1];
              }
              for (size_t j = 1; j < each; ++j) results.push_back(x[first + j]);
            }
            results.emplace_back(Shape{}, kEarlierSteps + 1);
            return results;
          }};
}

using State = std::vector<double>;

std::vector<Case> rows() {
  return {
      update("sgd", SgdUpdate{0, false}, [](double g, State& s) { s[0] -= kRate * g; }),
      update("sgd_momentum", SgdUpdate{0.9F, false}, [](double g, State& s) { s[0] += s[1] = 0.9 * s[1] - kRate * g; }),
      update("sgd_nesterov", SgdUpdate{0.9F, true},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] - kRate * g;
               s[0] += 0.9 * s[1] - kRate * g;
             }),
      update("adam", AdamUpdate{0.9, 0.99, 0.01F},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] + 0.1 * g;
               s[2] = 0.99 * s[2] + 0.01 * g * g;
               const double alpha =
                   kRate * std::sqrt(1 - std::pow(0.99, kEarlierSteps + 1)) / (1 - std::pow(0.9, kEarlierSteps + 1));
               s[0] -= alpha * s[1] / (std::sqrt(s[2]) + 0.01);
             }),
      update("amsgrad_with_decay_every_seventh_step", AdamUpdate{0.9, 0.5, 0.01F, true, {0.5F, 7}},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] + 0.1 * g;
               s[2] = 0.5 * s[2] + 0.5 * g * g;
               s[3] = std::fmax(s[3], s[2]);
               s[0] -= 0.5 * kRate * s[0] + kRate * std::sqrt(0.5) / 0.1 * s[1] / (std::sqrt(s[3]) + 0.01);
             }),
      update("sgd_between_updates", SgdUpdate{0.9F, false, {0.5F, 2}}, [](double, State&) {}),
      update("rmsprop", RmspropUpdate{0.9, 0, 0.01F, false},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] + 0.1 * g * g;
               s[0] -= kRate * g / std::sqrt(s[1] + 0.01);
             }),
      update("rmsprop_centered", RmspropUpdate{0.9, 0, 0.01F, true},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] + 0.1 * g * g;
               s[2] = 0.9 * s[2] + 0.1 * g;
               s[0] -= kRate * g / std::sqrt(s[1] - s[2] * s[2] + 0.01);
             }),
      update("rmsprop_centered_momentum", RmspropUpdate{0.9, 0.5F, 0.01F, true},
             [](double g, State& s) {
               s[1] = 0.9 * s[1] + 0.1 * g * g;
               s[3] = 0.9 * s[3] + 0.1 * g;
               s[0] -= s[2] = 0.5 * s[2] + kRate * g / std::sqrt(s[1] - s[3] * s[3] + 0.01);
             }),
      {"accumulate",
       {{.shape = {302}, .dtype = DType::Float64}, {.shape = {301}, .constant = true}},
       [](const Tensors& x) {
         const Tensor sums = x[0].clone();
         accumulate(sums, x[1], 3, 7);
         return Tensors{sums};
       },
       [](Arrays x) {
         for (size_t i = 0; i < 302; ++i) x[0].values[i] += i < 301 ? 3 * x[1].values[i] : 7;
         return Arrays{x[0]};
       }},
  };
}

const CaseFamily kFamily(rows);

}  // namespace
}  // namespace trainer::test
