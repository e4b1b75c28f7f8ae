#pragma once

#include <memory>
#include <vector>

#include "core/origin.h"
#include "core/storage.h"
#include "trainer/autograd.h"

namespace trainer {

/// An operation on the tape, or a parameter at which it ends.
struct Node {
  struct Input {
    std::shared_ptr<Node> node;  ///< Null if this input needs no gradient.
    int output = 0;
    Shape shape;
  };
  struct Saved {
    Tensor tensor;
    uint64_t version = 0;
  };
  /// What running the tape uses up.
  struct Rule {
    std::vector<Input> inputs;
    std::vector<Saved> saved;
    GradientFunction function;
  };

  Node();
  /// Frees a chain of any length in a loop, not by recursion.
  ~Node();

  /// Rises in the order in which nodes are made, so a node's inputs all have lower ones.
  uint64_t sequence;
  std::string name;
  const char* subject = SubjectScope::origin().subject;
  int outputs = 1;
  std::unique_ptr<Rule> rule;

  bool is_parameter = false;
  /// A parameter that every replica has, under this name. Null for any other node.
  const char* mirrored_as = nullptr;
  std::shared_ptr<Storage> parameter_storage;
  Tensor collected;

  void collect(Tensor gradient);
};

}  // namespace trainer
