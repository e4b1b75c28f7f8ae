#include "core/summed_parameters.h"

#include "core/warning.h"

namespace trainer {

std::vector<ParameterUse> parameters_behind(const Node& root) {
  std::vector<ParameterUse> parameters;
  std::unordered_map<const Node*, size_t> places;
  for (std::vector<const Node*> waiting{&root}; !waiting.empty();) {
    const Node* node = waiting.back();
    waiting.pop_back();
    const auto [place, is_new] = places.try_emplace(node, parameters.size());
    if (node->is_parameter && is_new) parameters.push_back({node, 0});
    if (node->is_parameter) ++parameters[place->second].uses;
    if (!is_new || node->rule == nullptr) continue;
    for (const Node::Input& input : node->rule->inputs) {
      if (input.node != nullptr) waiting.push_back(input.node.get());
    }
  }
  return parameters;
}

SummedParameters::SummedParameters(const Node& root, FunctionRef<bool(const Node&)> wanted) {
  for (const auto& [node, uses] : parameters_behind(root)) {
    if (node->mirrored_as == nullptr || !wanted(*node)) continue;
    order_.push_back(node);
    waiting_[node] = {uses};
  }
}

double SummedParameters::first_gradient(const Node& root) const {
  const Shard& shard = Replica::current()->shard;
  const bool is_sum = root.name == "sum";
  // As for the gradient of each row's output with respect to its input.
  if (is_sum && order_.empty()) return shard.counts ? 1 : 0;
  if (is_sum) {
    warn_once(
        "a replica's loss counts as a mean over its rows, but this one is a sum. If it sums the rows, differentiate "
        "replica_sum(loss). If it sums several means, add them with +.");
  }
  return shard.share();  // The replicas' gradients then add up to that of all rows' mean.
}

void SummedParameters::place(const Node& node, Tensor& gradient) {
  if (const auto found = waiting_.find(&node); found != waiting_.end()) found->second.gradient = &gradient;
}

void SummedParameters::passed(const Node& node) {
  for (const Node::Input& input : node.rule->inputs) {
    const auto found = waiting_.find(input.node.get());
    if (found != waiting_.end() && --found->second.uses == 0) send(found->first);
  }
}

void SummedParameters::finish() {
  for (const Node* node : order_) send(node);  // Those with a reader that no gradient reached.
  sums_->finish();
}

void SummedParameters::send(const Node* node) {
  const auto entry = waiting_.extract(node);
  if (!entry.empty() && entry.mapped().gradient != nullptr) sums_->add(node->mirrored_as, *entry.mapped().gradient);
}

}  // namespace trainer
