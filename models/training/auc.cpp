#include "models/training/auc.h"

#include <cmath>

#include "core/fail.h"
#include "core/primitives.h"
#include "models/training/samples.h"
#include "ops/collective/totals.h"
#include "ops/kernel/math.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

double share(double part, double whole) { return whole == 0 ? 0 : part / whole; }

/// The positives and negatives that score above a threshold.
struct Above {
  double positives = 0;
  double negatives = 0;
  double all() const { return positives + negatives; }
};

/// Counts the samples between neighbouring thresholds, so a batch costs the same however many there are.
class Auc : public MetricDefinition {
 public:
  explicit Auc(const AUCOptions& options)
      : options_(options), counts_(zeros({2 * options.num_thresholds + 1}, DType::Float64)) {}

  void update(const Tensor& labels, const Tensor& predictions, const Tensor& weights) override {
    const int64_t bins = options_.num_thresholds;
    const Tensor scores = options_.from_logits ? sigmoid(predictions) : clip(predictions, 0, 1);
    const Tensor bin = cast(relu(ceil(scores * (bins - 1)) - 1), DType::Int32);
    const Tensor ids = where(align_labels(labels, predictions.shape()), bin + bins, bin);
    const Tensor each = spread_over(weights.defined() ? weights : ones({}), ids.shape(), "the weights");
    accumulate(counts_, segment_sum(reshape(each, {kAny}), reshape(ids, {kAny}), 2 * bins), 1, 0);
  }

  double result() override {
    const std::vector<double> counts = counts_.to_vector<double>();
    const int64_t bins = options_.num_thresholds;
    std::vector<Above> above(bins + 1);
    for (int64_t i = bins - 1; i >= 0; --i)
      above[i] = {above[i + 1].positives + counts[bins + i], above[i + 1].negatives + counts[i]};
    double area = 0;
    for (int64_t i = 0; i + 1 < bins; ++i) {
      area += options_.curve == AUCOptions::Curve::Roc ? roc_strip(above[i], above[i + 1], above[0])
                                                       : precision_strip(above[i], above[i + 1], above[0]);
    }
    return area;
  }

  void reset() override { fill(counts_, 0); }
  void keep_state(KeptState& state) override { state("counts", counts_); }
  bool higher_is_better() const override { return true; }
  bool replayable() const override { return true; }

 private:
  static double roc_strip(Above low, Above high, Above total) {
    return share(low.negatives - high.negatives, total.negatives) *
           share(low.positives + high.positives, 2 * total.positives);
  }

  /// Davis and Goadrich (2006): between thresholds it is the counts that vary linearly, not the precision.
  static double precision_strip(Above low, Above high, Above total) {
    const double gained = low.positives - high.positives;
    const double slope = share(gained, low.all() - high.all());
    // Our own logarithm, because maths libraries differ in the last bit.
    const double log_ratio = scalar::log1p_of(static_cast<float>(share(low.all() - high.all(), high.all())));
    return share(slope * (gained + (high.positives - slope * high.all()) * log_ratio), total.positives);
  }

  AUCOptions options_;
  Tensor counts_;  // The negatives in each bin, then the positives, then a spare.
};

}  // namespace

std::shared_ptr<MetricDefinition> make_auc(const AUCOptions& options) {
  constexpr int64_t kMost = 1 << 22;
  if (options.num_thresholds < 2 || options.num_thresholds > kMost) {
    fail<UsageError>("AUC: num_thresholds is {}, but must be from 2 to {}", options.num_thresholds, kMost);
  }
  return std::make_shared<Auc>(options);
}

}  // namespace trainer
