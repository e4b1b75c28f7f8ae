#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "trainer/checkpoints.h"
#include "trainer/dataset.h"
#include "trainer/history.h"
#include "trainer/layer.h"
#include "trainer/losses.h"
#include "trainer/memory_report.h"
#include "trainer/metrics.h"
#include "trainer/optimizers.h"
#include "trainer/strategy.h"

namespace trainer {

class Callback;
class Training;

/// A tensor for each input and output of a model, all with the rows on their first axis.
struct LabelledData {
  Tensors inputs;
  Tensors labels;
  /// As in FitOptions.
  Tensors sample_weight = {};
};

/// One loss for all outputs, or one for each.
struct Losses : std::vector<Loss> {
  Losses(const Loss& loss) : vector(1, loss) {}
  Losses(std::initializer_list<Loss> losses) : vector(losses) {}
  Losses(std::vector<Loss> losses) : vector(std::move(losses)) {}
};

/// A list of metrics for a model's only output, one metric for each of several outputs, or a list for each.
struct Metrics {
  Metrics() = default;
  Metrics(std::initializer_list<Metric> metrics) : flat(metrics) {}
  Metrics(std::vector<Metric> metrics) : flat(std::move(metrics)) {}
  Metrics(std::initializer_list<std::vector<Metric>> lists) : nested(lists) {}
  Metrics(std::vector<std::vector<Metric>> lists) : nested(std::move(lists)) {}

  /// A list for each of that many outputs.
  std::vector<std::vector<Metric>> by_output(size_t outputs) const;

  std::vector<Metric> flat;
  std::vector<std::vector<Metric>> nested;
};

struct CompileOptions {
  Optimizer optimizer = RMSprop();
  Losses loss;
  /// One for each output. By default all are 1.
  std::vector<double> loss_weights = {};
  Metrics metrics = {};
  /// Metrics that use the sample weights.
  Metrics weighted_metrics = {};
  /// Runs every step as plain code, for a debugger. The bits are the same.
  bool run_eagerly = false;
};

struct FitOptions {
  int64_t epochs = 1;
  /// The global batch, however many replicas share it. A data set that is in batches already keeps its own.
  int64_t batch_size = 32;
  /// A new order for each epoch. A data set that is in batches already keeps its own.
  bool shuffle = true;
  /// Makes an epoch that many steps instead of one pass. Each goes on where the last ended.
  std::optional<int64_t> steps_per_epoch = {};
  /// The share of the rows, taken from the end before any shuffling, that is held out for validation.
  double validation_split = 0;
  /// Evaluated after each epoch.
  std::optional<LabelledData> validation_data = {};
  std::optional<Dataset> validation_dataset = {};
  /// [rows] or [rows, time]: one tensor for all outputs, or one for each.
  Tensors sample_weight = {};
  /// Sample weights by class, in training only. A class that is left out has the weight 1.
  std::map<int64_t, double> class_weight = {};
  /// So many batches of an epoch may be left out for a NaN or an infinity. The next is a NonFiniteError.
  int64_t max_skipped_batches = 0;
  /// See trainer/callbacks.h.
  std::vector<std::shared_ptr<Callback>> callbacks = {};
  /// Makes the run one that can be stopped at any moment and resumed.
  CheckpointOptions checkpoint = {};
  /// Reports on stderr: a progress bar on a terminal, and one line for each epoch elsewhere.
  bool verbose = true;
};

struct EvaluateOptions {
  int64_t batch_size = 32;
  Tensors sample_weight = {};
};

struct PredictOptions {
  int64_t batch_size = 32;
};

/// A graph of layers from inputs to outputs. It is a layer itself, and like one a handle.
class Model : public Layer {
 public:
  Model(const Symbols& inputs, const Symbols& outputs, std::string_view name = {});

  /// A model that is a layer of another, with the same weights and not compiled.
  explicit Model(const Layer& graph);
  Training* training() const;

  void compile(const CompileOptions& options) const;
  /// What it was last compiled with, or null.
  const CompileOptions* compile_options() const;

  /// From now on `fit`, `evaluate` and `predict` divide each batch among the strategy's replicas.
  void distribute(const MirroredStrategy& strategy) const;

  /// Trains on every row in each epoch, with a short last batch if need be. After an error the model holds the
  /// weights of the last step that succeeded.
  History fit(TensorList inputs, TensorList labels, const FitOptions& options = {}) const;
  /// An element is the inputs, the labels, and then any sample weights: of one row, or of a batch.
  History fit(const Dataset& data, const FitOptions& options = {}) const;
  /// One step on all of these rows. Returns their loss and metrics from before the update.
  Logs train_on_batch(TensorList inputs, TensorList labels, TensorList sample_weight = {}) const;
  /// The loss and the metrics, as means over all samples.
  Logs evaluate(TensorList inputs, TensorList labels, const EvaluateOptions& options = {}) const;
  Logs evaluate(const Dataset& data, const EvaluateOptions& options = {}) const;
  /// The output for every row. It needs no `compile`, and several threads may call it at once.
  Tensor predict(TensorList inputs, const PredictOptions& options = {}) const;
  /// What an element has after the inputs is ignored.
  Tensor predict(const Dataset& data, const PredictOptions& options = {}) const;
  /// The same two for a model with any number of outputs.
  Tensors predict_outputs(TensorList inputs, const PredictOptions& options = {}) const;
  Tensors predict_outputs(const Dataset& data, const PredictOptions& options = {}) const;

  /// Writes a .keras file, with the compile settings and the optimizer's state. An earlier file is replaced only once
  /// the new one is whole. See trainer/files.h for `load_model`.
  void save(const std::string& path) const;
  /// The same for the weights alone, as .weights.h5 or .safetensors.
  void save_weights(const std::string& path) const;
  /// From either of those, or from a model file. After an error no weight has changed.
  void load_weights(const std::string& path) const;

  const Symbols& input_symbols() const;
  const Symbols& output_symbols() const;
  /// In Keras's order, from the furthest from the outputs to the nearest.
  std::vector<Layer> layers() const;
  Layer layer(std::string_view name) const;
  /// Prints a table of the layers with their output shapes and parameter counts, by default on stdout.
  void summary() const;
  void summary(std::ostream& out) const;
  /// What `fit` and `predict` need on the current device for batches of that size, found without running or allocating
  /// them. `like` gives the shapes and types of a row, where those of the model's inputs and outputs will not do.
  MemoryReport memory_report(int64_t batch_size, const LabelledData& like = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A model whose layers form a chain.
class Sequential : public Model {
 public:
  explicit Sequential(const Symbol& input, const std::vector<Layer>& layers = {}, std::string_view name = {});

  /// Makes this handle refer to a longer model with the same weights, which is not compiled yet.
  void add(const Layer& layer);
};

}  // namespace trainer
