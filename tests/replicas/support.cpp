#include "tests/replicas/support.h"

#include <trainer/zoo.h>

#include <cmath>

#include "core/cuda_loader.h"

namespace trainer::test {
namespace {

class StepLog : public Callback {
 public:
  void on_step_end(FitRun& run, int64_t /*step*/) override { add(run.logs()); }
  void add(const Logs& logs) {
    for (const auto& [name, value] : logs.entries) figures.push_back(value);
  }

  std::vector<double> figures;
};

}  // namespace

MirroredStrategy replicas(int count, const StrategyOptions& options) {
  std::vector<Device> devices(count, current_device());
  for (int i = 0; current_device() != Device::cpu() && process_count() == 1 && i < count; ++i)
    devices[i] = Device::cuda(i * std::min(gpu_count(), count) / count);
  return MirroredStrategy(devices, options);
}

Job mlp(int64_t rows) {
  return {zoo::mlp({.features = 7, .units = 9, .classes = 3}),
          SparseCategoricalCrossentropy(),
          {Accuracy()},
          {{random_normal({rows, 7})}, random_integers({rows}, 0, 3)}};
}

Job cnn(int64_t rows) {
  const Layer pooled = GlobalAveragePooling2D().set_activity_regularizer(L2(0.05));
  return {Sequential(Input({7, 6, 2}),
                     {Conv2D(8, 3, {.padding = Padding::Same, .use_bias = false, .kernel_regularizer = L2(0.01)}),
                      BatchNormalization(), ReLU(), Dropout(0.3), Conv2D(9, 3, {.activation = Activation::Tanh}),
                      MaxPooling2D(2), SpatialDropout2D(0.2), pooled, Dense(1, {.activation = Activation::Sigmoid})}),
          BinaryCrossentropy(),
          {Accuracy()},
          {{random_normal({rows, 7, 6, 2}, 1, 2)}, random_integers({rows, 1}, 0, 2)}};
}

Job gru(int64_t rows) {
  return {zoo::gru_stack({.steps = 3, .features = 5, .units = 7}),
          BinaryCrossentropy(),
          {MeanAbsoluteError()},
          {{random_normal({rows, 3, 5})}, random_integers({rows, 1}, 0, 2)}};
}

Job masked_lstm(int64_t rows) {
  const Tensor kept = arange(5) < random_integers({rows, 1}, 0, 6);
  return {Sequential(Input({5}, {.dtype = DType::Int32}),
                     {Embedding(9, 3, {.mask_zero = true}), BatchNormalization(),
                      LSTM(5, {.dropout = 0.2, .recurrent_dropout = 0.2, .return_sequences = true}), Dense(1)}),
          MeanSquaredError(),
          {MeanAbsoluteError()},
          {{where(kept, random_integers({rows, 5}, 1, 9), 0)}, random_normal({rows, 5})}};
}

Tensors Outcome::all() const {
  Tensors tensors = weights;
  tensors.insert(tensors.end(), {figures, predictions});
  return tensors;
}

Outcome train(const Job& job, const Optimizer& optimizer, int64_t batch_size, int count) {
  const auto& [model, loss, metrics, data] = job;
  if (count > 0) model.distribute(replicas(count));
  model.compile({.optimizer = optimizer, .loss = loss, .metrics = metrics});
  const auto log = std::make_shared<StepLog>();
  model.fit(data.inputs, data.labels,
            {.batch_size = batch_size, .sample_weight = data.sample_weight, .callbacks = {log}, .verbose = false});
  const int64_t all_rows = data.labels[0].dim(0);
  log->add(model.evaluate(data.inputs, data.labels, {.batch_size = all_rows - 1}));
  return {{{std::ssize(log->figures)}, log->figures}, model.weights(), model.predict(data.inputs, {all_rows - 1})};
}

testing::AssertionResult are_close(TensorList actual, TensorList expected, double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the counts differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    double largest = 1e-30;
    for (const double value : expected[i].to_vector<double>()) largest = std::max(largest, std::abs(value));
    const double error = relative_error(Array(actual[i]), Array(expected[i])) * std::min(largest, 1.0);
    if (!(error <= tolerance)) {
      return testing::AssertionFailure() << "tensor " << i << " is off by " << error << ": " << actual[i] << " against "
                                         << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace trainer::test
