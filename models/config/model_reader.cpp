#include <algorithm>

#include "models/config/keras2.h"
#include "models/config/wiring.h"

namespace trainer {
namespace {

// Checking a layer's shapes runs through everything within it, and through each step of a recurrent one.
constexpr int64_t kMostCalls = 100'000;
constexpr int64_t kMostSteps = 200'000;
constexpr int64_t kMostElements = int64_t{1} << 36;

/// What shapes are checked with where a size is not fixed.
constexpr int64_t kFreeSize = 384;

bool is_operation(const Config& object, const FileOrigin& origin) {
  const std::string& module = object["module"].text;
  if (!object["module"].is_null()) return module.starts_with("keras.src.ops") || module.starts_with("keras.ops");
  // An .h5 file names no modules, but layers say whether they are trainable.
  return origin.major >= 3 && has_trainable_option(object["class_name"].text) &&
         object["config"]["trainable"].is_null() && object["registered_name"].is_null();
}

bool decode_dtype(const Config& config, DType& dtype) {
  const std::string& name = (config["config"].is_null() ? config : config["config"]["name"]).text;
  for (const DType each : {DType::Float32, DType::Float64, DType::Int32, DType::Int64, DType::UInt8, DType::Bool}) {
    dtype = each;
    if (to_string(each) == name) return true;
  }
  dtype = config.is_null() ? DType::Float32 : name == "uint32" ? DType::Int64 : DType::Int32;
  return config.is_null() || name == "int8" || name == "int16" || name == "uint16" || name == "uint32";
}

void check_size(const Shape& shape, std::string_view owner) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > kMostElements)
    fail<FileError>("'{}' has an input of shape {}, over the limit of {} elements", owner, shape, kMostElements);
}

class ModelReader : public InnerLayers {
 public:
  ModelReader(const FileOrigin& origin, LayerOrder& order, Problems& problems)
      : InnerLayers(problems), origin_(origin), order_(order) {}

  std::optional<Layer> read(const Config& object) override {
    const Config& id = object["shared_object_id"];
    if (const auto found = shared_.find(id.integer); !id.is_null() && found != shared_.end()) return found->second;
    // Keras leaves the number off a shared layer that it first meets within a nested model.
    const std::string& name = object["config"]["name"].text;
    const auto earlier = unnumbered_.find(name);
    if (!id.is_null() && earlier != unnumbered_.end() && earlier->second.first == object["class_name"].text)
      return shared_[id.integer] = earlier->second.second;

    ++depth_;
    std::optional<Layer> layer = read_new(object);
    --depth_;
    if (layer && repeats_masked_outputs(object, origin_)) old_bidirectional_.push_back(&layer->definition());
    if (!id.is_null()) shared_[id.integer] = layer;
    if (id.is_null() && depth_ > 1) unnumbered_[name] = {object["class_name"].text, layer};
    return layer;
  }

 private:
  std::optional<Layer> read_new(const Config& object) {
    const std::string& kind = object["class_name"].text;
    if (!is_model_kind(kind))
      return read_layer(origin_.major < 3 ? upgrade_layer(object, origin_, problems_) : object, problems_);

    const Config& options = object["config"];
    Fields fields(fmt::format("{} '{}'", kind, options["name"].text), problems_, options);
    bool trainable = true;
    fields("trainable", trainable);
    fields.ignore({"name", "dtype", "layers", "input_layers", "output_layers", "build_input_shape"});
    fields.finish();
    std::vector<Layer> layers;
    const std::shared_ptr<Graph> graph =
        kind == "Sequential" ? read_chain(object, layers) : read_network(options, layers);
    if (graph == nullptr) return std::nullopt;
    LayerRunner::set_own_trainable(*graph, trainable);
    order_.set(*graph, std::move(layers));
    return graphs_.emplace_back(graph);
  }

  std::optional<Symbol> read_input(const Config& options) {
    Fields fields(fmt::format("InputLayer '{}'", options["name"].text), problems_, options);
    Shape shape;
    InputOptions input;
    fields("name", input.name);
    fields("batch_shape", shape);
    if (!options["batch_input_shape"].is_null()) fields("batch_input_shape", shape);
    for (const char* key : {"sparse", "ragged", "optional"}) fields.only(key, {false, Config()});
    fields.ignore({"dtype", "trainable"});
    if (!decode_dtype(options["dtype"], input.dtype)) fields.refuse("dtype");
    fields.finish();
    if (shape.rank() == 0) {
      fields.add_problem("it has no shape. Build the model in Keras before saving it.");
      return std::nullopt;
    }
    input.batch_size = shape[0];
    return Input(shape.slice(1), input);
  }

  /// For a Sequential with no InputLayer.
  static Config implied_input(const Config& object, const std::vector<Layer>& layers) {
    const Config& options = object["config"];
    const Config& first = options["layers"].items[0]["config"];
    Config input = Config::object().set("name", first["name"].text + "_input");
    if (const auto* graph = layers.empty() ? nullptr : dynamic_cast<const Graph*>(&layers[0].definition()))
      input.set("batch_shape", encode(graph->inputs()[0].shape()));
    for (const Config* shape : {&object["build_config"]["input_shape"], &options["build_input_shape"],
                                &first["layer"]["config"]["batch_input_shape"], &first["batch_input_shape"]}) {
      if (!shape->is_null()) input.set("batch_shape", *shape);
    }
    return input;
  }

  std::shared_ptr<Graph> read_chain(const Config& object, std::vector<Layer>& layers) {
    const std::vector<Config>& entries = object["config"]["layers"].items;
    if (entries.empty()) fail<FileError>("its config has a Sequential with no layers");
    const size_t earlier = problems_.size();
    const bool has_input = entries[0]["class_name"] == "InputLayer";
    bool whole = true;
    for (size_t i = has_input ? 1 : 0; i < entries.size(); ++i) {
      const std::optional<Layer> layer = read(entries[i]);
      layer ? layers.push_back(*layer) : void(whole = false);
    }
    const std::optional<Symbol> input = read_input(has_input ? entries[0]["config"] : implied_input(object, layers));
    if (!whole || !input || problems_.size() > earlier) return nullptr;
    Symbol x = *input;
    for (const Layer& layer : layers) {
      before_call(layer, x);
      x = layer(x);
    }
    return std::make_shared<Graph>("Sequential", *input, x, object["config"]["name"].text);
  }

  std::shared_ptr<Graph> read_network(const Config& options, std::vector<Layer>& layers) {
    const size_t earlier = problems_.size();
    bool whole = true;
    Wiring wiring(origin_, depth_ > 1, problems_);
    for (const Config& entry : options["layers"].items) {
      if (entry["class_name"] == "InputLayer") {
        if (const std::optional<Symbol> input = read_input(entry["config"]))
          wiring.add_input(entry["name"].text, *input);
      } else if (!is_model_kind(entry["class_name"].text) && is_operation(entry, origin_)) {
        wiring.add_operation(entry);
      } else {
        const std::optional<Layer> layer = read(entry);
        layer ? layers.push_back(*layer) : void(whole = false);
        wiring.add_layer(entry, layer);
      }
    }
    if (!whole || problems_.size() > earlier) return nullptr;
    return wiring.connect(options, [&](const Layer& layer, const Symbols& inputs) { before_call(layer, inputs); });
  }

  /// How many calls one call of `layer` makes, at most a little over the limit.
  int64_t calls_in(const LayerDefinition& layer) {
    if (const auto found = calls_in_.find(&layer); found != calls_in_.end()) return found->second;
    int64_t calls = 1;
    if (const auto* graph = dynamic_cast<const Graph*>(&layer)) {
      for (const Graph::Step& step : graph->steps())
        calls += step.call->layer ? calls_in(step.call->layer->definition()) : 0;
    } else {
      for (const LayerDefinition::Inner& inner : layer.inner_layers()) calls += calls_in(inner.layer.definition());
    }
    return calls_in_[&layer] = std::min(calls, kMostCalls + 1);
  }

  void before_call(const Layer& layer, const Symbols& inputs) {
    const LayerDefinition& definition = layer.definition();
    for (const Symbol& input : inputs) check_size(input.shape(), layer.name());
    if ((calls_ += calls_in(definition)) > kMostCalls)
      fail<FileError>("its config has over {} calls of layers, with those in nested models", kMostCalls);
    const Shape& shape = inputs[0].shape();
    if ((is_recurrent_kind(definition.kind()) || definition.kind() == "TimeDistributed") && shape.rank() > 1 &&
        (steps_ += shape[1] == kAny ? kFreeSize : shape[1]) > kMostSteps) {
      fail<FileError>("its recurrent layers have over {} fixed steps together. Leave the length free.", kMostSteps);
    }
    if (has_mask(inputs[0]) && std::count(old_bidirectional_.begin(), old_bidirectional_.end(), &definition) > 0) {
      problems_.push_back(
          fmt::format("Bidirectional '{}': this version of Keras repeats its output on a masked step, "
                      "which is not supported",
                      layer.name()));
    }
  }

  const FileOrigin& origin_;
  LayerOrder& order_;
  int depth_ = 0;
  int64_t calls_ = 0;
  int64_t steps_ = 0;
  std::map<int64_t, std::optional<Layer>> shared_;
  std::map<std::string, std::pair<std::string, std::optional<Layer>>> unnumbered_;
  std::map<const LayerDefinition*, int64_t> calls_in_;
  std::vector<const LayerDefinition*> old_bidirectional_;
  std::vector<Layer> graphs_;  // So that no address in the order is used again.
};

}  // namespace

std::optional<Model> read_model(const Config& object, const FileOrigin& origin, LayerOrder& order, Problems& problems) {
  if (!is_model_kind(object["class_name"].text)) {
    problems.push_back(
        fmt::format("the model is of the class '{}', whose code is not in the file. Only Functional and "
                    "Sequential models can be loaded.",
                    object["class_name"].text));
    return std::nullopt;
  }
  const std::optional<Layer> graph = ModelReader(origin, order, problems).read(object);
  return graph ? std::optional<Model>(std::in_place, *graph) : std::nullopt;
}

std::vector<std::string> output_names(const Config& object) {
  const Config& options = object["config"];
  if (options["output_layers"].is_null())
    return {options["layers"].items.empty() ? "" : options["layers"].items.back()["config"]["name"].text};
  std::vector<std::optional<Address>> addresses;
  const Config nesting = flatten(options["output_layers"], addresses);
  if (nesting.keys.size() == addresses.size()) return nesting.keys;
  std::vector<std::string> names;
  names.reserve(addresses.size());
  for (const std::optional<Address>& address : addresses) names.push_back(address->layer);
  return names;
}

}  // namespace trainer
