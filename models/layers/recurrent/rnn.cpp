#include "models/layers/recurrent/rnn.h"

#include <algorithm>

#include "ops/collective/collective.h"

namespace trainer {
namespace {

Layer gated_layer(GatedCell::Type type, int64_t units, RecurrentLayerOptions options) {
  const char* kind = GatedCell::layer_kind(type);
  if (options.name.empty()) options.name = unique_name(kind);  // The cell has it too, for the names of its weights.
  return make_layer<RnnDefinition>(kind, std::make_shared<GatedCell>(type, units, options),
                                   RNNOptions{options.return_sequences, options.return_state, options.go_backwards,
                                              options.stateful, options.zero_output_for_mask, options.name})
      .set_activity_regularizer(options.activity_regularizer);
}

[[maybe_unused]] const std::array kKinds{built_in_kind<RnnDefinition>("RNN", std::optional<Layer>(), RNNOptions()),
                                         built_in_kind<RnnDefinition>("LSTM", GatedCell::Type::Lstm),
                                         built_in_kind<RnnDefinition>("GRU", GatedCell::Type::Gru),
                                         built_in_kind<RnnDefinition>("SimpleRNN", GatedCell::Type::Simple)};

}  // namespace

RnnDefinition::RnnDefinition(std::optional<Layer> cell, const RNNOptions& options)
    : BuiltInLayer("RNN", options.name), cell_(std::move(cell)), options_(options) {}

RnnDefinition::RnnDefinition(std::string_view kind, std::shared_ptr<GatedCell> cell, const RNNOptions& options)
    : BuiltInLayer(kind, options.name), own_cell_(std::move(cell)), options_(options) {}

RnnDefinition::RnnDefinition(GatedCell::Type type)
    : RnnDefinition(GatedCell::layer_kind(type), std::make_shared<GatedCell>(type), {}) {}

Layer RnnDefinition::with(const RNNOptions& options, bool twin_cell) const {
  const auto* gated = dynamic_cast<const GatedCell*>(&cell());
  if (twin_cell && gated == nullptr)
    fail<UsageError>("Bidirectional: with a cell of your own, give a backward_layer too");
  const std::shared_ptr<GatedCell> other = twin_cell ? gated->twin(options.name) : own_cell_;
  const Layer layer = own_cell_ != nullptr ? make_layer<RnnDefinition>(kind(), other, options)
                                           : make_layer<RnnDefinition>(twin_cell ? Layer(other) : *cell_, options);
  if (!trainable()) layer.set_trainable(false);
  return layer.set_activity_regularizer(activity_regularizer());
}

void RnnDefinition::describe(Fields& fields) {
  fields("return_sequences", options_.return_sequences);
  fields("return_state", options_.return_state);
  fields("go_backwards", options_.go_backwards);
  fields("stateful", options_.stateful);
  fields("zero_output_for_mask", options_.zero_output_for_mask);
  fields.ignore({"unroll", "use_cudnn"});
  own_cell_ != nullptr ? own_cell_->describe(fields) : fields("cell", cell_);
}

void RnnDefinition::prepare() {
  if (own_cell_ != nullptr && LayerRunner::subject(*own_cell_) == nullptr)
    LayerRunner::restore(*own_cell_, name(), true);
  if (own_cell_ != nullptr) cell_.emplace(own_cell_);
  if (!cell_ || dynamic_cast<const CellDefinition*>(&cell_->definition()) == nullptr) {
    fail<UsageError>("RNN: it needs a cell, made from a CellDefinition");
  }
  add_layer("cell", *cell_);
}

void RnnDefinition::check_inputs(const std::vector<Shape>& inputs) const {
  const std::vector<Shape> states = cell().state_shapes();
  if (inputs.size() != 1 && inputs.size() != 1 + states.size()) {
    fail<UsageError>("it takes a sequence, alone or with {} initial states, but got {} inputs", states.size(),
                     inputs.size());
  }
  if (inputs[0].rank() < 3 || (own_cell_ != nullptr && inputs[0].rank() > 3)) {
    fail<ShapeError>(
        "its input has the shape {}, but it needs (batch, time, features).{}", inputs[0],
        inputs[0].rank() == 2 ? " If a recurrent layer comes before it, give that one return_sequences." : "");
  }
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].rank() == 0 || inputs[i].slice(1) != states[i - 1]) {
      fail<ShapeError>("its initial state {} has the shape {}, but needs {}", i - 1, inputs[i],
                       Shape{inputs[0][0]}.append(states[i - 1]));
    }
  }
}

void RnnDefinition::build(const std::vector<Shape>& inputs) {
  check_inputs(inputs);
  const Shape batch{inputs[0][0]};
  if (options_.stateful && batch[0] == kAny) fail<ShapeError>("it is stateful, so its Input needs a batch_size");
  std::vector<Shape> step{batch.append(inputs[0].slice(2))};
  for (const Shape& state : cell().state_shapes()) step.push_back(batch.append(state));
  LayerRunner::build_once(cell_->definition(), step);
  for (size_t i = 1; options_.stateful && i < step.size(); ++i) {
    WeightBudget::spend(step[i]);
    states_.push_back(zeros(step[i]));
  }
}

Tensors RnnDefinition::call(TensorList inputs, const CallOptions& options) const {
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  check_inputs(shapes);
  const Tensor& x = inputs[0];
  Tensor mask = x.mask();
  while (mask.defined() && mask.rank() > 2) mask = any(mask, -1);

  RecurrentOptions sequence{options_.return_sequences, options_.go_backwards, mask, {inputs.begin() + 1, inputs.end()}};
  const int64_t rows = Replica::current() != nullptr ? Replica::current()->shard.total : x.dim(0);
  for (const Tensor& state : states_) {
    if (state.dim(0) != rows) {
      fail<ShapeError>(
          "it is stateful, so every batch must have {} rows, but one has {}. Set batch_size, and drop the rows that "
          "are left over.",
          state.dim(0), rows);
    }
    // A copy, because the gradient needs it after the state has moved on.
    if (inputs.size() == 1) sequence.initial_state.push_back(own_rows(read_variable(state)).clone());
  }
  if (!cell().replayable()) Recorder::forbid_replay();
  const RecurrentResult result = cell().run_sequence(*cell_, x, sequence, options);
  for (size_t i = 0; i < states_.size(); ++i) update_variable(states_[i], all_rows(result.state[i].detach()));

  Tensor output = result.output;
  if (mask.defined() && options_.zero_output_for_mask) {
    const Tensor computed = options_.go_backwards ? slice(mask, 1, {.step = -1}) : mask;
    output =
        where(mask_for_rank(options_.return_sequences ? computed : select(computed, 1, -1), output.rank()), output, 0);
  }
  Tensors outputs = output.with_mask(options_.return_sequences ? mask : Tensor());
  if (options_.return_state) outputs.insert(outputs.end(), result.state.begin(), result.state.end());
  return outputs;
}

void RnnDefinition::reset_state() {
  for (const Tensor& state : states_) state.assign(zeros({}));
}

bool is_stateful(const Layer& layer) {
  const std::vector<LayerDefinition*> layers = all_layers(layer);
  return std::any_of(layers.begin(), layers.end(), [](const LayerDefinition* each) {
    const auto* recurrent = dynamic_cast<const RnnDefinition*>(each);
    return recurrent != nullptr && recurrent->options().stateful;
  });
}

LSTM::LSTM(int64_t units, const RecurrentLayerOptions& options)
    : Layer(gated_layer(GatedCell::Type::Lstm, units, options)) {}
GRU::GRU(int64_t units, const RecurrentLayerOptions& options)
    : Layer(gated_layer(GatedCell::Type::Gru, units, options)) {}
SimpleRNN::SimpleRNN(int64_t units, const RecurrentLayerOptions& options)
    : Layer(gated_layer(GatedCell::Type::Simple, units, options)) {}
RNN::RNN(const Layer& cell, const RNNOptions& options) : Layer(make_layer<RnnDefinition>(cell, options)) {}

}  // namespace trainer
