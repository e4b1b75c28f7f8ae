#pragma once

#include "trainer/model.h"

namespace trainer {

/// What a compiled model minimises and measures, with the running means of both.
class Objective {
 public:
  Objective(const Layer& model, const CompileOptions& options);

  /// Returns the loss of a batch, and adds it and the metrics to their means. The batch is the inputs, the labels, and
  /// then the sample weights of every output or of none.
  Tensor measure(TensorList batch, const CallOptions& options) const;
  /// The same without the metrics. It sets `predictions`. With `guarded`, a loss that is not finite is an error.
  Tensor loss_of(TensorList batch, const CallOptions& options, bool guarded, Tensors& predictions) const;
  /// Updates the built-in metrics, or the others.
  void update_metrics(TensorList batch, TensorList predictions, bool users_own) const;
  void reset() const;
  Logs logs() const;
  void keep_state(KeptState state) const;

  /// Nothing if the logs have no such entry.
  std::optional<bool> higher_is_better(std::string_view name) const;

 private:
  struct Output {
    std::string name;
    Loss loss;
    double weight;
    Mean mean = {};
  };
  struct Measure {
    Metric metric;  // Under its name in the logs.
    size_t output;
    bool weighted;
  };

  void add_metrics(const Metrics& metrics, bool weighted);

  Layer model_;
  std::vector<Output> outputs_;
  std::vector<Measure> measures_;
  Mean penalties_;
};

}  // namespace trainer
