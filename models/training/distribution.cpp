#include "models/training/distribution.h"

#include <algorithm>

#include "core/fail.h"
#include "core/plan.h"
#include "dist/agreement.h"
#include "dist/processes.h"
#include "dist/replica_group.h"
#include "models/config/objects.h"
#include "models/layers/graph.h"
#include "models/training/optimizer_state.h"
#include "models/training/training.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// The tensors that a step reads and keeps.
Tensors lasting_tensors(const Model& model) {
  Tensors all = model.weights();
  for (const LayerDefinition* layer : all_layers(model)) {
    for (const Tensor& state : layer->carried_state()) all.push_back(state);
  }
  if (model.training() == nullptr) return all;
  OptimizerState& optimizer = model.training()->options().optimizer.state();
  for (const Tensor& weight : model.trainable_weights()) {
    const OptimizerState::Group& group = optimizer.group_of(weight);
    all.insert(all.end(), group.tensors.begin() + 1, group.tensors.end());
    if (group.accumulated.defined()) all.push_back(group.accumulated);
  }
  all.insert(all.end(), {optimizer.iterations, optimizer.accumulated_steps});
  return all;
}

uint64_t count_writes(const Model& model, const ReplicaGroup& group) {
  auto writes = static_cast<uint64_t>(group.failures());
  for (const Tensor& tensor : lasting_tensors(model)) writes += 1 + tensor.state().storage->version;
  return writes;
}

/// Adds a line for each setting. Automatic names may differ between processes, and random state comes from rank 0.
void describe(std::string& lines, const Config& config, const std::string& path = {}) {
  if (config.kind != Config::Kind::Object) return void(lines += fmt::format("{} {}\n", path, to_string(config)));
  const std::string& kind = config["class_name"].text;
  for (size_t i = 0; i < config.items.size(); ++i) {
    const std::string& key = config.keys[i];
    if (key == "name" || key == "seed" || key == "shared_object_id") continue;
    describe(lines, config.items[i], key == "config" ? kind : fmt::format("{} {}", path, key));
  }
}

/// Weights, the optimizer's state, and the places in the sequences of draws and shuffles.
void take_model_from_rank_0(const Model& model, Seconds time_limit) {
  std::string description;
  Problems ignored;
  std::vector<RandomStream> streams;
  for (const LayerDefinition* layer : all_layers(model)) {
    description += fmt::format("a {}{} layer\n", layer->trainable() ? "" : "frozen ", layer->kind());
    for (const LayerDefinition::Inner& inner : layer->inner_layers()) {
      if (dynamic_cast<const Graph*>(&inner.layer.definition()) == nullptr)
        describe(description, write_layer(inner.layer, ignored));
    }
    for (const RandomStream& stream : layer->random_streams()) streams.push_back(stream);
  }
  Training* training = model.training();
  if (training != nullptr) {
    streams.push_back(training->shuffles());
    for (const Loss& loss : training->options().loss) describe(description, write_loss(loss));
    describe(description, encode(training->options().loss_weights), "loss_weights");
    describe(description, write_optimizer(training->options().optimizer, ignored));
  }
  Tensors tensors = lasting_tensors(model);
  const size_t first_position = tensors.size();
  for (const RandomStream& stream : streams) tensors.push_back(stream.position());
  tensors.push_back(full({}, training != nullptr ? training->epochs_run() : 0, DType::Int64));

  take_from_rank_0(tensors, description, time_limit);
  for (size_t i = 0; i < streams.size(); ++i) streams[i].set_position(tensors[first_position + i]);
  if (training != nullptr) training->set_epochs_run(tensors.back().item<int64_t>());
  invalidate_plans();  // They hold the streams' keys.
}

}  // namespace

Tensors Spread::step(const StepFunction& function, TensorList batch) const {
  if (group_ == nullptr) return function(batch);
  const PerReplica results = group_->run(function, batch);
  return results.parts.front().results.empty() ? Tensors() : group_->reduce(Reduction::Concat, results);
}

Seconds Spread::time_limit() const { return group_ != nullptr ? group_->time_limit() : default_time_limit(); }

void Spread::together(FunctionRef<void()> body) const { group_ != nullptr ? group_->together(body) : body(); }

void Spread::meet(std::string_view place) const {
  if (group_ != nullptr) group_->meet(place);
}

void Spread::compare_weights() const {
  if (group_ != nullptr) group_->compare_weights();
}

void Distribution::run(const Model& model, std::string_view call, bool sums_rows,
                       FunctionRef<void(const Spread&)> body) {
  if (Replica::current() != nullptr && sums_rows) fail<UsageError>("{} cannot be called within a replica's step", call);
  const bool needs_replicas = sums_rows && (process_count() > 1 || determinism() == Determinism::Invariant);
  if (Replica::current() != nullptr || (!chosen_ && !needs_replicas)) return body(Spread());
  if (!chosen_ && (!implied_ || implied_->devices().front() != current_device()))
    implied_ = MirroredStrategy({current_device()});

  const MirroredStrategy strategy = chosen_ ? *chosen_ : *implied_;  // A callback may choose another.
  const DeviceScope device(strategy.devices().front());
  ReplicaGroup* group = strategy.group();
  const Spread spread(group);
  if (process_count() == 1) return spread.together([&] { body(spread); });
  spread.together([&] {
    const bool changed = agreed_writes_ != count_writes(model, *group);
    const std::vector<std::string> all =
        processes::share(fmt::format("the start of {}", call), changed ? "changed" : "", group->time_limit());
    if (std::count(all.begin(), all.end(), "changed") > 0) take_model_from_rank_0(model, group->time_limit());
    agreed_writes_ = count_writes(model, *group);
    body(spread);
    agreed_writes_ = count_writes(model, *group);
  });
}

}  // namespace trainer
