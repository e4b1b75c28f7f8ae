#include "models/config/keras2.h"

#include <algorithm>

namespace trainer {
namespace {

using Kind = Config::Kind;

/// Removes an entry and returns it, or a null.
Config take(Config& object, std::string_view key) {
  const auto place = std::find(object.keys.begin(), object.keys.end(), key) - object.keys.begin();
  if (place == std::ssize(object.keys)) return {};
  Config value = std::move(object.items[place]);
  object.keys.erase(object.keys.begin() + place);
  object.items.erase(object.items.begin() + place);
  return value;
}

void rename(Config& object, std::string_view from, std::string_view to) {
  if (Config value = take(object, from); !value.is_null()) object.set(to, std::move(value));
}

void drop_if(Config& object, std::string_view key, const Config& harmless) {
  if (object[key] == harmless) take(object, key);
}

/// Its config is kept to be written again, so Keras 3 must be able to read it.
Config upgrade_initializer(const Config& object) {
  if (object.kind != Kind::Object) return object;
  Config options = object["config"];
  take(options, "dtype");
  return serialized("keras.initializers", object["class_name"].text, options);
}

Config upgrade_optimizer(Config optimizer) {
  Config options = take(optimizer, "config");
  rename(options, "lr", "learning_rate");
  drop_if(options, "decay", 0);
  drop_if(options, "epsilon", Config());
  for (const char* key : {"jit_compile", "is_legacy_optimizer"}) take(options, key);
  const std::string& name = optimizer["class_name"].text;
  return serialized("keras.optimizers", name.starts_with("Custom>") ? name.substr(7) : name, options);
}

/// tf.keras wraps a metric that was given by name.
void unwrap_metrics(Config& metrics) {
  if (metrics["class_name"] == "MeanMetricWrapper" && metrics["config"]["fn"].kind == Kind::Text) {
    const std::string name = metrics["config"]["name"].text;
    metrics = name == "accuracy" || name == "acc" || name == "mae" || name == "mse" || name == "mape"
                  ? Config(name)
                  : Config(metrics["config"]["fn"]);
  }
  for (Config& item : metrics.items) unwrap_metrics(item);
}

}  // namespace

void normalize(Config& config, const FileOrigin& origin) {
  for (Config& item : config.items) normalize(item, origin);
  const std::string kind = config["class_name"].text;
  if (kind == "__tuple__" || kind == "TensorShape" || kind == "__numpy__" || kind == "__tensor__") {
    const Config& inner = config["config"];
    config = Config(!config["items"].is_null() ? config["items"] : inner.kind == Kind::List ? inner : inner["value"]);
  } else if (origin.major < 3 && kind == "Model") {
    config.set("class_name", "Functional");
  } else if (kind == "Sequential" && config["config"].kind == Kind::List) {
    const Config layers = take(config, "config");
    config.set("config", Config::object().set("name", config["name"].text).set("layers", layers));
  } else if (const size_t mark = kind.find('>'); mark != std::string::npos) {
    config.set("class_name", kind.substr(mark + 1));  // Without the package of a registered class.
  }
}

Config upgrade_layer(const Config& object, const FileOrigin& origin, Problems& problems) {
  const std::string& kind = object["class_name"].text;
  Config options = object["config"];
  take(options, "batch_input_shape");
  if (!is_built_in(kind)) return Config(object).set("config", options);

  const auto refuse = [&](std::string_view problem) {
    problems.push_back(fmt::format("{} '{}': {}", kind, options["name"].text, problem));
  };
  for (const char* key : {"implementation", "input_length"}) take(options, key);
  drop_if(options, "time_major", false);
  drop_if(options, "num_constants", 0);
  drop_if(options, "sparse", false);
  for (size_t i = 0; i < options.keys.size(); ++i) {
    Config& value = options.items[i];
    if (options.keys[i].ends_with("activation") && value == "hard_sigmoid")
      value = encode(Activation::Keras2HardSigmoid);
    if (options.keys[i].ends_with("_initializer")) value = upgrade_initializer(value);
  }
  if (kind == "Embedding") drop_if(options, "dtype", "int32");  // It was that of the ids.
  if (kind == "LeakyReLU") rename(options, "alpha", "negative_slope");
  if (kind.starts_with("GRU") && options["reset_after"].is_null()) options.set("reset_after", false);
  if (kind == "BatchNormalization" && options["axis"].items.size() == 1)
    options.set("axis", Config(options["axis"].items[0]));
  if (kind.starts_with("Conv") && origin.backend == "theano") refuse("Theano's flipped kernels are not supported");
  if (options["interpolation"] == "bilinear" && origin.minor < 4)
    refuse("bilinear interpolation of TensorFlow 1, which shifts the image, is not supported");
  return Config(object).set("config", options);
}

bool repeats_masked_outputs(const Config& object, const FileOrigin& origin) {
  const Config& inner = object["config"]["layer"]["config"];
  return origin.major < 3 && !origin.is_tf_keras && object["class_name"] == "Bidirectional" &&
         inner["return_sequences"] == true;
}

Config upgrade_compile(Config settings, size_t outputs, const FileOrigin& origin) {
  rename(settings, "optimizer_config", "optimizer");
  if (origin.major >= 3 || settings.items.empty()) return settings;
  settings.set("optimizer", upgrade_optimizer(settings["optimizer"]));
  take(settings, "sample_weight_mode");  // The weights' shape tells.
  for (const char* key : {"metrics", "weighted_metrics"}) {
    Config metrics = take(settings, key);
    unwrap_metrics(metrics);
    // A flat list was for every output.
    const bool flat =
        metrics.kind == Kind::List && std::none_of(metrics.items.begin(), metrics.items.end(),
                                                   [](const Config& item) { return item.kind == Kind::List; });
    settings.set(key, flat ? Config::list(std::vector<Config>(outputs, metrics)) : metrics);
  }
  return settings;
}

}  // namespace trainer
