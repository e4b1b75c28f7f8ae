#include "trainer/losses.h"

#include "core/fail.h"
#include "core/recorder.h"
#include "models/config/kind.h"
#include "models/training/samples.h"
#include "ops/collective/collective.h"
#include "ops/logits.h"
#include "ops/loss/labels.h"
#include "trainer/ops/activation.h"
#include "trainer/ops/layout.h"

namespace trainer {
namespace {

Registry<Loss>& user_losses() {
  static auto* const instance = new Registry<Loss>;
  return *instance;
}

Tensor global_predictions(const Tensor& own) {
  Tensor all;
  for (const Activation activation : {Activation::Sigmoid, Activation::Softmax}) {
    if (const Tensor logits = logits_of(own, activation); logits.defined())
      all = activate(all_rows(logits), activation);
  }
  return (all.defined() ? all : all_rows(own)).with_mask(all_rows(own.mask()));
}

Loss built_in(std::string name, SampleFunction function, Fields& fields) {
  if (fields.reading()) fields("name", name);
  fields.only("reduction", {"sum_over_batch_size", "auto", "mean"});
  fields.only("dtype", {"float32", Config()});
  return {std::move(name), std::move(function), {.replayable = true}};
}

Loss squared(NoOptions /*none*/, Fields& fields) { return built_in("mean_squared_error", mean_squared_error, fields); }
Loss absolute(NoOptions /*none*/, Fields& fields) {
  return built_in("mean_absolute_error", mean_absolute_error, fields);
}

Loss percentage(NoOptions /*none*/, Fields& fields) {
  return built_in("mean_absolute_percentage_error", mean_absolute_percentage_error, fields);
}

struct HuberOptions {
  double delta = 1;
};

Loss huber_loss(HuberOptions options, Fields& fields) {
  fields("delta", options.delta);
  if (!(options.delta > 0)) fail<UsageError>("Huber: delta is {}, but must be above 0", options.delta);
  return built_in(
      "huber_loss", [=](const Tensor& y, const Tensor& p) { return huber(y, p, static_cast<float>(options.delta)); },
      fields);
}

Loss crossentropy(const char* name, Tensor (*function)(const Tensor&, const Tensor&, CrossentropyOptions),
                  CrossentropyOptions options, Fields& fields) {
  fields("from_logits", options.from_logits);
  if (function != sparse_categorical_crossentropy) fields("label_smoothing", options.label_smoothing);
  fields.only("axis", {-1});
  return built_in(
      name, [=](const Tensor& y, const Tensor& p) { return function(y, p, options); }, fields);
}

Loss binary(CrossentropyOptions options, Fields& fields) {
  return crossentropy("binary_crossentropy", binary_crossentropy, options, fields);
}
Loss categorical(CrossentropyOptions options, Fields& fields) {
  return crossentropy("categorical_crossentropy", categorical_crossentropy, options, fields);
}
Loss sparse(CrossentropyOptions options, Fields& fields) {
  return crossentropy("sparse_categorical_crossentropy", sparse_categorical_crossentropy, options, fields);
}

constexpr const char* kModule = "keras.losses";
constexpr Kind kSquared{kModule, "MeanSquaredError", squared, "mse"};
constexpr Kind kAbsolute{kModule, "MeanAbsoluteError", absolute, "mae"};
constexpr Kind kPercentage{kModule, "MeanAbsolutePercentageError", percentage, "mape"};
constexpr Kind kHuber{kModule, "Huber", huber_loss, "huber_loss"};
constexpr Kind kBinary{kModule, "BinaryCrossentropy", binary, "bce"};
constexpr Kind kCategorical{kModule, "CategoricalCrossentropy", categorical};
constexpr Kind kSparse{kModule, "SparseCategoricalCrossentropy", sparse};

}  // namespace

Loss::Loss(std::string name, SampleFunction function, SampleFunctionOptions options)
    : name_(std::move(name)), function_(std::move(function)), options_(options) {
  if (!function_) fail<UsageError>("the loss '{}' has no function", name_);
}

Tensor Loss::operator()(const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight) const {
  return batch_loss(*this, labels, predictions, sample_weight).value;
}

Tensor Loss::per_sample(const Tensor& labels, const Tensor& predictions) const {
  if (!replayable()) Recorder::forbid_replay();
  const Tensor given = config != nullptr ? labels : aligned_if_possible(labels, predictions.shape());
  const int64_t sums = sums_started();
  Tensor values = function_(given, predictions);
  // A scalar, such as a Dice loss, need not be a mean over the rows, so it is taken of the global batch.
  if (values.rank() == 0 && predictions.rank() > 0 && Replica::current() != nullptr && sums_started() == sums)
    values = function_(all_rows(given), global_predictions(predictions));
  if (predictions.rank() < 2) return values;
  if (values.rank() == 0) return broadcast_to(values, {predictions.dim(0)});
  if (values.dim(0) != predictions.dim(0)) {
    fail<ShapeError>("the loss '{}' gave the shape {} for predictions {}. It must give a value for each sample.", name_,
                     values.shape(), predictions.shape());
  }
  return values;
}

Loss MeanSquaredError() { return kSquared({}); }
Loss MeanAbsoluteError() { return kAbsolute({}); }
Loss MeanAbsolutePercentageError() { return kPercentage({}); }
Loss Huber(double delta) { return kHuber({delta}); }
Loss BinaryCrossentropy(CrossentropyOptions options) { return kBinary(options); }
Loss CategoricalCrossentropy(CrossentropyOptions options) { return kCategorical(options); }
Loss SparseCategoricalCrossentropy(CrossentropyOptions options) { return kSparse(options); }

Loss loss_named(std::string_view name) {
  Problems problems;
  if (std::optional<Loss> loss = read_loss(std::string(name), problems)) return *loss;
  fail<UsageError>(
      "there is no loss '{}'. Choose from: mse, mae, huber, binary_crossentropy, categorical_crossentropy, "
      "sparse_categorical_crossentropy.",
      name);
}

void register_loss(const Loss& loss) { user_losses().add(loss.name(), loss); }

Config write_loss(const Loss& loss) { return loss.config != nullptr ? *loss.config : serialized_function(loss.name()); }

std::optional<Loss> read_loss(const Config& object, Problems& problems) {
  if (std::optional<Loss> own = user_losses().find(object_name(object))) return own;
  return read_any("loss", object, problems, kSquared, kAbsolute, kPercentage, kHuber, kBinary, kCategorical, kSparse);
}

}  // namespace trainer
