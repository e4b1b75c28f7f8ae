#include "trainer/metrics.h"

#include <cmath>

#include "core/fail.h"
#include "core/recorder.h"
#include "core/warning.h"
#include "models/config/kind.h"
#include "models/training/auc.h"
#include "models/training/samples.h"
#include "ops/collective/collective.h"
#include "ops/loss/labels.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

class MeanOfLoss : public MetricDefinition {
 public:
  explicit MeanOfLoss(Loss loss, bool root = false) : loss_(std::move(loss)), root_(root) {}

  void update(const Tensor& labels, const Tensor& predictions, const Tensor& weights) override {
    mean_.add(loss_.per_sample(labels, predictions), weights);
  }
  double result() override { return root_ ? std::sqrt(mean_.result()) : mean_.result(); }
  void reset() override { mean_.reset(); }
  void keep_state(KeptState& state) override { state("mean", mean_); }
  bool higher_is_better() const override { return false; }
  bool replayable() const override { return loss_.replayable(); }

 private:
  Loss loss_;
  bool root_;
  Mean mean_;
};

class Score : public MetricDefinition {
 public:
  bool higher_is_better() const final { return true; }
  bool replayable() const final { return true; }
};

enum class Labels : uint8_t { ByShape, Binary, OneHot, Sparse };

struct AccuracyOptions {
  float threshold = 0.5F;
  int64_t k = 0;  // If not 0, the top k count.
};

class AccuracyDefinition : public Score {
 public:
  AccuracyDefinition(Labels labels, AccuracyOptions options) : labels_(labels), options_(options) {}

  void update(const Tensor& labels, const Tensor& predictions, const Tensor& weights) override {
    const Labels kind = labels_ != Labels::ByShape                           ? labels_
                        : predictions.rank() < 2 || predictions.dim(-1) == 1 ? Labels::Binary
                        : labels.shape() == predictions.shape()              ? Labels::OneHot
                                                                             : Labels::Sparse;
    if (kind == Labels::Binary) {
      const Tensor matches = equal(align_labels(labels, predictions.shape()), predictions > options_.threshold);
      matches_.add(where(isnan(predictions), false, matches), weights);
      unmatchable_.add(not_equal(labels, cast(labels, DType::Bool)));
      return;
    }
    if (kind == Labels::OneHot && labels.shape() != predictions.shape()) {
      fail<ShapeError>(
          "accuracy: the labels have the shape {}, but the predictions {}. For class numbers use the Sparse metric.",
          labels.shape(), predictions.shape());
    }
    const Tensor classes =
        kind == Labels::Sparse ? aligned_classes("accuracy", labels, predictions.shape()) : argmax(labels);
    if (options_.k == 0)
      return matches_.add(where(isnan(max(predictions, -1)), false, equal(classes, argmax(predictions))), weights);
    const Tensor own = sum(where(one_hot(classes, predictions.dim(-1)), predictions, 0), -1, {.keepdims = true});
    // Counted so that a NaN is never among the best.
    matches_.add(sum(predictions <= own, -1) > std::max<int64_t>(predictions.dim(-1) - options_.k, 0), weights);
  }

  double result() override {
    if (!warned_ && unmatchable_.total() > 0) {
      warned_ = true;
      warn("some labels are neither 0 nor 1, so accuracy means nothing here. For a regression use MeanAbsoluteError.");
    }
    return matches_.result();
  }

  void reset() override { matches_.reset(); }
  void keep_state(KeptState& state) override { state("matches", matches_); }

 private:
  Labels labels_;
  AccuracyOptions options_;
  Mean matches_;
  Mean unmatchable_;
  bool warned_ = false;
};

/// The true positives as a share of those predicted, or of those labelled.
class ShareOfPositives : public Score {
 public:
  ShareOfPositives(bool of_predicted, float threshold) : of_predicted_(of_predicted), threshold_(threshold) {}

  void update(const Tensor& labels, const Tensor& predictions, const Tensor& weights) override {
    const Tensor labelled = cast(align_labels(labels, predictions.shape()), DType::Bool);
    const Tensor predicted = predictions > threshold_;
    const Tensor counted = of_predicted_ ? predicted : labelled;
    share_.add(of_predicted_ ? labelled : predicted,
               weights.defined() ? counted * spread_over(weights, counted.shape(), "the weights") : counted);
  }
  double result() override { return share_.result(); }
  void reset() override { share_.reset(); }
  void keep_state(KeptState& state) override { state("share", share_); }

 private:
  bool of_predicted_;
  float threshold_;
  Mean share_;
};

Metric built_in(std::string name, std::shared_ptr<MetricDefinition> definition, Fields& fields) {
  fields("name", name);
  fields.ignore({"dtype"});
  return {std::move(name), std::move(definition)};
}

Metric accuracy(const char* name, Labels labels, AccuracyOptions options, Fields& fields) {
  return built_in(name, std::make_shared<AccuracyDefinition>(labels, options), fields);
}

Metric binary(ThresholdOptions options, Fields& fields) {
  fields("threshold", options.threshold);
  return accuracy("binary_accuracy", Labels::Binary, {options.threshold}, fields);
}

Metric categorical(NoOptions /*none*/, Fields& fields) {
  return accuracy("categorical_accuracy", Labels::OneHot, {}, fields);
}
Metric sparse(NoOptions /*none*/, Fields& fields) {
  return accuracy("sparse_categorical_accuracy", Labels::Sparse, {}, fields);
}

struct TopK {
  int64_t k = 5;
};

template <Labels Form>
Metric top(TopK options, Fields& fields) {
  fields("k", options.k);
  if (options.k < 1) fail<UsageError>("top-k accuracy: k is {}, but must be 1 or more", options.k);
  return accuracy(Form == Labels::Sparse ? "sparse_top_k_categorical_accuracy" : "top_k_categorical_accuracy", Form,
                  {.k = options.k}, fields);
}

Metric root_mean_square(NoOptions /*none*/, Fields& fields) {
  return built_in("root_mean_squared_error", std::make_shared<MeanOfLoss>(MeanSquaredError(), true), fields);
}

template <bool OfPredicted>
Metric positives(ThresholdOptions options, Fields& fields) {
  std::optional<float> threshold = options.threshold;
  fields("thresholds", threshold);
  return built_in(OfPredicted ? "precision" : "recall",
                  std::make_shared<ShareOfPositives>(OfPredicted, threshold.value_or(0.5F)), fields);
}

Metric area(AUCOptions options, Fields& fields) {
  fields("num_thresholds", options.num_thresholds);
  fields.choice("curve", options.curve, {"ROC", "PR"});
  fields("from_logits", options.from_logits);
  fields.only("summation_method", {"interpolation"});
  fields.only("multi_label", {false});
  return built_in("auc", make_auc(options), fields);
}

constexpr const char* kModule = "keras.metrics";
constexpr Kind kBinary{kModule, "BinaryAccuracy", binary};
constexpr Kind kCategorical{kModule, "CategoricalAccuracy", categorical};
constexpr Kind kSparse{kModule, "SparseCategoricalAccuracy", sparse};
constexpr Kind kTop{kModule, "TopKCategoricalAccuracy", top<Labels::OneHot>};
constexpr Kind kSparseTop{kModule, "SparseTopKCategoricalAccuracy", top<Labels::Sparse>};
constexpr Kind kRootMeanSquare{kModule, "RootMeanSquaredError", root_mean_square};
constexpr Kind kPrecision{kModule, "Precision", positives<true>};
constexpr Kind kRecall{kModule, "Recall", positives<false>};
constexpr Kind kArea{kModule, "AUC", area};

Registry<std::function<Metric()>>& user_metrics() {
  static auto* const instance = new Registry<std::function<Metric()>>;
  return *instance;
}

std::optional<Metric> find_metric(const Config& object, Problems& problems) {
  const std::string& name = object_name(object);
  if (const auto make = user_metrics().find(name)) return (*make)();
  if (object == "accuracy" || object == "acc") return Accuracy();
  Problems as_loss;
  if (const std::optional<Loss> loss = read_loss(object, as_loss)) {
    problems.insert(problems.end(), as_loss.begin(), as_loss.end());
    return Metric(*loss);
  }
  return read_any("metric", object, problems, kBinary, kCategorical, kSparse, kTop, kSparseTop, kRootMeanSquare,
                  kPrecision, kRecall, kArea);
}

}  // namespace

void MetricDefinition::keep_state(KeptState& /*state*/) {
  fail<UsageError>("to be part of a checkpoint it must override keep_state, and pass it all that reset clears");
}

Metric::Metric(std::string name, std::shared_ptr<MetricDefinition> definition)
    : name_(std::move(name)), definition_(std::move(definition)) {
  if (definition_ == nullptr) fail<UsageError>("the metric '{}' has no definition", name_);
}

Metric::Metric(const Loss& loss) : Metric(loss.name(), std::make_shared<MeanOfLoss>(loss)) {
  Config object = write_loss(loss);
  // Keras has a metric of the same class for each of these losses but Huber, which it takes as it is.
  if (loss.config != nullptr && object_name(object) != "Huber") {
    Config options = Config::object();
    for (const char* key : {"from_logits", "label_smoothing"}) {
      if (!object["config"][key].is_null()) options.set(key, object["config"][key]);
    }
    object = serialized(kModule, object_name(object), options);
  }
  config = std::make_shared<Config>(object);
}

Metric Metric::named(std::string name) const {
  Metric renamed = *this;
  renamed.name_ = std::move(name);
  return renamed;
}

void Metric::update(const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight) const {
  const NoGrad no_grad;
  const SubjectScope subject(intern(name_));
  const Tensor mask = predictions.mask();
  Tensor weights = sample_weight.defined() ? sample_weight : mask;
  if (mask.defined() && sample_weight.defined())
    weights = where(mask, spread_over(sample_weight, mask.shape(), "sample_weight"), 0);
  if (!definition_->replayable()) Recorder::forbid_replay();
  const Tensor given = unmasked_labels(labels, predictions);
  if (config != nullptr) return definition_->update(given, predictions, weights);
  // The user's metric may keep its state anywhere, so one replica of each process gives it the global batch.
  const Tensors whole{all_rows(aligned_if_possible(given, predictions.shape())),
                      all_rows(predictions).with_mask(all_rows(mask)), all_rows(weights)};
  if (Replica::current() != nullptr && !Replica::current()->first_in_process) return;
  const Replica::Scope alone(nullptr);
  definition_->update(whole[0], whole[1], whole[2]);
}

Metric Accuracy() {
  Metric metric("accuracy", std::make_shared<AccuracyDefinition>(Labels::ByShape, AccuracyOptions()));
  metric.config = std::make_shared<Config>("accuracy");
  return metric;
}

Metric BinaryAccuracy(ThresholdOptions options) { return kBinary(options); }
Metric CategoricalAccuracy() { return kCategorical({}); }
Metric SparseCategoricalAccuracy() { return kSparse({}); }
Metric TopKCategoricalAccuracy(int64_t k) { return kTop({k}); }
Metric SparseTopKCategoricalAccuracy(int64_t k) { return kSparseTop({k}); }
Metric RootMeanSquaredError() { return kRootMeanSquare({}); }
Metric Precision(ThresholdOptions options) { return kPrecision(options); }
Metric Recall(ThresholdOptions options) { return kRecall(options); }
Metric AUC(const AUCOptions& options) { return kArea(options); }

void register_metric(const std::function<Metric()>& make) { user_metrics().add(make().name(), make); }

Config write_metric(const Metric& metric) {
  if (metric.config == nullptr) return serialized_function(metric.name());
  Config object = *metric.config;
  if (object == "accuracy" && metric.name() == "acc") return "acc";
  if (object["config"].kind == Config::Kind::Object)
    object.set("config", Config(object["config"]).set("name", metric.name()));
  return object;
}

std::optional<Metric> read_metric(const Config& object, Problems& problems) {
  std::optional<Metric> metric = find_metric(object, problems);
  // One that was asked for by a name, such as "mae", has that name in the logs.
  if (metric && object["config"].kind != Config::Kind::Object) return metric->named(object_name(object));
  return metric;
}

}  // namespace trainer
