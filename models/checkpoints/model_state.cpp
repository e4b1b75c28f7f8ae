#include "models/checkpoints/model_state.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/plan.h"
#include "dist/agreement.h"
#include "models/layers/layer_runner.h"
#include "models/training/optimizer_state.h"
#include "ops/random/streams.h"

namespace trainer {
namespace {

int64_t key_of(const RandomStream& stream) { return stream.position().to_vector<int64_t>()[0]; }
int64_t draws_of(const RandomStream& stream) { return stream.position().to_vector<int64_t>()[1]; }

}  // namespace

ModelState::ModelState(const Layer& model, Optimizer optimizer, RandomStream shuffles)
    : order_(&model.definition()),
      layout_(model, order_),
      optimizer_(std::move(optimizer)),
      shuffles_(std::move(shuffles)) {
  std::vector<RandomStream> declared{shuffles_};
  for (const WeightLayout::Place& place : layout_.places()) {
    for (const RandomStream& stream : place.layer->random_streams()) declared.push_back(stream);
  }
  // The same program makes them with the same keys. Among equal keys the newest is the likeliest to be this run's.
  const std::vector<RandomStream> others = other_streams(declared);
  std::map<int64_t, int> newer;
  for (auto stream = others.rbegin(); stream != others.rend(); ++stream) {
    const int64_t key = key_of(*stream);
    loose_.push_back({*stream, fmt::format("{:016x}.{}", static_cast<uint64_t>(key), newer[key]++), draws_of(*stream)});
  }
}

void ModelState::keep_state(KeptState state) const {
  for (const NamedTensor& weight : layout_.by_path()) state(weight.name, weight.tensor);
  keep_optimizer(state.within("optimizer"));
  KeptState own = state.within("trainer");
  keep_layers(own);
  own("random/shuffles", shuffles_);
  own("random/shared", RandomStream::shared());
  keep_loose_streams(own.within("random/others"));
  if (state.reading()) invalidate_plans();  // They hold the streams' keys, and know which layers are frozen.
}

void ModelState::keep_layers(KeptState state) const {
  std::vector<int64_t> frozen;
  for (int64_t i = 0; const WeightLayout::Place& place : layout_.places()) {
    if (!place.layer->trainable()) frozen.push_back(i);
    ++i;
    for (int number = 0; const RandomStream& stream : place.layer->random_streams())
      state(fmt::format("{}/random/{}", place.path, number++), stream);
    for (int number = 0; const Tensor& carried : place.layer->carried_state())
      state(fmt::format("{}/state/{}", place.path, number++), carried);
  }
  state("frozen", frozen);
  for (int64_t i = 0; state.reading() && i < std::ssize(layout_.places()); ++i) {
    auto& layer = const_cast<LayerDefinition&>(*layout_.places()[i].layer);
    const bool trainable = !std::binary_search(frozen.begin(), frozen.end(), i);
    if (trainable == layer.trainable()) continue;
    LayerRunner::set_own_trainable(layer, trainable);
    for (const LayerDefinition::Weight& weight : layer.own_weights())
      weight.tensor.set_requires_grad(trainable && weight.learns);
  }
}

void ModelState::keep_optimizer(KeptState state) const {
  OptimizerState& optimizer = optimizer_.state();
  auto iterations = optimizer.iterations.item<int64_t>();
  double rate = optimizer.learning_rate;
  state("iterations", iterations);
  state("learning_rate", rate);
  if (state.reading()) optimizer.set_iterations(iterations);
  if (state.reading() && !optimizer.schedule) optimizer_.set_learning_rate(rate);

  // A weight that is frozen now has slots if it has ever been trained.
  const NamedTensors weights = layout_.by_path();
  std::vector<int64_t> trained;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (optimizer.groups.contains(&weights[i].tensor.state())) trained.push_back(i);
  }
  state("trained", trained);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const auto& [path, weight] = weights[i];
    const bool is_trained = std::binary_search(trained.begin(), trained.end(), i);
    const bool has_slots = optimizer.groups.contains(&weight.state());
    if (!is_trained && !has_slots) continue;
    if (!has_slots && !weight.requires_grad()) {
      optimizer.group_of(weight.set_requires_grad());
      weight.set_requires_grad(false);
    }
    for (int number = 0; const Tensor& slot : optimizer_slots(optimizer_, weight))
      is_trained ? state(fmt::format("{}/{}", path, number++), slot) : slot.assign(zeros({}));
  }
}

/// Only those from which the run has drawn. The others may belong to something else.
void ModelState::keep_loose_streams(KeptState state) const {
  std::string drawn;
  for (const LooseStream& loose : loose_) {
    if (draws_of(loose.stream) != loose.first_draw) drawn += loose.name + " ";
  }
  state("drawn", drawn);
  for (const LooseStream& loose : loose_) {
    if (drawn.find(loose.name + " ") == std::string::npos) continue;
    state(loose.name, loose.stream);
    if (state.reading()) loose.first_draw = -1;
  }
}

std::string ModelState::settings() const {
  std::string lines;
  if (!optimizer_.state().schedule) lines = fmt::format("the learning rate {}\n", optimizer_.learning_rate());
  for (const WeightLayout::Place& place : layout_.places()) {
    if (!place.layer->trainable()) lines += fmt::format("{} frozen\n", place.path.empty() ? "the model" : place.path);
  }
  return lines;
}

int64_t ModelState::checksum() const {
  std::vector<uint64_t> sums{static_cast<uint64_t>(key_of(shuffles_))};
  for (const Tensor& weight : layout_.weights()) sums.push_back(trainer::checksum(HostCopy(weight).bytes));
  return static_cast<int64_t>(trainer::checksum(std::as_bytes(std::span(sums))));
}

}  // namespace trainer
