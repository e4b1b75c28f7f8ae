#include "models/training/training.h"

#include <cmath>

#include "core/recorder.h"
#include "core/summed_parameters.h"
#include "core/tensor_state.h"
#include "core/warning.h"
#include "models/layers/recurrent/rnn.h"
#include "models/training/data_wait.h"
#include "models/training/nan_trace.h"
#include "models/training/optimizer_state.h"
#include "models/training/progress.h"
#include "models/training/skipped_batches.h"
#include "ops/collective/totals.h"
#include "ops/random/deferred_draws.h"
#include "trainer/callbacks.h"
#include "trainer/process.h"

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

class Training::Run : public FitRun {
 public:
  Run(const Training& training, Model model, const FitOptions& options, bool validates)
      : training_(training), model_(std::move(model)), options_(options), validates_(validates) {
    for (const std::shared_ptr<Callback>& callback : options.callbacks) {
      if (callback == nullptr) fail<UsageError>("fit: a callback is null");
    }
  }

  const Model& model() const override { return model_; }
  const Optimizer& optimizer() const override { return training_.options_.optimizer; }
  bool verbose() const override { return options_.verbose && process_rank() == 0; }
  Logs logs() const override { return training_.objective_.logs(); }
  void stop() override { stopped_ = true; }
  bool stopped() const { return stopped_; }

  bool higher_is_better(std::string_view name) const override {
    const bool of_validation = name.starts_with("val_");
    if (of_validation && !validates_)
      fail<UsageError>("a callback watches '{}', but there is no validation data", name);
    const std::string_view own = of_validation ? name.substr(4) : name;
    logs()[own];  // Throws, with the names that there are.
    return *training_.objective_.higher_is_better(own);
  }

  template <class Method, class... Arguments>
  void notify(Method method, Arguments&&... arguments) {
    for (const std::shared_ptr<Callback>& callback : options_.callbacks) ((*callback).*method)(*this, arguments...);
  }

 private:
  const Training& training_;
  Model model_;
  const FitOptions& options_;
  bool validates_;
  bool stopped_ = false;
};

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
  const Tensor loss = only_checks ? objective_.loss_of(batch, {.training = true}, true, predictions)
                                  : objective_.measure(batch, {.training = true}, true);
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
  draws.commit();
  totals.finish();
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
      if (current_device() != Device::cpu()) options_.optimizer.iterations().item();
    });
  } catch (const NonFiniteError&) {
    spread.step(traced_step(*batches), batch);
    throw;
  }
  return objective_.logs();
}

History Training::fit(const Model& model, const GivenData& given, const FitOptions& options, const Spread& spread) {
  if (options.epochs < 0) fail<UsageError>("epochs is {}, but must be 0 or more", options.epochs);
  if (options.steps_per_epoch.value_or(1) < 1)
    fail<UsageError>("steps_per_epoch is {}, but must be 1 or more", *options.steps_per_epoch);
  if (options.max_skipped_batches < 0)
    fail<UsageError>("max_skipped_batches is {}, but must be 0 or more", options.max_skipped_batches);
  const FitData data = divide_data(model_, given, options, shuffles_, spread);
  Batches& batches = *data.training;
  if (data.validation) check_labels(*data.validation);
  if (options.shuffle && is_stateful(model_)) {
    warn(
        "the model is stateful, but the rows are shuffled, so each starts from another's state. Set shuffle to false.");
  }
  const StepFunction train = batches.around(training_step_, options_.run_eagerly);
  const StepFunction validate =
      data.validation ? data.validation->around(evaluation_step_, options_.run_eagerly) : nullptr;

  const StepFunction trace = traced_step(batches);

  History history;
  Run run(*this, model, options, data.validation != nullptr);
  DataWait data_wait;
  run.notify(&Callback::on_train_begin);
  for (int64_t number = 1; number <= options.epochs && !run.stopped(); ++number) {
    run.notify(&Callback::on_epoch_begin, number);
    Progress progress(run.verbose(), number, options.epochs,
                      options.steps_per_epoch ? options.steps_per_epoch : batches.steps());
    build_optimizer();
    reset_logs();
    in_epoch_ = true;
    std::unique_ptr<bool, void (*)(bool*)> epoch_end(&in_epoch_, [](bool* flag) { *flag = false; });
    const double waited_before = batches.seconds_waited();
    SkippedBatches skipped(options.max_skipped_batches, spread, trace);
    const Batches::Loop loop{skipped.is_allowed() ? Tensor() : run.optimizer().iterations(),
                             fmt::format("epoch {}", number), [this] { return epochs_run_++; }, options.steps_per_epoch,
                             trace};
    const int64_t steps = batches.run_all(spread, loop, [&](int64_t step, TensorList arguments) {
      skipped.run_or_skip(train, arguments);
      progress.advance(step + 1, [&] { return objective_.logs(); });
      data_wait.check(batches.seconds_waited(), progress);
      run.notify(&Callback::on_step_end, step + 1);
      return !run.stopped();
    });
    epoch_end.reset();
    Epoch& epoch = history.emplace_back(Epoch{number, steps, progress.seconds(), objective_.logs(),
                                              batches.seconds_waited() - waited_before, skipped.count()});
    if (epoch.skipped == steps)
      fail<NonFiniteError>("epoch {}: every batch was skipped for a NaN or an infinity", number);
    data_wait.add(epoch);
    if (validate) {
      for (const auto& [name, value] :
           evaluate(*data.validation, validate, fmt::format("validation after epoch {}", number), spread).entries) {
        epoch.logs.entries.emplace_back("val_" + name, value);
      }
    }
    progress.finish(epoch);
    run.notify(&Callback::on_epoch_end, epoch);
  }
  spread.compare_weights();
  data_wait.finish();
  run.notify(&Callback::on_train_end);
  return history;
}

}  // namespace trainer
