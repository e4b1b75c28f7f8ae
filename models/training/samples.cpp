#include "models/training/samples.h"

#include "core/fail.h"
#include "core/origin.h"
#include "ops/collective/collective.h"
#include "trainer/ops.h"

namespace trainer {

Tensor spread_over(const Tensor& weights, const Shape& shape, const char* what) {
  Shape own = weights.shape();
  while (own.rank() > 1 && own[-1] == 1) own = own.slice(0, own.rank() - 1);
  if (own != shape.slice(0, own.rank())) {
    fail<ShapeError>("{} has the shape {}, which does not fit samples of the shape {}", what, weights.shape(), shape);
  }
  while (own.rank() < shape.rank()) own.push_back(1);
  return broadcast_to(reshape(weights, own), shape);
}

Tensor unmasked_labels(const Tensor& labels, const Tensor& predictions) {
  const Tensor mask = predictions.mask();
  if (!mask.defined() || labels.shape().slice(0, mask.rank()) != mask.shape()) return labels;
  return where(spread_over(mask, labels.shape(), "the mask"), labels, 0);
}

BatchLoss batch_loss(const Loss& loss, const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight) {
  const SubjectScope subject(intern(loss.name()));
  Tensor values = loss.per_sample(unmasked_labels(labels, predictions), predictions);
  if (sample_weight.defined()) values = values * spread_over(sample_weight, values.shape(), "sample_weight");
  if (!predictions.mask().defined()) {
    const Tensor value = mean(values);
    return {value, value, {}, static_cast<double>(values.elements())};
  }
  const Tensor kept = spread_over(predictions.mask(), values.shape(), "the predictions' mask");
  const Tensor counted = sum(kept);
  const Tensor total = sum(where(kept, values, 0));
  const Tensor own_mean = total / maximum(counted, 1);
  if (Replica::current() == nullptr) return {own_mean, own_mean, counted, 0};
  // Replicas' losses are weighted by their rows, so this one is over its rows' share of all the samples that count.
  const Shard& shard = Replica::current()->shard;
  const double share = static_cast<double>(shard.rows) / static_cast<double>(shard.total);
  return {total / (maximum(sum_over_replicas(counted), 1) * share), own_mean, counted, 0};
}

}  // namespace trainer
