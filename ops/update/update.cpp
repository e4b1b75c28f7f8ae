#include "ops/update/update.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/arithmetic.h"
#include "core/replica.h"
#include "ops/layout/launches.h"
#include "ops/operands.h"
#include "ops/update/launches.h"

namespace trainer {
namespace {

constexpr const char* kAdvice =
    "No weight was changed by it. Look for NaN or very large values in the data, or lower the learning rate.";

std::string describe_value(double value) { return std::isnan(value) ? "NaN" : fmt::format("{:.3g}", value); }

// The subject lists the parameters' names, one to a line.
void raise_bad_gradient(const Fault& fault) {
  std::istringstream names(fault.subject);
  std::string name;
  for (int64_t line = 0; line <= fault.row; ++line) std::getline(names, name);
  fail<NonFiniteError>("the gradient of {} holds {}{}. {}",
                       name.empty() ? fmt::format("parameter {}", fault.row) : name, describe_value(fault.value),
                       std::isfinite(fault.value) ? ", which would overflow the update" : "", kAdvice);
}

void raise_not_finite(const Fault& fault) {
  fail<NonFiniteError>("{} is {}. {}", fault.subject, describe_value(fault.value), kAdvice);
}

/// One of `parts` stretches of a contiguous tensor. They start on cache lines.
Tensor part_of(const Tensor& x, int part, int parts) {
  const int64_t each = round_up(divide_up(x.elements(), parts), 16);
  const int64_t first = std::min(x.elements(), part * each);
  return strided_view(x, {std::min(each, x.elements() - first)}, {1}, first);
}

/// Replicas that share a parameter and its slots each move a part of it. inputs, state: as in ops/update/rules.h.
template <class Rule>
void launch_update(const Rule& rule, Tensors inputs, TensorList state) {
  Replica* replica = Replica::current();
  const auto is_shared = [&](const Tensor& x) { return replica != nullptr && replica->shares(x); };
  if (std::none_of(state.begin(), state.end(), is_shared)) return launch(rule, inputs, state);

  const size_t each = 1 + rule.slots();
  std::vector<size_t> in_parts;
  std::vector<size_t> in_copies;  // Where only some of a group are shared.
  Tensors written = state.to_vector();
  for (size_t i = 0; i < state.size(); ++i) {
    const TensorList group = state.subspan(i / each * each, each);
    if (is_shared(state[i])) (std::all_of(group.begin(), group.end(), is_shared) ? in_parts : in_copies).push_back(i);
  }
  for (const size_t i : in_copies) written[i] = state[i].detach().clone();
  replica->write_shared([&](int part, int parts) {
    for (const size_t i : in_parts) {
      written[i] = part_of(state[i], part, parts);
      if (i % each == 0) inputs[2 + i / each] = part_of(inputs[2 + i / each], part, parts);
    }
    launch(rule, inputs, written);
  });
  for (const size_t i : in_copies) assign_state(state[i], written[i]);
}

}  // namespace

void update_parameters(const UpdateRule& rule, const Tensor& learning_rate, const Tensor& steps, TensorList gradients,
                       TensorList state) {
  std::visit(
      [&](const auto& update) {
        std::string names;
        std::vector<Tensor> inputs{learning_rate};
        for (size_t i = 0; i < gradients.size(); ++i) {
          (names += state[i * (1 + update.slots())].state().name) += '\n';
          inputs.push_back(plain_floats(gradients[i]));
        }
        launch(CheckMagnitude{{.raise = raise_bad_gradient, .subject = intern(names)}, update.gain()}, inputs, {});
        inputs.insert(inputs.begin() + 1, steps);
        launch_update(update, std::move(inputs), state);
      },
      rule);
  increment(steps);
}

void check_finite(std::string_view what, const Tensor& x) {
  launch(CheckMagnitude{{.raise = raise_not_finite, .subject = intern(what)}, 0}, {{}, plain_floats(x)}, {});
}

void check_gradients(const std::string& names, TensorList gradients) {
  Tensors inputs{Tensor()};
  inputs.insert(inputs.end(), gradients.begin(), gradients.end());
  launch(CheckMagnitude{{.raise = raise_bad_gradient, .subject = intern(names)}, 0}, inputs, {});
}

void assign_state(const Tensor& variable, const Tensor& value) {
  const bool may_overlap = value.state().storage == variable.state().storage;
  launch(Copy{.lasting = true}, may_overlap ? value.detach().clone() : value, variable);
}

void increment(const Tensor& counter) { launch(Increment{}, {}, counter); }

}  // namespace trainer
