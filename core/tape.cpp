#include "core/tape.h"

#include <atomic>

#include "core/fail.h"
#include "core/tensor_state.h"

namespace trainer {
namespace {

thread_local bool tape_enabled = true;
thread_local std::vector<std::unique_ptr<Node::Rule>>* rules_to_free = nullptr;
std::atomic<uint64_t> next_sequence = 0;

Node& parameter_node(const Tensor& tensor, std::string_view call) {
  const std::shared_ptr<Node>& node = tensor.state().node;
  if (node == nullptr || !node->is_parameter) {
    fail<UsageError>("{}: the tensor is not a parameter. Call set_requires_grad() on it first, or use gradients().",
                     call);
  }
  return *node;
}

}  // namespace

Node::Node() : sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)) {}

Node::~Node() {
  if (rule == nullptr) return;
  if (rules_to_free != nullptr) {
    rules_to_free->push_back(std::move(rule));
    return;
  }
  std::vector<std::unique_ptr<Rule>> queue;
  rules_to_free = &queue;
  rule.reset();
  while (!queue.empty()) {
    const std::unique_ptr<Rule> next = std::move(queue.back());
    queue.pop_back();
  }
  rules_to_free = nullptr;
}

void Node::collect(Tensor gradient) {
  collected = std::move(gradient);
  parameter_storage->tracking =
      collected.defined() ? Storage::Tracking::ParameterWithGradient : Storage::Tracking::Parameter;
}

GradientScope::GradientScope(bool enabled) : outer_(tape_enabled) { tape_enabled = enabled; }
GradientScope::~GradientScope() { tape_enabled = outer_; }
bool GradientScope::enabled() { return tape_enabled; }

bool needs_gradient(TensorList inputs) {
  if (!tape_enabled) return false;
  for (const Tensor& input : inputs) {
    if (input.defined() && input.requires_grad()) return true;
  }
  return false;
}

std::vector<Tensor> with_gradients(std::string_view name, TensorList values, TensorList inputs, TensorList saved,
                                   GradientFunction function) {
  if (!needs_gradient(inputs)) return values.to_vector();
  auto node = std::make_shared<Node>();
  node->name = name;
  node->outputs = static_cast<int>(values.size());
  node->rule = std::make_unique<Node::Rule>();
  node->rule->function = std::move(function);
  node->rule->inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    Node::Input& edge = node->rule->inputs.emplace_back();
    if (input.defined()) edge = {input.state().node, input.state().output, input.shape()};
  }
  node->rule->saved.reserve(saved.size());
  for (const Tensor& tensor : saved) {
    Node::Saved& kept = node->rule->saved.emplace_back();
    // Detached, or an operation that saves its own result would own itself.
    if (tensor.defined()) kept = {tensor.detach(), tensor.state().storage->version};
  }
  std::vector<Tensor> results(values.size());
  for (int i = 0; i < node->outputs; ++i) {
    if (!values[i].defined()) continue;
    results[i] = values[i].detach();
    if (!is_floating(results[i].dtype())) continue;
    results[i].state().node = node;
    results[i].state().output = i;
  }
  return results;
}

bool Tensor::requires_grad() const { return state().node != nullptr; }

const Tensor& Tensor::set_requires_grad(bool required) const {
  TensorState& self = state();
  if (self.node != nullptr && !self.node->is_parameter) {
    fail<UsageError>("set_requires_grad: the tensor is a result on the tape. Call it on the tensor's detach().");
  }
  if (required == requires_grad()) return *this;
  if (!required) {
    self.node = nullptr;
    self.storage->tracking = Storage::Tracking::None;
    return *this;
  }
  if (self.dtype != DType::Float32) {
    fail<UsageError>("set_requires_grad: a parameter is float32, but the tensor is {}. Cast it first.", self.dtype);
  }
  self.logits = nullptr;  // A loss must not reach round the new parameter.
  self.node = std::make_shared<Node>();
  self.node->is_parameter = true;
  self.node->name = self.name;
  self.node->parameter_storage = self.storage;
  self.node->collect({});
  return *this;
}

Tensor Tensor::grad() const { return requires_grad() ? parameter_node(*this, "grad").collected : Tensor(); }

void Tensor::set_grad(const Tensor& gradient) const {
  Node& node = parameter_node(*this, "set_grad");
  if (gradient.defined() && gradient.shape() != shape()) {
    fail<ShapeError>("set_grad: the gradient has the shape {}, but the parameter {}", gradient.shape(), shape());
  }
  node.collect(gradient.defined() ? gradient.detach() : gradient);
}

void Tensor::backward() const { trainer::backward(*this); }

}  // namespace trainer
