#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "core/fail.h"
#include "core/primitives.h"
#include "core/summed_parameters.h"
#include "core/tape.h"
#include "core/tensor_state.h"

namespace trainer {

const Tensor& Backward::gradient(int output) const {
  if (output < 0 || output >= std::ssize(gradients_)) fail<UsageError>("there is no output {}", output);
  return gradients_[output];
}

const Tensor& Backward::saved(int index) const {
  if (index < 0 || index >= std::ssize(node_.rule->saved)) fail<UsageError>("there is no saved tensor {}", index);
  const Node::Saved& saved = node_.rule->saved[index];
  if (saved.tensor.defined() && saved.tensor.state().storage->version != saved.version) {
    fail<UsageError>(
        "a tensor of shape {} that it needs was changed in place after the forward pass. Change a clone, or call "
        "backward first.",
        saved.tensor.shape());
  }
  return saved.tensor;
}

bool Backward::needs(int input) const {
  if (input < 0 || input >= std::ssize(results_)) fail<UsageError>("there is no input {}", input);
  return node_.rule->inputs[input].node != nullptr;
}

void Backward::set(int input, const Tensor& gradient) {
  if (!needs(input) || !gradient.defined()) return;
  const Shape& shape = node_.rule->inputs[input].shape;
  if (gradient.shape() != shape) {
    fail<ShapeError>("input {} has the shape {}, but was given a gradient of shape {}", input, shape, gradient.shape());
  }
  results_[input] = gradient;
}

/// One pass over the tape. Nodes run from the newest to the oldest, so each has its whole gradient when its turn comes
/// and the order of every sum follows from the program alone.
class TapeRun {
 public:
  struct Arrival {
    std::shared_ptr<Node> node;
    std::vector<Tensor> gradients;  // One for each of the node's outputs.
  };

  /// Returns the gradients that reached the nodes for which `wanted` holds.
  template <class Wanted>
  static std::vector<Arrival> run(const Tensor& output, const GradientOptions& options, const Wanted& wanted) {
    if (!output.requires_grad()) {
      fail<UsageError>(
          "backward: the tensor depends on no parameter. It was computed under NoGrad, through detach(), or from "
          "tensors without set_requires_grad().");
    }
    const NoGrad no_grad;
    TapeRun tape;
    if (Replica::current() != nullptr) tape.summed_.emplace(*output.state().node, wanted);
    tape.deliver(output.state().node, output.state().output, tape.first_gradient(output, options.output_gradient));
    std::vector<Arrival> arrivals;
    while (!tape.waiting_.empty()) {
      Arrival arrival = std::move(tape.waiting_.extract(tape.waiting_.begin()).mapped());
      if (!arrival.node->is_parameter) tape.run_node(arrival, options.keep_tape);
      if (wanted(*arrival.node)) arrivals.push_back(std::move(arrival));
    }
    if (tape.summed_) tape.summed_->finish();
    return arrivals;
  }

 private:
  Tensor first_gradient(const Tensor& output, const Tensor& given) const {
    if (given.defined()) {
      if (given.shape() != output.shape()) {
        fail<ShapeError>("backward: the output has the shape {}, but its gradient {}", output.shape(), given.shape());
      }
      return given.detach();
    }
    if (output.elements() != 1) {
      fail<ShapeError>("backward: the tensor has the shape {}. Reduce it to one element, or give an output_gradient.",
                       output.shape());
    }
    Tensor weight = empty(output.shape());
    fill(weight, summed_ ? summed_->first_gradient(*output.state().node) : 1);
    return weight;
  }

  void deliver(const std::shared_ptr<Node>& node, int output, const Tensor& gradient) {
    Arrival& arrival = waiting_[node->sequence];
    if (arrival.node == nullptr) arrival = {node, std::vector<Tensor>(node->outputs)};
    Tensor& sum = arrival.gradients[output];
    sum = sum.defined() ? add_gradients(sum, gradient) : gradient;
    if (summed_) summed_->place(*node, sum);
  }

  void run_node(const Arrival& arrival, bool keep_tape) {
    Node& node = *arrival.node;
    if (node.rule == nullptr) {
      fail<UsageError>(
          "backward: the tape through {} has already been run and freed. Pass keep_tape the first time, or detach() "
          "what is carried from step to step.",
          node.name);
    }
    std::vector<Tensor> results(node.rule->inputs.size());
    const SubjectScope scope(Origin{node.subject, true});
    try {
      Backward backward(node, arrival.gradients, results);
      node.rule->function(backward);
    } catch (Error& error) {
      error.add_context("the gradient of " + node.name);
      throw;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined()) deliver(node.rule->inputs[i].node, node.rule->inputs[i].output, results[i]);
    }
    results.clear();
    if (summed_) summed_->passed(node);
    if (!keep_tape) node.rule.reset();
  }

  std::map<uint64_t, Arrival, std::greater<>> waiting_;
  std::optional<SummedParameters> summed_;
};

void backward(const Tensor& output, const GradientOptions& options) {
  auto arrivals = TapeRun::run(output, options, [](const Node& node) { return node.is_parameter; });
  // Everything that can fail comes before the first parameter is changed.
  for (auto& [node, gradients] : arrivals) {
    Tensor& gradient = gradients.front() = gradients.front().detach();
    if (node->collected.defined()) {
      gradient = add_gradients(node->collected, gradient);
    } else if (gradient.state().storage.use_count() > 1 || !gradient.is_contiguous()) {
      gradient = gradient.clone();  // The user may change it in place.
    }
  }
  for (auto& [node, gradients] : arrivals) node->collect(std::move(gradients.front()));
}

std::vector<Tensor> gradients(const Tensor& output, TensorList inputs, const GradientOptions& options) {
  std::unordered_map<const Node*, std::vector<Tensor>> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      fail<UsageError>("gradients: input {} is not on the tape. Call set_requires_grad() on it before using it.", i);
    }
    found[inputs[i].state().node.get()];
  }
  for (auto& arrival : TapeRun::run(output, options, [&](const Node& node) { return found.contains(&node); })) {
    found[arrival.node.get()] = std::move(arrival.gradients);
  }
  std::vector<Tensor> results;
  for (const Tensor& input : inputs) {
    const std::vector<Tensor>& reached = found[input.state().node.get()];
    results.push_back(reached.empty() ? Tensor() : reached[input.state().output]);
  }
  return results;
}

}  // namespace trainer
