#pragma once

#include <unordered_map>
#include <vector>

#include "core/replica.h"
#include "core/tape.h"

namespace trainer {

/// A parameter, and how many operations on a tape read it.
struct ParameterUse {
  const Node* node;
  int64_t uses;
};

/// The parameters from which `root` was computed, in an order that follows from the tape's structure alone.
std::vector<ParameterUse> parameters_behind(const Node& root);

/// Follows a replica's run of the tape, and sends each mirrored parameter's gradient to be summed as soon as it is
/// whole. Every replica sends them in the same order.
class SummedParameters {
 public:
  SummedParameters(const Node& root, FunctionRef<bool(const Node&)> wanted);

  /// The gradient with which the scalar `root` starts.
  double first_gradient(const Node& root) const;

  /// Says where the gradient that has reached `node` so far lies. It stays there until `finish`.
  void place(const Node& node, Tensor& gradient);
  /// After `node` has given its inputs their gradients.
  void passed(const Node& node);
  void finish();

 private:
  struct Waiting {
    int64_t uses;
    Tensor* gradient = nullptr;
  };
  void send(const Node* node);

  std::vector<const Node*> order_;
  std::unordered_map<const Node*, Waiting> waiting_;
  std::unique_ptr<GradientSums> sums_ = Replica::current()->gradient_sums();
};

}  // namespace trainer
