#include "models/checkpoints/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "models/checkpoints/state_arrays.h"
#include "models/training/optimizer_state.h"
#include "trainer/callbacks.h"

namespace trainer {
namespace {

std::string place_of(const WeightLayout::Place& place) { return place.path.empty() ? "the model" : place.path; }

/// A line for each option. A layer that is an option of another has a place of its own.
std::string option_lines(const Config& options, const std::string& owner) {
  std::string lines;
  for (size_t i = 0; i < options.keys.size(); ++i) {
    const std::string& key = options.keys[i];
    const Config& value = options.items[i];
    if (key == "name" || key.ends_with("initializer") || value.is_null() || !value["config"]["name"].is_null())
      continue;
    lines += fmt::format("{} {} in {}\n", key, to_string(value), owner);
  }
  return lines;
}

/// Of an object as Keras serialises it.
std::string object_lines(const Config& object, const std::string& role) {
  const Config& name = object["config"].kind == Config::Kind::Text ? object["config"] : object["class_name"];
  return fmt::format("{} as {}\n", name.is_null() ? object.text : name.text, role) +
         option_lines(object["config"], role);
}

std::string layer_options(const LayerDefinition& layer, const std::string& owner) {
  Problems ignored;  // A layer that cannot describe itself is known by its weights and outputs.
  Fields fields(owner, ignored);
  Regularizer activity = layer.activity_regularizer();
  fields("activity_regularizer", activity);
  if (dynamic_cast<const Graph*>(&layer) == nullptr) const_cast<LayerDefinition&>(layer).describe(fields);
  return option_lines(fields.finish(), owner);
}

std::string wiring(const Graph& graph, const std::map<const LayerDefinition*, std::string>& places) {
  std::string lines;
  std::map<const LayerCall*, size_t> numbers;
  for (const Graph::Step& step : graph.steps()) {
    const size_t number = numbers.size();
    numbers[step.call] = number;
    const LayerDefinition* layer = step.call->layer ? &step.call->layer->definition() : nullptr;
    const bool has_place = places.contains(layer);
    lines += layer == nullptr ? "an input" : has_place ? places.at(layer) : "the operation " + layer->kind();
    for (const Graph::Source& input : step.inputs) lines += fmt::format(" on step {}.{}", input.step, input.index);
    for (const LayerCall::Output& output : step.call->outputs)
      lines += fmt::format(" giving {} {}", to_string(output.dtype), to_string(output.shape));
    lines += "\n";
    if (layer != nullptr && !has_place) lines += layer_options(*layer, "the operation " + layer->kind());
  }
  for (const Symbol& output : graph.outputs())
    lines += fmt::format("an output from step {}.{}\n", numbers[&output.call()], output.index());
  return lines;
}

std::string compile_lines(const CompileOptions& options, size_t outputs) {
  const OptimizerState& optimizer = options.optimizer.state();
  std::string lines = object_lines(optimizer.config, "the optimizer");
  if (optimizer.schedule) {
    lines += object_lines(optimizer.schedule.config != nullptr ? *optimizer.schedule.config : "a function of your own",
                          "the schedule");
  }
  for (const Loss& loss : options.loss) lines += object_lines(write_loss(loss), "a loss");
  for (const double weight : options.loss_weights) lines += fmt::format("the loss weight {}\n", weight);
  for (const Metrics* metrics : {&options.metrics, &options.weighted_metrics}) {
    for (size_t output = 0; const std::vector<Metric>& list : metrics->by_output(outputs)) {
      const std::string role =
          fmt::format("a {}metric of output {}", metrics == &options.metrics ? "" : "weighted ", output++);
      for (const Metric& metric : list) lines += object_lines(write_metric(metric), role);
    }
  }
  return lines;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace

std::string describe_model(const WeightLayout& layout, const CompileOptions& options) {
  std::string lines;
  std::map<const LayerDefinition*, std::string> places;
  for (const WeightLayout::Place& place : layout.places()) {
    const std::string owner = places[place.layer] = place_of(place);
    if (!place.path.empty()) lines += fmt::format("the layer {} as {}\n", place.layer->kind(), owner);
    lines += layer_options(*place.layer, owner);
    for (const LayerDefinition::Weight& weight : place.layer->own_weights())
      lines += fmt::format("a {} of shape {} in {}\n", weight.name, to_string(weight.tensor.shape()), owner);
  }
  for (const WeightLayout::Place& place : layout.places()) {
    if (const auto* graph = dynamic_cast<const Graph*>(place.layer)) lines += wiring(*graph, places);
  }
  return lines + compile_lines(options, static_cast<const Graph&>(*layout.places().front().layer).outputs().size());
}

std::string describe_options(const FitOptions& options) {
  std::string lines = options.shuffle ? "shuffle on\n" : "shuffle off\n";
  if (options.steps_per_epoch) lines += fmt::format("steps_per_epoch {}\n", *options.steps_per_epoch);
  for (const auto& [label, weight] : options.class_weight)
    lines += fmt::format("the weight {} for class {}\n", weight, label);
  return lines;
}

std::string describe_callback(Callback& callback) {
  StateArrays arrays;
  KeptState state(arrays, "");
  callback.keep_state(state);
  std::set<std::string> names;
  for (const auto& [name, tensor] : arrays.by_name) names.insert(name.substr(0, name.find('/')));
  return names.empty() ? "" : fmt::format("a callback that keeps {}\n", fmt::join(names, ", "));
}

std::string first_difference(const std::string& saved, const std::string& own) {
  const std::vector<std::string> theirs = lines_of(saved);
  const std::vector<std::string> ours = lines_of(own);
  const auto [their, our] = std::mismatch(theirs.begin(), theirs.end(), ours.begin(), ours.end());
  if (their == theirs.end() && our == ours.end()) return "";
  const bool only_theirs = our == ours.end() || std::find(their, theirs.end(), *our) != theirs.end();
  const bool only_ours = their == theirs.end() || std::find(our, ours.end(), *their) != ours.end();
  if (only_theirs && !only_ours) return fmt::format("it has {}, and this run has not", *their);
  if (only_ours && !only_theirs) return fmt::format("this run has {}, and it has not", *our);
  return fmt::format("it has {}, where this run has {}", *their, *our);
}

}  // namespace trainer
