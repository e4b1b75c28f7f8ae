#pragma once

#include <map>

#include "models/config/objects.h"
#include "models/layers/graph.h"
#include "trainer/model.h"

// A whole model to and from Keras's description of it.

namespace trainer {

/// Which Keras wrote a file.
struct FileOrigin {
  int major = 3;
  int minor = 0;
  std::string backend = {};
  bool is_tf_keras = false;
};

/// A graph from a file. A nesting is made of lists and of objects with sorted keys, and has a null for each tensor.
class LoadedGraph : public Graph {
 public:
  using Graph::Graph;
  Config input_nesting;
  Config output_nesting;
};

/// `leaves` in the nesting of a model's inputs or outputs.
Config nest_as_inputs(const Graph& graph, const std::vector<Config>& leaves);
Config nest_as_outputs(const Graph& graph, const std::vector<Config>& leaves);

/// Each graph's layers in Keras's order, on which the paths of the weights and the order of the optimizer's variables
/// depend. It leaves out inputs and operations.
class LayerOrder {
 public:
  explicit LayerOrder(const LayerDefinition* outermost = nullptr) : outermost_(outermost) {}

  void set(const Graph& graph, std::vector<Layer> layers) { layers_[&graph] = std::move(layers); }
  /// The order that was set, or else the one that Keras finds in what `write_model` writes.
  const std::vector<Layer>& of(const Graph& graph);

 private:
  const LayerDefinition* outermost_;
  std::map<const Graph*, std::vector<Layer>> layers_;
};

Config write_model(const Model& model, Problems& problems);
/// The layers are built, with weights of zero. Sets `order` to the file's.
std::optional<Model> read_model(const Config& object, const FileOrigin& origin, LayerOrder& order, Problems& problems);

/// The name by which compile settings refer to each output of the model that `object` describes.
std::vector<std::string> output_names(const Config& object);

Config write_compile(const Model& model, Problems& problems);
/// Nothing if the settings are empty.
std::optional<CompileOptions> read_compile(const Config& settings, const std::vector<std::string>& outputs,
                                           Problems& problems);

}  // namespace trainer
