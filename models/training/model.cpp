#include "trainer/model.h"

#include <iostream>

#include "models/io/formats.h"
#include "models/layers/graph.h"
#include "models/memory/report.h"
#include "models/training/prediction.h"
#include "models/training/training.h"
#include "trainer/process.h"

namespace trainer {

struct Model::State {
  explicit State(const Layer& model) { set_prediction_step(model, true); }

  void set_prediction_step(const Layer& model, bool replay) {
    prediction_step =
        model_step([model](TensorList inputs) -> std::vector<Tensor> { return model.outputs(inputs); }, !replay);
  }

  /// Shared, because a callback may compile the model again.
  std::shared_ptr<Training> compiled(std::string_view call) const {
    if (training == nullptr) fail<UsageError>("{}: the model has no loss or optimizer yet. Call compile first.", call);
    return training;
  }

  History fit(const Model& model, const GivenData& data, const FitOptions& options) {
    const std::shared_ptr<Training> own = compiled("fit");
    History history;
    distribution.run(model, "fit", true,
                     [&](const Spread& spread) { history = own->fit(model, data, options, spread); });
    return history;
  }

  Logs evaluate(const Model& model, const GivenData& data, int64_t batch_size) {
    const std::shared_ptr<Training> own = compiled("evaluate");
    Logs logs;
    distribution.run(model, "evaluate", true,
                     [&](const Spread& spread) { logs = own->evaluate(data, batch_size, spread); });
    return logs;
  }

  Tensors predict(const Model& model, const GivenData& data, int64_t batch_size) {
    Tensors outputs;
    distribution.run(model, "predict", false, [&](const Spread& spread) {
      outputs = predict_all(model, prediction_step, runs_eagerly(), data, batch_size, spread);
    });
    return outputs;
  }

  bool runs_eagerly() const { return training != nullptr && training->options().run_eagerly; }

  Distribution distribution;
  StepFunction prediction_step;
  std::shared_ptr<Training> training;
};

namespace {

void check_one_output(const Model& model) {
  if (model.output_symbols().size() != 1)
    fail<UsageError>("predict: the model has {} outputs. Call predict_outputs.", model.output_symbols().size());
}

Symbol chain(Symbol x, const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) x = layer(x);
  return x;
}

}  // namespace

Model::Model(const Layer& graph) : Layer(graph), state_(std::make_shared<State>(graph)) {
  if (dynamic_cast<const Graph*>(&definition()) == nullptr) fail<UsageError>("the layer '{}' is not a model", name());
}

Model::Model(const Symbols& inputs, const Symbols& outputs, std::string_view name)
    : Model(make_layer<Graph>("Functional", inputs, outputs, name)) {}

void Model::compile(const CompileOptions& options) const {
  state_->training = std::make_shared<Training>(*this, options, state_->training.get());
  state_->set_prediction_step(*this, !options.run_eagerly);
}

void Model::save(const std::string& path) const { save_model(*this, path, false, state_->distribution.time_limit()); }

void Model::save_weights(const std::string& path) const {
  save_model(*this, path, true, state_->distribution.time_limit());
}

Training* Model::training() const { return state_->training.get(); }

const CompileOptions* Model::compile_options() const {
  return state_->training != nullptr ? &state_->training->options() : nullptr;
}

void Model::distribute(const MirroredStrategy& strategy) const { state_->distribution.choose(strategy); }

History Model::fit(TensorList inputs, TensorList labels, const FitOptions& options) const {
  return state_->fit(*this, LabelledData{inputs.to_vector(), labels.to_vector()}, options);
}

History Model::fit(const Dataset& data, const FitOptions& options) const { return state_->fit(*this, data, options); }

Logs Model::train_on_batch(TensorList inputs, TensorList labels, TensorList sample_weight) const {
  const std::shared_ptr<Training> own = state_->compiled("train_on_batch");
  Logs logs;
  state_->distribution.run(*this, "train_on_batch", true, [&](const Spread& spread) {
    logs = own->train_on_batch({inputs.to_vector(), labels.to_vector(), sample_weight.to_vector()}, spread);
  });
  return logs;
}

Logs Model::evaluate(TensorList inputs, TensorList labels, const EvaluateOptions& options) const {
  return state_->evaluate(*this, LabelledData{inputs.to_vector(), labels.to_vector(), options.sample_weight},
                          options.batch_size);
}

Logs Model::evaluate(const Dataset& data, const EvaluateOptions& options) const {
  if (!options.sample_weight.empty())
    fail<UsageError>("sample_weight is for tensors. A data set has its weights in each element, after the labels.");
  return state_->evaluate(*this, data, options.batch_size);
}

Tensor Model::predict(TensorList inputs, const PredictOptions& options) const {
  check_one_output(*this);
  return predict_outputs(inputs, options).front();
}

Tensor Model::predict(const Dataset& data, const PredictOptions& options) const {
  check_one_output(*this);
  return predict_outputs(data, options).front();
}

Tensors Model::predict_outputs(TensorList inputs, const PredictOptions& options) const {
  return state_->predict(*this, LabelledData{inputs.to_vector(), {}}, options.batch_size);
}

Tensors Model::predict_outputs(const Dataset& data, const PredictOptions& options) const {
  return state_->predict(*this, data, options.batch_size);
}

const Symbols& Model::input_symbols() const { return graph_of(*this).inputs(); }
const Symbols& Model::output_symbols() const { return graph_of(*this).outputs(); }

std::vector<Layer> Model::layers() const {
  std::vector<Layer> all;
  for (const LayerDefinition::Inner& inner : definition().inner_layers()) all.push_back(inner.layer);
  return all;
}

Layer Model::layer(std::string_view name) const {
  for (const LayerDefinition::Inner& inner : definition().inner_layers()) {
    if (inner.layer.name() == name) return inner.layer;
  }
  fail<UsageError>("the model '{}' has no layer named '{}'. Its summary lists them.", this->name(), name);
}

void Model::summary() const {
  if (process_rank() == 0) summary(std::cout);
}

void Model::summary(std::ostream& out) const { out << summary_text(*this) << std::flush; }

MemoryReport Model::memory_report(int64_t batch_size, const LabelledData& like) const {
  const std::optional<MirroredStrategy>& strategy = state_->distribution.chosen();
  const DeviceScope device(strategy ? strategy->devices().front() : current_device());
  MemoryReport report = report_memory(*this, batch_size, like);
  if ((strategy && strategy->devices().size() > 1) || process_count() > 1 || determinism() == Determinism::Invariant) {
    report.caveat =
        "These figures are for one device without replicas, but this model runs on several (the invariant mode has "
        "them too). Each has the activations of its own rows, and its own gradients, weights and optimizer state.";
  }
  return report;
}

Sequential::Sequential(const Symbol& input, const std::vector<Layer>& layers, std::string_view name)
    : Model(make_layer<Graph>("Sequential", input, chain(input, layers), name)) {}

void Sequential::add(const Layer& layer) {
  Model::operator=(Model(make_layer<Graph>("Sequential", input_symbols(), layer(output_symbols()), name())));
}

}  // namespace trainer
