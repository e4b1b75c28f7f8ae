// {"columns": [{"name": "wind", "categories": ["NE", "NW"]}], "outputs": ["wind"], "inputs": ["level", "wind"]}

#include "core/fail.h"
#include "models/config/json.h"
#include "models/io/formats.h"
#include "models/layers/graph.h"

namespace trainer {

std::string vocabulary_json(const Vocabulary& vocabulary) {
  Config columns = Config::list();
  for (const auto& [name, categories] : vocabulary.categories)
    columns.items.push_back(Config::object().set("name", name).set("categories", encode(categories)));
  Config config = Config::object().set("columns", std::move(columns)).set("outputs", encode(vocabulary.outputs));
  if (!vocabulary.inputs.empty()) config.set("inputs", encode(vocabulary.inputs));
  return to_string(config);
}

Vocabulary read_vocabulary(const Config& config) {
  Vocabulary vocabulary;
  bool is_sound = config["columns"].kind == Config::Kind::List && decode(config["outputs"], vocabulary.outputs) &&
                  (config["inputs"].is_null() || decode(config["inputs"], vocabulary.inputs));
  for (const Config& column : config["columns"].items) {
    std::string name;
    is_sound = is_sound && decode(column["name"], name) && decode(column["categories"], vocabulary.categories[name]);
  }
  if (!is_sound) fail<FileError>("its vocabulary is damaged");
  return vocabulary;
}

void set_vocabulary(const Model& model, const Vocabulary& vocabulary) {
  const size_t outputs = model.output_symbols().size();
  if (!vocabulary.outputs.empty() && vocabulary.outputs.size() != outputs)
    fail<UsageError>("set_vocabulary: it names {} outputs, but the model has {}", vocabulary.outputs.size(), outputs);
  // Now, and not when a trained model is saved or opened.
  try {
    if (read_vocabulary(parse_json(vocabulary_json(vocabulary))) != vocabulary) fail<FileError>("it is not all UTF-8");
  } catch (const FileError& error) {
    fail<UsageError>("set_vocabulary: a model file cannot hold it, as {}. Leave out columns of names or dates.",
                     error.what());
  }
  graph_of(model).vocabulary() = vocabulary;
}

std::optional<Vocabulary> vocabulary_of(const Model& model) {
  const Vocabulary& vocabulary = graph_of(model).vocabulary();
  return vocabulary == Vocabulary() ? std::nullopt : std::optional(vocabulary);
}

}  // namespace trainer
