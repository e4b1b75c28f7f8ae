#pragma once

#include <vector>

#include "models/layers/built_in.h"
#include "trainer/vocabulary.h"

namespace trainer {

/// The layer that a model is: the calls that lead from its inputs to its outputs.
class Graph : public BuiltInLayer {
 public:
  /// One output of a step.
  struct Source {
    size_t step;
    size_t index;
  };
  struct Step {
    const LayerCall* call;
    std::vector<Source> inputs;
    size_t last_use;  ///< Beyond the last step for one that gives an output.
  };

  /// The kind is "Functional" or "Sequential".
  Graph(std::string_view kind, Symbols inputs, Symbols outputs, std::string_view name);

  Tensors call(TensorList inputs, const CallOptions& options) const override;
  MaskPolicy mask_policy() const override { return MaskPolicy::Handles; }

  /// Views of `given` in the shapes of the inputs, which may mean one last axis of size 1 more or less. Throws if they
  /// do not fit. The number of rows is free.
  Tensors fitted(TensorList given) const;

  const Symbols& inputs() const { return inputs_; }
  const Symbols& outputs() const { return outputs_; }
  /// The inputs, and then each call after those that it reads.
  const std::vector<Step>& steps() const { return steps_; }
  /// It is only kept here, to be saved with the model. No layer reads it.
  Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  /// Returns the layers in the order in which a search from the outputs first meets them.
  std::vector<Layer> find_steps();
  void add_layers_by_depth(std::vector<Layer> layers);

  Symbols inputs_;
  Symbols outputs_;
  std::vector<Step> steps_;
  std::vector<Source> output_sources_;
  mutable Vocabulary vocabulary_;
};

inline const Graph& graph_of(const Layer& model) { return static_cast<const Graph&>(model.definition()); }

/// A table of a model's layers, with their output shapes and parameter counts.
std::string summary_text(const Layer& model);

}  // namespace trainer
