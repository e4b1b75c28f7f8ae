#include <unordered_set>

#include "core/fail.h"
#include "core/recorder.h"
#include "core/replica.h"
#include "models/layers/layer_runner.h"
#include "models/training/optimizer_state.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

/// A norm that has overflowed gives a NaN, which the guard reports, and not a gradient of zero.
Tensor shrinking_factor(const Tensor& sum_of_squares, double limit) {
  const Tensor norm = sqrt(sum_of_squares);
  return limit / maximum(norm, limit) + norm * 0;
}

void clip_gradients(const OptimizerState& state, Tensors& gradients) {
  using Clipping = OptimizerState::Clipping;
  if (state.clipping == Clipping::None) return;
  const double limit = state.clip_limit;
  if (state.clipping == Clipping::Value) {
    for (const Tensor& gradient : gradients) check_finite("a gradient before clipping", gradient);
    for (Tensor& gradient : gradients) gradient = clip(gradient, -limit, limit);
    return;
  }
  Tensors squares;
  for (const Tensor& gradient : gradients) squares.push_back(sum(square(gradient)));
  const Tensor shared =
      state.clipping == Clipping::GlobalNorm ? shrinking_factor(sum(stack(squares)), limit) : Tensor();
  for (size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = gradients[i] * (shared.defined() ? shared : shrinking_factor(squares[i], limit));
}

Tensor current_rate(const OptimizerState& state) {
  if (!state.schedule) return state.rate;
  const Tensor rate = call_recipe(state.schedule, state.iterations);
  if (rate.elements() != 1)
    fail<ShapeError>("the schedule gave a learning rate of shape {}, not a scalar", rate.shape());
  Tensor scalar = cast(reshape(rate, {}), DType::Float32);
  check_finite("the scheduled learning rate", scalar);
  return scalar;
}

}  // namespace

const OptimizerState::Group& OptimizerState::group_of(const Tensor& parameter) {
  const bool in_replica = Replica::current() != nullptr;
  const SharedState made_once;
  if (const auto found = groups.find(&parameter.state()); found != groups.end()) return found->second;
  parameter.grad();  // Throws for a result on the tape.
  if (!parameter.requires_grad() || !parameter.is_contiguous()) {
    fail<UsageError>("optimizer: a tensor of shape {} is not a contiguous parameter. Use clone().set_requires_grad().",
                     parameter.shape());
  }
  const DeviceScope beside(parameter.device());
  for (Tensor* own : {&rate, &iterations, &accumulated_steps}) {
    if (!in_replica) *own = own->to(parameter.device());  // Replicas have mirrors of them.
  }
  const std::string name = "the optimizer's state for " + (parameter.name().empty() ? "a parameter" : parameter.name());
  const RecorderScope at_once(nullptr);  // A recording that fails would leave the slots without values.
  try {
    Group group = make_group(parameter, [&] { return Tensor(zeros(parameter.shape()).set_name(name)); });
    return groups[&parameter.state()] = std::move(group);
  } catch (Error& error) {
    error.add_context(name);
    throw;
  }
}

OptimizerState::Group OptimizerState::make_group(const Tensor& parameter, FunctionRef<Tensor()> new_slot) const {
  Group group{parameter, accumulation_steps() > 1 ? new_slot() : Tensor()};
  const int slots = std::visit([](const auto& update) { return update.slots(); }, rule);
  for (int i = 0; i < slots; ++i) group.tensors.push_back(new_slot());
  return group;
}

int64_t OptimizerState::accumulation_steps() const {
  return std::visit([](const auto& update) { return update.common.every; }, rule);
}

void OptimizerState::set_iterations(int64_t count) const {
  if (count < 0) fail<UsageError>("optimizer: it cannot have done {} steps", count);
  iterations.assign(full({}, count, DType::Int64));
  accumulated_steps.assign(full({}, count % accumulation_steps()));
}

void Optimizer::build(TensorList parameters) const {
  for (const Tensor& parameter : parameters) state_->group_of(parameter);
}

void Optimizer::apply(TensorList parameters, TensorList gradients) const {
  if (parameters.size() != gradients.size()) {
    fail<UsageError>("optimizer: it got {} parameters, but {} gradients", parameters.size(), gradients.size());
  }
  Tensors present;
  Tensors groups;
  Tensors accumulators;
  std::unordered_set<const TensorState*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!seen.insert(&parameters[i].state()).second) fail<UsageError>("optimizer: parameter {} is listed twice", i);
    if (!gradients[i].defined()) continue;
    if (gradients[i].shape() != parameters[i].shape()) {
      fail<ShapeError>("optimizer: parameter {} has the shape {}, but its gradient {}", i, parameters[i].shape(),
                       gradients[i].shape());
    }
    const OptimizerState::Group& group = state_->group_of(parameters[i]);
    groups.insert(groups.end(), group.tensors.begin(), group.tensors.end());
    accumulators.push_back(group.accumulated);
    present.push_back(gradients[i]);
  }
  if (present.empty()) fail<UsageError>("optimizer: no parameter has a gradient. Call backward() on the loss first.");

  const NoGrad no_grad;
  const SubjectScope subject(intern(OptimizerState::kSubject));
  const DeviceScope beside(groups.front().device());
  // Every step runs the same launches, so that it can be replayed. The update's kernel knows which steps to skip.
  const int64_t every = state_->accumulation_steps();
  Tensors totals;
  for (size_t i = 0; every > 1 && i < present.size(); ++i)
    present[i] = totals.emplace_back(accumulators[i] + present[i]) / every;
  clip_gradients(*state_, present);
  if (every > 1) {  // Before the update, after which memory must not run out.
    const Tensor more_to_come = state_->accumulated_steps < every - 1;
    for (Tensor& total : totals) total = where(more_to_come, total, 0);
    totals.push_back(where(more_to_come, state_->accumulated_steps + 1, 0));
    accumulators.push_back(state_->accumulated_steps);
  }
  update_parameters(state_->rule, current_rate(*state_), state_->iterations, present, groups);
  for (size_t i = 0; i < totals.size(); ++i) assign_state(accumulators[i], totals[i]);
}

void Optimizer::step(TensorList parameters) const {
  Tensors gradients;
  for (const Tensor& parameter : parameters) gradients.push_back(parameter.grad());
  // Before the update, so that a gradient which it refuses does not spoil the next one.
  for (const Tensor& parameter : parameters) {
    if (parameter.requires_grad()) parameter.set_grad({});
  }
  apply(parameters, gradients);
}

double Optimizer::learning_rate() const {
  return state_->schedule ? current_rate(*state_).item() : state_->learning_rate;
}

void Optimizer::set_learning_rate(double rate) const {
  if (state_->schedule) fail<UsageError>("optimizer: its learning rate follows a schedule, and cannot be set");
  if (!(rate >= 0 && rate <= 1e20))
    fail<UsageError>("optimizer: the learning rate is {}, but must be from 0 to 1e20", rate);
  // A rate that a step sets from the host would be frozen by a replay.
  Recorder::forbid_replay();
  state_->rate.assign(full({}, rate));
  state_->learning_rate = rate;
}

Tensor Optimizer::iterations() const { return state_->iterations; }

}  // namespace trainer
