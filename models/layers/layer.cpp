#include "trainer/layer.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/kernel.h"
#include "core/plan.h"
#include "core/replica.h"
#include "models/layers/layer_runner.h"

namespace trainer {
namespace {

const char* subject_of(const LayerDefinition& layer) {
  return intern(fmt::format("{} '{}'", layer.kind(), layer.name()));
}

template <class Outputs>
auto only_output(const Layer& layer, Outputs outputs) {
  if (outputs.size() != 1) {
    fail<UsageError>("'{}' has {} outputs. Call its outputs() to get them all.", layer.name(), outputs.size());
  }
  return std::move(outputs.front());
}

}  // namespace

std::vector<LayerDefinition*> all_layers(const Layer& layer) {
  std::vector<LayerDefinition*> all;
  std::unordered_set<const LayerDefinition*> seen;
  for (std::vector<LayerDefinition*> waiting{&layer.definition()}; !waiting.empty();) {
    LayerDefinition* next = waiting.back();
    waiting.pop_back();
    if (!seen.insert(next).second) continue;
    all.push_back(next);
    const std::vector<LayerDefinition::Inner>& within = next->inner_layers();
    for (auto inner = within.rbegin(); inner != within.rend(); ++inner) waiting.push_back(&inner->layer.definition());
  }
  return all;
}

Layer::Layer(std::shared_ptr<LayerDefinition> definition) : definition_(std::move(definition)) {
  if (definition_ == nullptr) fail<UsageError>("a layer needs a definition");
  if (definition_->subject_ != nullptr) return;
  definition_->prepare();
  definition_->subject_ = subject_of(*definition_);
}

Symbol Layer::operator()(const Symbols& inputs) const { return only_output(*this, outputs(inputs)); }

Tensor Layer::operator()(TensorList inputs, const CallOptions& options) const {
  return only_output(*this, outputs(inputs, options));
}

Tensors Layer::outputs(TensorList inputs, const CallOptions& options) const {
  if (!std::atomic_ref(definition_->built_).load(std::memory_order_acquire)) {
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    const SharedState built_once;
    LayerRunner::build_once(*definition_, shapes);
  }
  return LayerRunner::run(*definition_, inputs, options);
}

const std::string& Layer::name() const { return definition_->name(); }

const Layer& Layer::set_name(std::string_view name) const {
  if (definition_->in_graph_ || name.empty())
    fail<UsageError>("set_name: '{}' needs a name, given before a model uses it", this->name());
  LayerRunner::restore(*definition_, std::string(name), trainable());
  definition_->subject_ = subject_of(*definition_);
  return *this;
}

std::vector<Tensor> Layer::weights() const {
  std::vector<Tensor> all;
  for (const LayerDefinition* layer : all_layers(*this)) {
    for (const LayerDefinition::Weight& weight : layer->own_weights()) all.push_back(weight.tensor);
  }
  return all;
}

std::vector<Tensor> Layer::trainable_weights() const {
  std::vector<Tensor> trainable = weights();
  std::erase_if(trainable, [](const Tensor& weight) { return !weight.requires_grad(); });
  return trainable;
}

void Layer::set_weights(TensorList values) const {
  const std::vector<Tensor> own = weights();
  if (values.size() != own.size()) {
    fail<UsageError>("set_weights: '{}' has {} weights, but {} were given.{}", name(), own.size(), values.size(),
                     definition_->built_ || !own.empty() ? "" : " A layer makes its weights at its first call.");
  }
  std::vector<Tensor> copies;  // First, because a value may be another of these weights.
  for (size_t i = 0; i < own.size(); ++i) {
    if (values[i].shape() != own[i].shape()) {
      fail<ShapeError>("set_weights: {} has the shape {}, but the value {}", own[i].name(), own[i].shape(),
                       values[i].shape());
    }
    copies.push_back(values[i].detach().clone());
  }
  for (size_t i = 0; i < own.size(); ++i) own[i].assign(copies[i]);
}

int64_t Layer::count_params() const {
  int64_t count = 0;
  for (const Tensor& weight : weights()) count += weight.elements();
  return count;
}

bool Layer::trainable() const { return definition_->trainable(); }

const Layer& Layer::set_trainable(bool trainable) const {
  for (LayerDefinition* layer : all_layers(*this)) {
    if (layer->trainable_ != trainable && layer->built_) invalidate_plans();
    layer->trainable_ = trainable;
    for (const LayerDefinition::Weight& weight : layer->weights_)
      weight.tensor.set_requires_grad(trainable && weight.learns);
  }
  return *this;
}

const Layer& Layer::set_activity_regularizer(const Regularizer& regularizer) const {
  if (definition_->built_) invalidate_plans();
  definition_->activity_regularizer_ = regularizer;
  return *this;
}

void Layer::reset_states() const {
  for (LayerDefinition* layer : all_layers(*this)) layer->reset_state();
}

}  // namespace trainer
