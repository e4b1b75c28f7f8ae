#include "models/training/training.h"

#include <cmath>

#include "core/device_wait.h"
#include "core/fail.h"
#include "core/recorder.h"
#include "core/summed_parameters.h"
#include "core/tensor_state.h"
#include "core/warning.h"
#include "models/layers/layer_runner.h"
#include "models/training/nan_trace.h"
#include "models/training/optimizer_state.h"
#include "ops/collective/totals.h"
#include "ops/random/deferred_draws.h"

namespace trainer {

namespace {

/// A parameter that outlasts the step and has no name is no layer's weight, so nothing would train or save it.
void check_for_stray_parameters(const Tensor& loss, uint64_t step_start) {
  if (!loss.requires_grad()) return;
  for (const auto& [node, uses] : parameters_behind(*loss.state().node)) {
    if ((node->sequence > step_start && node->mirrored_as == nullptr) || !node->name.empty()) continue;
    fail<UsageError>(
        "the loss depends on a tensor that was made with set_requires_grad and is no layer's weight, so it would never "
        "be trained. Make it with add_weight, or use its detach() to keep it fixed.");
  }
}

}  // namespace

Training::Training(const Layer& model, CompileOptions options, const Training* earlier)
    : model_(model),
      options_(std::move(options)),
      objective_(model, options_),
      evaluation_step_(model_step(
          [this](TensorList batch) {
            HeldTotals totals;
            objective_.measure(batch, {.training = false});
            totals.start();
            totals.finish();
            return std::vector<Tensor>{};
          },
          options_.run_eagerly)),
      training_step_(model_step(
          [this](TensorList batch) {
            train_on(batch);
            return std::vector<Tensor>{};
          },
          options_.run_eagerly)),
      shuffles_(earlier != nullptr ? earlier->shuffles_ : RandomStream()),
      epochs_run_(earlier != nullptr ? earlier->epochs_run_ : 0) {}

void Training::train_on(TensorList batch, bool only_checks) const {
  const std::vector<Tensor> weights = model_.trainable_weights();
  if (weights.empty()) fail<UsageError>("the model has no trainable weights");
  const GradientScope tape(true);
  const uint64_t step_start = Node().sequence;
  const DeferredDraws draws;
  const DeferredUpdates updates;
  HeldTotals totals;
  Tensors predictions;
  const Tensor loss = objective_.loss_of(batch, {.training = true}, true, predictions);
  if (!only_checks) objective_.update_metrics(batch, predictions, false);
  for (size_t i = 0; i < updates.values().size(); ++i) {
    const std::string name = updates.variables()[i].name();
    check_finite("the new value of " + (name.empty() ? "a layer's state" : name), updates.values()[i]);
  }
  if (Recorder::current() != nullptr || options_.run_eagerly) check_for_stray_parameters(loss, step_start);
  totals.start();
  const std::vector<Tensor> found = gradients(loss, weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!found[i].defined()) warn_once(weights[i].name() + " gets no gradient from the loss, and so does not learn.");
    if (found[i].defined() && only_checks) check_finite("the gradient of " + weights[i].name(), found[i]);
  }
  if (only_checks) return;
  options_.optimizer.apply(weights, found);
  updates.commit();
  totals.finish();
  objective_.update_metrics(batch, predictions, true);  // What they keep could not be taken back.
  draws.commit();
}

StepFunction Training::traced_step(const Batches& batches) const {
  const auto checks = [this](TensorList batch) {
    train_on(batch, true);
    return Tensors();
  };
  return traced(model_, batches, checks, "No weight was changed by it.");
}

void Training::reset_logs() const {
  if (in_epoch_)
    fail<UsageError>("a callback can evaluate or train this model only between epochs. It can predict at any time.");
  objective_.reset();
}

void Training::build_optimizer() const { options_.optimizer.build(model_.trainable_weights()); }

void Training::check_labels(Batches& batches) const {
  try {
    const Tensors batch = batches.first();
    const auto measure = [&](TensorList made_up) { return Tensors(objective_.measure(made_up, {})); };
    Recorder::rehearse([&] {
      const NoGrad no_grad;
      const DeferredUpdates discarded;
      Tensors made_up;
      for (const Tensor& tensor : batch) made_up.push_back(zeros_like(tensor));
      batches.around(measure, true)(made_up);
    });
  } catch (Error& error) {
    error.add_context("validation_data");
    throw;
  }
}

Logs Training::evaluate(Batches& batches, const StepFunction& step, const std::string& place,
                        const Spread& spread) const {
  const NoGrad no_grad;
  reset_logs();
  const Batches::Loop loop{zeros({}, DType::Int64), place};
  batches.run_all(spread, loop, [&](int64_t /*step*/, TensorList arguments) {
    spread.step(step, arguments);
    increment(loop.counter);
    return true;
  });
  Logs logs = objective_.logs();
  if (!std::isfinite(logs["loss"])) {
    warn_with_source(fmt::format("{}: the loss is {}", place, logs["loss"]), model_, batches, 0,
                     [this](TensorList batch) {
                       Tensors predictions;
                       return Tensors(objective_.loss_of(batch, {}, true, predictions));
                     });
  }
  return logs;
}

Logs Training::evaluate(const GivenData& data, int64_t batch_size, const Spread& spread) const {
  const std::unique_ptr<Batches> batches = labelled_batches(model_, data, batch_size);
  return evaluate(*batches, batches->around(evaluation_step_, options_.run_eagerly), "evaluate", spread);
}

Logs Training::train_on_batch(const LabelledData& data, const Spread& spread) {
  const std::unique_ptr<Batches> batches = labelled_batches(model_, data, INT64_MAX);
  const Tensors batch = batches->first();
  build_optimizer();
  reset_logs();
  try {
    spread.together([&] {
      spread.step(training_step_, batch);
      wait_for_device();
    });
  } catch (const NonFiniteError&) {
    spread.step(traced_step(*batches), batch);
    throw;
  }
  return objective_.logs();
}

}  // namespace trainer
