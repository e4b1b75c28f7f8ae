#include "trainer/layers/normalization.h"

#include <cmath>

#include "models/layers/built_in.h"
#include "ops/collective/collective.h"
#include "ops/update/update.h"

namespace trainer {
namespace {

/// The learnt scale and shift, which both kinds have.
template <class Options>
class AffineLayer : public StepwiseLayer {
 public:
  void prepare() override {
    if (!(std::isfinite(options_.epsilon) && options_.epsilon >= 0)) {
      fail<UsageError>("{}: epsilon is {}, but must be 0 or more", kind(), options_.epsilon);
    }
  }

 protected:
  AffineLayer(std::string_view kind, const Options& options) : StepwiseLayer(kind, options.name), options_(options) {}

  void describe_affine(Fields& fields) {
    fields("epsilon", options_.epsilon);
    fields("center", options_.center);
    fields("scale", options_.scale);
    fields("beta_initializer", options_.beta_initializer);
    fields("gamma_initializer", options_.gamma_initializer);
    fields("beta_regularizer", options_.beta_regularizer);
    fields("gamma_regularizer", options_.gamma_regularizer);
  }

  void build_affine(const Shape& shape) {
    if (options_.scale) gamma_ = add_weight("gamma", shape, options_.gamma_initializer, options_.gamma_regularizer);
    if (options_.center) beta_ = add_weight("beta", shape, options_.beta_initializer, options_.beta_regularizer);
  }

  Options options_;
  Tensor gamma_;
  Tensor beta_;
};

class BatchNormalizationDefinition : public AffineLayer<BatchNormalizationOptions> {
 public:
  explicit BatchNormalizationDefinition(const BatchNormalizationOptions& options = {})
      : AffineLayer("BatchNormalization", options) {}

  void describe(Fields& fields) override {
    fields("axis", options_.axis);
    fields("momentum", options_.momentum);
    describe_affine(fields);
    fields("moving_mean_initializer", options_.moving_mean_initializer);
    fields("moving_variance_initializer", options_.moving_variance_initializer);
    fields.only("renorm", {false});
    fields.ignore({"synchronized", "renorm_clipping", "renorm_momentum"});
  }

  void prepare() override {
    AffineLayer::prepare();
    if (options_.momentum != 1) check_rate("momentum", options_.momentum);
  }

  void build(const std::vector<Shape>& inputs) override {
    const Shape channels{fixed_size(only(inputs), options_.axis)};
    build_affine(channels);
    mean_ = add_variable("moving_mean", channels, options_.moving_mean_initializer);
    variance_ = add_variable("moving_variance", channels, options_.moving_variance_initializer);
  }

  Tensors call(TensorList inputs, const CallOptions& options) const override {
    const Tensor& x = only(inputs);
    const BatchNormOptions settings{options_.axis, static_cast<float>(options_.epsilon)};
    if (!options.training || !trainable() || x.elements() == 0) {
      return normalize_channels(x, read_variable(mean_), read_variable(variance_), gamma_, beta_, settings);
    }
    const BatchNormResult result = x.mask().defined() ? masked_batch_norm(x) : batch_norm(x, gamma_, beta_, settings);
    const Tensor variance = read_variable(variance_) * options_.momentum + result.variance * (1 - options_.momentum);
    // It is not finite if the mean is not. In `fit` the whole step is checked before anything is written.
    if (!DeferredUpdates::active()) check_finite("the new value of " + variance_.name(), variance);
    update_variable(mean_, read_variable(mean_) * options_.momentum + result.mean * (1 - options_.momentum));
    update_variable(variance_, variance);
    return result.output;
  }

 private:
  BatchNormResult masked_batch_norm(const Tensor& input) const {
    const Tensor x = swap_axes(input, options_.axis, -1);
    const Tensor kept = broadcast_to(swap_axes(mask_for_rank(input.mask(), x.rank()), options_.axis, -1), x.shape());
    const auto total = [&](const Tensor& values) {
      return sum_over_replicas(sum(reshape(values, {kAny, x.dim(-1)}), 0), "a sum for the batch's statistics");
    };
    const Tensor count = total(kept) + 1e-7;
    const Tensor mean = total(where(kept, x, 0)) / count;
    const Tensor variance = total(square(where(kept, x - mean, 0))) / count;
    Tensor y = (x - mean) * rsqrt(variance + options_.epsilon);
    if (gamma_.defined()) y = y * gamma_;
    if (beta_.defined()) y = y + beta_;
    return {swap_axes(y, options_.axis, -1), mean.detach(), variance.detach()};
  }

  Tensor mean_;
  Tensor variance_;
};

class LayerNormalizationDefinition : public AffineLayer<LayerNormalizationOptions> {
 public:
  explicit LayerNormalizationDefinition(const LayerNormalizationOptions& options = {})
      : AffineLayer("LayerNormalization", options) {}

  void describe(Fields& fields) override {
    fields("axis", options_.axis);
    describe_affine(fields);
    fields.only("rms_scaling", {false});
  }

  void build(const std::vector<Shape>& inputs) override {
    const Shape& input = only(inputs);
    const unsigned named = Axes(options_.axis).resolve(input);
    if (named == 0) fail<UsageError>("it needs at least one axis");
    order_ = sizes_ = {};
    for (const bool normalized : {false, true}) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (((named >> axis & 1U) != 0) != normalized) continue;
        order_.push_back(axis);
        if (normalized) sizes_.push_back(fixed_size(input, axis));
      }
    }
    build_affine(sizes_);
  }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const auto flat = [](const Tensor& weight) { return weight.defined() ? reshape(weight, {kAny}) : weight; };
    const Tensor x = transpose(only(inputs), order_);
    const int leading = x.rank() - sizes_.rank();
    if (x.shape().slice(leading) != sizes_) {
      fail<ShapeError>("its input has the shape {}, but it was built for the sizes {}", inputs[0].shape(), sizes_);
    }
    const Tensor y = layer_norm(reshape(x, x.shape().slice(0, leading).append({sizes_.elements()})), flat(gamma_),
                                flat(beta_), static_cast<float>(options_.epsilon));
    Shape back = order_;
    for (int axis = 0; axis < back.rank(); ++axis) back[static_cast<int>(order_[axis])] = axis;
    return transpose(reshape(y, x.shape()), back);
  }

 private:
  Shape order_;  // Brings the normalised axes to the end.
  Shape sizes_;
};

[[maybe_unused]] const std::array kKinds{built_in_kind<BatchNormalizationDefinition>("BatchNormalization"),
                                         built_in_kind<LayerNormalizationDefinition>("LayerNormalization")};

}  // namespace

BatchNormalization::BatchNormalization(const BatchNormalizationOptions& options)
    : Layer(make_layer<BatchNormalizationDefinition>(options)) {}
LayerNormalization::LayerNormalization(const LayerNormalizationOptions& options)
    : Layer(make_layer<LayerNormalizationDefinition>(options)) {}

}  // namespace trainer
