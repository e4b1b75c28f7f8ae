#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/launch.h"
#include "core/recorder.h"
#include "core/replica.h"
#include "core/warning.h"
#include "models/config/objects.h"
#include "models/layers/layer_runner.h"
#include "ops/update/update.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

thread_local const LayerDefinition* calling_layer = nullptr;
thread_local WeightBudget* current_budget = nullptr;
thread_local Penalties* current_penalties = nullptr;
thread_local DeferredUpdates* current_updates = nullptr;

struct Names {
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
  std::set<std::string> loaded;  // A new layer may join a model that has one of these.
};

Names& names() {
  static auto* const instance = new Names;
  return *instance;
}

/// Runs `action`, and puts `subject` before the message of an error that does not start with it.
template <class Action>
auto naming_errors(const char* subject, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    if (!std::string_view(error.what()).starts_with(subject)) error.add_context(subject);
    throw;
  }
}

bool holds(const LayerDefinition& outer, const LayerDefinition& layer) {
  return std::any_of(outer.inner_layers().begin(), outer.inner_layers().end(),
                     [&](const LayerDefinition::Inner& inner) { return &inner.layer.definition() == &layer; });
}

void carry_mask(const LayerDefinition& layer, TensorList inputs, Tensors& outputs) {
  if (inputs.empty() || !inputs[0].mask().defined() || outputs[0].mask().defined()) return;
  if (layer.mask_policy() == MaskPolicy::Passes) outputs[0] = outputs[0].with_mask(inputs[0].mask());
  if (layer.mask_policy() == MaskPolicy::Drops) {
    warn_once(fmt::format("{} drops its input's mask, so later layers, losses and metrics count the padding too.",
                          LayerRunner::subject(layer)));
  }
}

}  // namespace

std::string unique_name(std::string_view kind) {
  const std::string base = snake_case(kind);
  const std::lock_guard lock(names().mutex);
  while (true) {
    const int64_t earlier = names().counts[base]++;
    std::string name = earlier == 0 ? base : fmt::format("{}_{}", base, earlier);
    if (!names().loaded.contains(name)) return name;
  }
}

LayerDefinition::LayerDefinition(std::string_view kind, std::string_view name)
    : kind_(kind), name_(name.empty() ? unique_name(kind) : name) {}

void LayerDefinition::describe(Fields& fields) {
  fields.add_problem("to be saved or loaded it must override describe, even if it has no options");
}

Tensor LayerDefinition::add_variable(std::string_view name, const Shape& shape, const Initializer& initializer,
                                     DType dtype) {
  if (!initializer) fail<UsageError>("the initializer of its {} is empty", name);
  WeightBudget::spend(shape);
  // A launch that is still waiting may fault, and would leave the weight without values.
  const Recorder* recorder = Recorder::current();
  if (recorder != nullptr && !recorder->only_lists() && !Recorder::is_rehearsing() && Replica::current() == nullptr)
    Recorder::interrupt();
  const Tensor values = initializer(shape);
  if (values.shape() != shape) {
    fail<ShapeError>("its {} has the shape {}, but the initializer gave {}", name, shape, values.shape());
  }
  // A copy, because the initializer may hand out one tensor many times.
  Tensor weight = empty(shape, dtype).set_name(fmt::format("{}/{}", name_, name));
  weight.assign(values.detach());
  weights_.push_back({std::string(name), weight, false, {}});
  return weight;
}

Tensor LayerDefinition::add_weight(std::string_view name, const Shape& shape, const Initializer& initializer,
                                   const Regularizer& regularizer) {
  Tensor weight = add_variable(name, shape, initializer).set_requires_grad(trainable_);
  weights_.back().learns = true;
  weights_.back().regularizer = regularizer;
  return weight;
}

Layer LayerDefinition::add_layer(std::string_view role, const Layer& layer) {
  if (!trainable_) layer.set_trainable(false);
  return inner_.emplace_back(Inner{std::string(role), layer}).layer;
}

void LayerDefinition::update_variable(const Tensor& variable, const Tensor& value) {
  if (value.shape() != variable.shape()) {
    fail<ShapeError>("update_variable: the variable has the shape {}, but the value {}", variable.shape(),
                     value.shape());
  }
  if (current_updates == nullptr) return assign_state(variable, value.detach());
  Tensors& variables = current_updates->variables_;
  const auto place = static_cast<size_t>(
      std::find_if(variables.begin(), variables.end(), [&](const Tensor& known) { return known.is(variable); }) -
      variables.begin());
  if (place == variables.size()) {
    variables.push_back(variable);
    current_updates->values_.emplace_back();
  }
  current_updates->values_[place] = value.detach();
}

Tensor LayerDefinition::read_variable(const Tensor& variable) {
  for (size_t i = 0; current_updates != nullptr && i < current_updates->variables_.size(); ++i) {
    if (current_updates->variables_[i].is(variable)) return current_updates->values_[i];
  }
  return variable;
}

void LayerDefinition::add_loss(const Tensor& penalty) {
  if (penalty.elements() != 1) fail<ShapeError>("a penalty has the shape {}, but must be a scalar", penalty.shape());
  if (current_penalties != nullptr) current_penalties->gathered_.push_back(reshape(penalty, {}));
}

void LayerRunner::restore(LayerDefinition& layer, const std::string& name, bool trainable) {
  if (!name.empty()) {
    layer.name_ = name;
    const std::lock_guard lock(names().mutex);
    names().loaded.insert(name);
  }
  layer.trainable_ = trainable;
  for (const LayerDefinition::Inner& inner : layer.inner_) {
    if (!trainable) inner.layer.set_trainable(false);
  }
}

void LayerRunner::build_once(LayerDefinition& layer, const std::vector<Shape>& inputs) {
  if (layer.built_) return;
  const size_t weights = layer.weights_.size();
  const auto inner = std::ssize(layer.inner_);
  try {
    naming_errors(layer.subject_, [&] { layer.build(inputs); });
  } catch (...) {  // So that it can be tried again with other inputs.
    layer.weights_.resize(weights);
    layer.inner_.erase(layer.inner_.begin() + inner, layer.inner_.end());
    throw;
  }
  std::atomic_ref(layer.built_).store(true, std::memory_order_release);
}

Tensors LayerRunner::run(const LayerDefinition& layer, TensorList inputs, const CallOptions& options) {
  if (calling_layer != nullptr && (!layer.weights_.empty() || !layer.inner_.empty()) && !holds(*calling_layer, layer)) {
    fail<UsageError>("it calls {}, whose weights would never be trained. Pass that layer to add_layer.",
                     layer.subject_);
  }
  struct Restore {
    const LayerDefinition* outer;
    ~Restore() { calling_layer = outer; }
  } const restore{std::exchange(calling_layer, &layer)};
  if (!layer.replayable()) Recorder::forbid_replay();
  const SubjectScope scope(layer.subject_);
  return naming_errors(layer.subject_, [&] {
    Tensors outputs = layer.call(inputs, options);
    if (outputs.empty()) fail<UsageError>("it returned no output");
    carry_mask(layer, inputs, outputs);
    for (const Tensor& output : outputs) {
      if (!layer.activity_regularizer_ || current_penalties == nullptr) break;
      LayerDefinition::add_loss(call_recipe(layer.activity_regularizer_, output) /
                                (output.rank() == 0 ? 1 : std::max<int64_t>(output.dim(0), 1)));
    }
    return outputs;
  });
}

WeightBudget::WeightBudget(int64_t elements)
    : left_(static_cast<double>(elements)), outer_(std::exchange(current_budget, this)) {}

WeightBudget::~WeightBudget() { current_budget = outer_; }

void WeightBudget::spend(const Shape& shape) {
  if (current_budget == nullptr) return;
  double elements = 1;
  for (const int64_t size : shape) elements *= std::abs(static_cast<double>(size));
  current_budget->left_ -= elements;
  if (current_budget->left_ < 0)
    fail<FileError>("it asks for an array of shape {}, far more than the file holds", shape);
}

Penalties::Penalties(Layer model) : model_(std::move(model)), outer_(std::exchange(current_penalties, this)) {}

Penalties::~Penalties() { current_penalties = outer_; }

Tensors Penalties::terms() const {
  Tensors terms = gathered_;
  for (const LayerDefinition* layer : all_layers(model_)) {
    for (const LayerDefinition::Weight& weight : layer->own_weights()) {
      if (weight.regularizer && weight.tensor.requires_grad())
        terms.push_back(reshape(call_recipe(weight.regularizer, weight.tensor), {}));
    }
  }
  return terms;
}

Tensor Penalties::total() const {
  const Tensors all = terms();
  return all.empty() ? zeros({}) : sum(stack(all));
}

DeferredUpdates::DeferredUpdates() : outer_(std::exchange(current_updates, this)) {}

DeferredUpdates::~DeferredUpdates() { current_updates = outer_; }

bool DeferredUpdates::active() { return current_updates != nullptr; }

void DeferredUpdates::commit() const {
  for (size_t i = 0; i < variables_.size(); ++i) assign_state(variables_[i], values_[i]);
}

}  // namespace trainer
