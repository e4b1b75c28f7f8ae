// An .h5 model has its config in attributes, and a group for each layer, whose attribute lists that layer's weights.

#include <algorithm>

#include "models/config/json.h"
#include "models/io/formats.h"
#include "models/training/optimizer_state.h"

namespace trainer {
namespace {

std::string text(const Hdf5File& file, const char* attribute) {
  const std::vector<std::string> all = file.texts("", attribute);
  return all.empty() ? "" : all[0];
}

/// The paths of what a group's attribute names. A long list is split over numbered attributes.
std::vector<std::string> listed(const Hdf5File& file, const std::string& group, const std::string& attribute) {
  std::vector<std::string> names = file.texts(group, attribute);
  for (int part = 0;; ++part) {
    const std::vector<std::string> more = file.texts(group, attribute + std::to_string(part));
    if (more.empty()) break;
    names.insert(names.end(), more.begin(), more.end());
  }
  for (std::string& name : names) name.insert(0, group.empty() ? "" : group + "/");
  return names;
}

/// Layers go by their order, and within each the trainable weights come first.
NamedTensors match_weights(const Model& model, LayerOrder& order, const Hdf5File& file) {
  std::vector<std::vector<std::string>> groups;
  for (const std::string& group : listed(file, file.has_group("model_weights") ? "model_weights" : "", "layer_names")) {
    if (groups.emplace_back(listed(file, group, "weight_names")).empty()) groups.pop_back();
  }
  std::vector<Layer> layers = order.of(graph_of(model));
  std::erase_if(layers, [](const Layer& layer) { return layer.weights().empty(); });
  if (layers.size() != groups.size())
    fail<FileError>("it has weights for {} layers, but the model has {} with weights", groups.size(), layers.size());

  NamedTensors targets;
  for (size_t i = 0; i < layers.size(); ++i) {
    Tensors weights = WeightLayout(layers[i], order).weights();
    std::stable_partition(weights.begin(), weights.end(), [](const Tensor& weight) { return weight.requires_grad(); });
    if (weights.size() != groups[i].size())
      fail<FileError>("it has {} weights for '{}', which needs {}", groups[i].size(), layers[i].name(), weights.size());
    for (size_t j = 0; j < weights.size(); ++j) targets.push_back({groups[i][j], weights[j]});
  }
  return targets;
}

/// In Keras 2 nothing within a frozen model learns, whatever it says itself.
void freeze_within_frozen(const Model& model) {
  for (const LayerDefinition* layer : all_layers(model)) {
    for (const LayerDefinition::Inner& inner : layer->inner_layers()) {
      if (!layer->trainable()) inner.layer.set_trainable(false);
    }
  }
}

void read_keras2_optimizer(const Hdf5File& file, std::vector<std::string> names, const Optimizer& optimizer,
                           const Tensors& weights) {
  if (names.empty()) return;
  // The oldest RMSprop counted no steps.
  const auto first = file.shapes().find(names[0]);
  const std::string iterations = first != file.shapes().end() && first->second.rank() == 0 ? names[0] : "";
  if (!iterations.empty()) names.erase(names.begin());
  // From 2.11 on, Adam's two moments alternate, with names such as "Adam/v/dense/kernel:0".
  const bool interleaved =
      names.size() > 1 && names[1].find("/v/") != std::string::npos && names[0].find("/m/") != std::string::npos;
  const Tensors slots = names.empty() ? Tensors() : optimizer_slots(optimizer, weights, interleaved);
  // Some versions save slots that they do not use: SGD's without momentum, and Adam's third without amsgrad.
  const bool has_spare = !std::holds_alternative<RmspropUpdate>(optimizer.state().rule);
  if (has_spare && names.size() == slots.size() + weights.size()) names.resize(slots.size());
  read_optimizer_state(file, iterations, names, optimizer, slots);
}

}  // namespace

bool is_legacy(const Hdf5File& file) {
  return file.has_group("model_weights") || !listed(file, "", "layer_names").empty();
}

Model load_legacy(const Hdf5File& file, const LoadOptions& options) {
  const std::string config = text(file, "model_config");
  if (config.empty())
    fail<FileError>(
        "it is an HDF5 file with no model in it. For weights alone, build the model and call load_weights.");
  const FileOrigin origin = origin_of(text(file, "keras_version"), text(file, "backend"));
  const std::string settings = options.compile ? text(file, "training_config") : "";
  Config compiled_with = settings.empty() ? Config() : parse_json(settings);
  if (!options.optimizer && !settings.empty())
    compiled_with.set("optimizer_config", serialized("keras.optimizers", "RMSprop", Config::object()));
  LayerOrder order;
  Model model = build_model(parse_json(config), std::move(compiled_with), origin, file, order);
  read_into(file, match_weights(model, order, file));
  if (origin.major < 3) freeze_within_frozen(model);
  if (const CompileOptions* compiled = model.compile_options(); compiled != nullptr && options.optimizer) {
    const std::vector<std::string> names = listed(file, "optimizer_weights", "weight_names");
    const Tensors weights = WeightLayout(model, order).trainable_weights();
    origin.major < 3 ? read_keras2_optimizer(file, names, compiled->optimizer, weights)
                     : read_optimizer_variables(file, names, compiled->optimizer, weights);
  }
  return model;
}

void load_legacy_weights(const Model& model, const Hdf5File& file) {
  LayerOrder order(&model.definition());
  // In Keras 2 masks were no part of the graph, and so did not change the order.
  for (const LayerDefinition* layer : all_layers(model)) {
    const auto* graph = dynamic_cast<const Graph*>(layer);
    if (graph == nullptr || !text(file, "keras_version").starts_with("2.")) continue;
    std::vector<Layer> layers;
    for (const LayerDefinition::Inner& inner : graph->inner_layers()) layers.push_back(inner.layer);
    order.set(*graph, layers);
  }
  read_into(file, match_weights(model, order, file), true);
}

}  // namespace trainer
