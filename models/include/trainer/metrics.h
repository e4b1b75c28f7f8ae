#pragma once

#include <functional>
#include <memory>
#include <string>

#include "trainer/checkpoints.h"
#include "trainer/losses.h"

namespace trainer {

/// A running mean. It is kept on the device, in float64, so adding to it needs no wait and can be replayed.
class Mean {
 public:
  Mean();

  /// `weights` has the first axes of `values`, or is undefined for ones. A value of weight 0 may be anything.
  void add(const Tensor& values, const Tensor& weights = {}) const;
  /// Adds the mean of `count` values. Both are scalars.
  void add_mean(const Tensor& mean, double count) const;
  void add_mean(const Tensor& mean, const Tensor& count) const;

  double total() const;
  /// 0 if nothing was added.
  double result() const;
  void reset() const;

 private:
  friend class KeptState;
  Tensor sums_;  // The total, the counts known to the host, the counts known to the device, and a spare.
};

/// What a kind of metric does.
class MetricDefinition {
 public:
  virtual ~MetricDefinition() = default;
  /// `weights` has the first axes of `predictions`, with 0 for masked samples, or is undefined for ones.
  virtual void update(const Tensor& labels, const Tensor& predictions, const Tensor& weights) = 0;
  virtual double result() = 0;
  virtual void reset() = 0;
  /// For callbacks that watch it.
  virtual bool higher_is_better() const = 0;
  /// As `LayerDefinition::replayable`.
  virtual bool replayable() const { return false; }
  /// Passes `state` all that `reset` clears. Without it, `fit` refuses to write checkpoints.
  virtual void keep_state(KeptState& state);
};

/// A handle to a figure that is gathered over many batches. Copies share it.
class Metric {
 public:
  Metric(std::string name, std::shared_ptr<MetricDefinition> definition);
  /// The mean over all samples of any loss, such as `MeanAbsoluteError()`.
  Metric(const Loss& loss);

  /// Samples that the predictions' mask leaves out count for nothing.
  void update(const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight = {}) const;
  double result() const { return definition_->result(); }
  void reset() const { definition_->reset(); }

  const std::string& name() const { return name_; }
  /// The same metric under another name.
  Metric named(std::string name) const;
  MetricDefinition& definition() const { return *definition_; }

  /// For the library's own use. Null for the user's own metric.
  std::shared_ptr<const Config> config;

 private:
  std::string name_;
  std::shared_ptr<MetricDefinition> definition_;
};

struct ThresholdOptions {
  /// A prediction above this is a positive. Use 0 for logits.
  float threshold = 0.5F;
};

/// Keras's "accuracy": binary for one output, categorical for one-hot labels, and sparse categorical otherwise.
Metric Accuracy();
Metric BinaryAccuracy(ThresholdOptions options = {});
Metric CategoricalAccuracy();
Metric SparseCategoricalAccuracy();
/// How often fewer than `k` classes score higher than the right one.
Metric TopKCategoricalAccuracy(int64_t k = 5);
Metric SparseTopKCategoricalAccuracy(int64_t k = 5);

Metric RootMeanSquaredError();

// For these three, a label that is not 0 is a positive. With nothing to divide by, the result is 0.

Metric Precision(ThresholdOptions options = {});
Metric Recall(ThresholdOptions options = {});

struct AUCOptions {
  enum class Curve : uint8_t { Roc, PrecisionRecall };
  /// Spread evenly from 0 to 1.
  int64_t num_thresholds = 200;
  Curve curve = Curve::Roc;
  bool from_logits = false;
};
Metric AUC(const AUCOptions& options = {});

/// Lets `load_model` find the user's own metric by the name of the one that `make` returns.
void register_metric(const std::function<Metric()>& make);

}  // namespace trainer
