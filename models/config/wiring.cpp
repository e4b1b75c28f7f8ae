#include "models/config/wiring.h"

#include <algorithm>
#include <numeric>

#include "trainer/layers/activations.h"
#include "trainer/layers/time_distributed.h"

namespace trainer {
namespace {

using Kind = Config::Kind;
using To = MaskChange::To;

bool is_address(const Config& value) {
  return value.kind == Kind::List && value.items.size() >= 3 && value.items[0].kind == Kind::Text;
}

/// Keras 2 repeats a call's keywords after each of its tensors.
const Config& keras2_keywords(const Config& node) {
  if (is_address(node) && node.items.size() > 3) return node.items[3];
  return is_address(node) || node.items.empty() ? node[""] : keras2_keywords(node.items[0]);
}

bool differs_in_training(const Layer& layer) {
  const std::vector<LayerDefinition*> layers = all_layers(layer);
  return std::any_of(layers.begin(), layers.end(), [](const LayerDefinition* each) {
    return !is_built_in(each->kind())
               ? !is_model_kind(each->kind()) && each->kind() != "MaskChange"
               : !each->random_streams().empty() || (each->kind() == "BatchNormalization" && each->trainable());
  });
}

std::string subject_of(const Config& object) {
  return fmt::format("{} '{}'", object["class_name"].text, object["name"].text);
}

/// Whether Keras's `call` has `training=True` as its default, as that of its image layers has.
bool trains_by_default(const Layer& layer) {
  const std::string& kind = layer.definition().kind();
  return kind == "Resizing" || kind == "RandomFlip" || kind == "RandomCrop";
}

}  // namespace

Config flatten(const Config& value, std::vector<std::optional<Address>>& addresses, bool nulls) {
  if (value["class_name"] == "__keras_tensor__") return flatten(value["config"]["keras_history"], addresses);
  if (is_address(value) && value.items[1].kind == Kind::Integer && value.items[2].kind == Kind::Integer &&
      value.items[1].integer >= 0 && value.items[2].integer >= 0) {
    addresses.emplace_back(Address{value.items[0].text, value.items[1].integer, value.items[2].integer});
    return {};
  }
  if (nulls && value.is_null()) {
    addresses.emplace_back();
    return {};
  }
  if (value.kind != Kind::List && value.kind != Kind::Object)
    fail<FileError>("{} stands where a tensor is needed", to_string(value).substr(0, 80));
  std::vector<size_t> order(value.items.size());
  std::iota(order.begin(), order.end(), 0);
  if (value.kind == Kind::Object)
    std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return value.keys[a] < value.keys[b]; });
  Config nesting = value.kind == Kind::Object ? Config::object() : Config::list();
  for (const size_t i : order) {
    if (value.kind == Kind::Object) nesting.keys.push_back(value.keys[i]);
    nesting.items.push_back(flatten(value.items[i], addresses, nulls));
  }
  return nesting;
}

Wiring::Entry& Wiring::new_entry(const std::string& name) {
  const auto [entry, is_new] = entries_.try_emplace(name);
  if (!is_new) fail<FileError>("its config has two layers named '{}'", name);
  return entry->second;
}

void Wiring::add_input(const std::string& name, const Symbol& input) {
  masks_.note(input.call());
  new_entry(name).calls.push_back({.layer = {}, .outputs = input});
}

void Wiring::add_layer(const Config& object, const std::optional<Layer>& layer) {
  Entry& entry = new_entry(object["name"].text);
  if (!layer) return;
  for (const Config& node : object["inbound_nodes"].items) {
    Call& call = entry.calls.emplace_back(Call{.layer = layer, .object = &object});
    const bool is_keras2 = node["args"].is_null();
    const Config& keywords = is_keras2 ? keras2_keywords(node) : node["kwargs"];
    call.keeps_mask = is_keras2 || node["automatic_mask"] == true;
    Fields fields("the call of " + subject_of(object), problems_, keywords);
    try {
      flatten(is_keras2 ? node : node["args"], call.inputs);
      read_keywords(keywords, call, fields);
    } catch (const FileError& error) {
      fields.add_problem(error.what());
    }
  }
}

void Wiring::read_keywords(const Config& keywords, Call& call, Fields& fields) const {
  for (const char* key : {"inputs", "sequences", "initial_state"}) {
    fields.ignore({key});
    if (!keywords[key].is_null()) flatten(keywords[key], call.inputs);
  }
  fields.ignore({"mask"});
  flatten(keywords["mask"], call.masks, true);
  // Keras 3 writes the default, and overrides it in `fit`. Keras 2 writes what the user passed, and keeps to it.
  if (origin_.major >= 3 && trains_by_default(*call.layer)) {
    fields.ignore({"training"});
  } else if (origin_.major >= 3 || !differs_in_training(*call.layer)) {
    fields.only("training", {false, Config()});
  }
  fields.finish();
  if (call.inputs.empty()) fields.add_problem("it has no input");
}

void Wiring::add_operation(const Config& object) {
  Entry& entry = new_entry(object["name"].text);
  const std::string& kind = object["class_name"].text;
  for (const Config& node : object["inbound_nodes"].items) {
    Fields fields("the operation " + subject_of(object), problems_, object["config"]);
    if (!KerasOperation::knows(kind)) return fields.add_problem("it is not supported");
    Call& call = entry.calls.emplace_back(Call{.layer = {}, .object = &object});
    KerasOperation::Options options;
    try {
      for (const Config& argument : node["args"].items) {
        if (double number = 0; options.constant.is_null() && decode(argument, number)) {
          options.constant = argument;
          options.constant_first = call.inputs.empty();
        } else {
          flatten(argument, call.inputs);
        }
      }
    } catch (const FileError& error) {
      fields.add_problem(error.what());
    }
    if (call.inputs.empty()) fields.add_problem("it has no input");
    Fields("the call of " + subject_of(object), problems_, node["kwargs"]).finish();
    call.layer = make_layer<KerasOperation>(kind, object["name"].text, options);
    fields.ignore({"name"});
    call.layer->definition().describe(fields);
    fields.finish();
  }
}

Wiring::Entry& Wiring::entry_at(const Address& address) {
  const auto found = entries_.find(address.layer);
  if (found == entries_.end())
    fail<FileError>("its config refers to a layer '{}' that it does not have", address.layer);
  return found->second;
}

Wiring::Call& Wiring::call_at(const Address& address) {
  Entry& entry = entry_at(address);
  if (address.call - entry.first >= std::ssize(entry.calls))
    fail<FileError>("its config refers to a call of '{}' that it does not have", address.layer);
  return entry.calls[address.call - entry.first];
}

Symbol Wiring::symbol_at(const Address& address) {
  const Symbols& outputs = call_at(address).outputs;
  if (address.index >= std::ssize(outputs))
    fail<FileError>("its config refers to an output of '{}' that it does not have", address.layer);
  return outputs[address.index];
}

std::shared_ptr<LoadedGraph> Wiring::connect(const Config& options,
                                             FunctionRef<void(const Layer&, const Symbols&)> before_call) {
  std::array<std::vector<std::optional<Address>>, 2> ends;
  std::array nestings{flatten(options["input_layers"], ends[0]), flatten(options["output_layers"], ends[1])};
  const auto note = [&](const std::vector<std::optional<Address>>& addresses) {
    for (const std::optional<Address>& address : addresses) {
      if (address) entry_at(*address).first = std::min(entry_at(*address).first, address->call);
    }
  };
  for (std::optional<Address>& output : ends[1]) {
    const std::vector<Call>& calls = entry_at(*output).calls;
    const bool is_functional = !calls.empty() && calls[0].layer && calls[0].layer->definition().kind() == "Functional";
    if (origin_.major >= 3 && is_functional && output->call > 0) --output->call;
  }
  for (const auto& [name, entry] : entries_) {
    for (const Call& call : entry.calls) {
      note(call.inputs);
      note(call.masks);
    }
  }
  for (const auto& addresses : ends) note(addresses);

  std::array<Symbols, 2> symbols;
  for (size_t side = 0; side < ends.size(); ++side) {
    for (const std::optional<Address>& address : ends[side]) {
      make_calls(*address, before_call);
      symbols[side].push_back(symbol_at(*address));
    }
    // Keras 2 wrote a single tensor as a list of one.
    if (origin_.major < 3 && nestings[side] == Config::list({Config()})) nestings[side] = {};
  }
  auto graph = std::make_shared<LoadedGraph>("Functional", symbols[0], symbols[1], options["name"].text);
  graph->input_nesting = nestings[0];
  graph->output_nesting = nestings[1];
  return graph;
}

void Wiring::make_calls(const Address& output, FunctionRef<void(const Layer&, const Symbols&)> before_call) {
  for (std::vector<Call*> waiting{&call_at(output)}; !waiting.empty();) {
    Call& call = *waiting.back();
    const size_t before = waiting.size();
    for (const auto* addresses : {&call.masks, &call.inputs}) {
      for (const std::optional<Address>& address : *addresses) {
        if (!call.outputs.empty() || !address || !call_at(*address).outputs.empty()) continue;
        if (call_at(*address).is_waiting) fail<FileError>("its config has a cycle through '{}'", address->layer);
        waiting.push_back(&call_at(*address));
      }
    }
    call.is_waiting = waiting.size() > before;
    if (call.is_waiting) continue;
    waiting.pop_back();
    if (!call.outputs.empty()) continue;
    Symbols inputs;
    for (const std::optional<Address>& address : call.inputs) inputs.push_back(symbol_at(*address));
    before_call(*call.layer, inputs);
    make_call(call, inputs);
  }
}

void Wiring::make_call(Call& call, Symbols inputs) {
  const LayerDefinition& layer = call.layer->definition();
  const Config& options = (*call.object)["config"];
  const Symbol first = inputs[0];
  bool got_mask = false;
  for (size_t i = 0; i < call.masks.size(); ++i) {
    if (!call.masks[i]) continue;
    got_mask = true;
    const Symbol mask = symbol_at(*call.masks[i]);
    if (i < inputs.size() && masks_.is_automatic(inputs[i], mask)) continue;
    const bool reads_it = is_built_in(layer.kind()) ? takes_mask(layer.kind()) && layer.kind() != "Softmax"
                                                    : layer.mask_policy() == MaskPolicy::Handles;
    if (reads_it && i < inputs.size()) {
      inputs[i] = masks_.change(To::Given, {inputs[i], mask});
    } else {
      problems_.push_back(subject_of(*call.object) + ": a mask that is passed by hand is not supported");
    }
  }
  // Given an initial state, a layer of Keras 3 applies no automatic mask, but still hands it on.
  const bool skips_mask = is_recurrent_kind(layer.kind()) && inputs.size() > 1 && !got_mask && !call.keeps_mask &&
                          (has_mask(first) || !masks_.of(first).exact);
  if (skips_mask) inputs[0] = masks_.change(To::None, first);

  call.outputs = call.layer->outputs(inputs);
  masks_.note(call.outputs[0].call());

  const bool two_ways = layer.kind() == "Bidirectional";
  const Config& recurrent = two_ways ? options["layer"]["config"] : options;
  if (skips_mask && recurrent["return_sequences"] == true) {
    const bool apart = two_ways && options["merge_mode"].is_null();
    for (size_t i = 0; i < std::min<size_t>(apart ? 2 : 1, call.outputs.size()); ++i)
      call.outputs[i] = masks_.change(To::Copied, {call.outputs[i], first});
  }
  if (origin_.major < 3 && is_merge_kind(layer.kind())) call.outputs[0] = with_keras2_mask(call.outputs[0]);
}

// In Keras 2 a merged step counts if it does in every input that has a mask, and in Keras 3 if it does in any input.
Symbol Wiring::with_keras2_mask(const Symbol& merged) {
  const LayerCall& call = merged.call();
  if (std::none_of(call.inputs.begin(), call.inputs.end(), has_mask)) return merged;
  const std::string& kind = call.layer->definition().kind();
  std::optional<Symbol> mask;
  bool possible = kind != "Multiply";  // Which in Keras 3 also leaves masked steps out of the product.
  bool agree = true;
  for (const Symbol& x : call.inputs) {
    agree = agree && has_mask(x);
    if (!has_mask(x)) continue;
    const Masks::Spelling own = masks_.of(x);
    possible = possible && own.exact && own.mask && merged.shape().rank() == 3 && own.mask->shape().rank() == 2 &&
               x.shape().slice(0, 2) == merged.shape().slice(0, 2) &&
               (kind != "Concatenate" || x.shape()[2] != merged.shape()[2]);
    if (!possible) break;
    if (mask && masks_.is_automatic(x, *mask)) continue;
    agree = agree && !mask;
    mask = mask ? masks_.operation("LogicalAnd", {*mask, *own.mask}) : *own.mask;
  }
  if (!possible) problems_.push_back(fmt::format("{} '{}': Keras 2's masking of it is not supported", kind, call.name));
  if (!possible || agree) return merged;
  // A layer that changes no value, and through which Keras 3 too can be given a mask.
  const Layer identity =
      TimeDistributed(ActivationLayer(Activation::Linear), {.name = unique_name(call.name + "_mask")});
  Symbol result = identity(masks_.change(To::Given, {merged, *mask}));
  masks_.note(result.call());
  return result;
}

}  // namespace trainer
