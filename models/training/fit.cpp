#include "core/fail.h"
#include "core/warning.h"
#include "models/checkpoints/checkpointer.h"
#include "models/checkpoints/description.h"
#include "models/checkpoints/history_state.h"
#include "models/layers/recurrent/rnn.h"
#include "models/memory/memory_check.h"
#include "models/training/data_wait.h"
#include "models/training/progress.h"
#include "models/training/skipped_batches.h"
#include "models/training/training.h"
#include "trainer/callbacks.h"
#include "trainer/process.h"

namespace trainer {

/// One call of `fit`.
class Training::Run : public FitRun {
 public:
  Run(Training& training, Model model, const FitOptions& options, const FitData& data, const Spread& spread)
      : training_(training),
        model_(std::move(model)),
        options_(options),
        batches_(*data.training),
        validation_(data.validation.get()),
        spread_(spread),
        train_(batches_.around(training.training_step_, training.options_.run_eagerly)),
        validate_(validation_ != nullptr ? validation_->around(training.evaluation_step_, training.options_.run_eagerly)
                                         : nullptr),
        trace_(training.traced_step(batches_)) {}

  History run() {
    if (!options_.checkpoint.folder.empty()) checkpointer_.emplace(options_.checkpoint, spread_);
    notify(&Callback::on_train_begin);
    if (checkpointer_) start_checkpoints();
    try {
      while (!has_ended()) {
        train_epoch();
        end_epoch();
      }
    } catch (...) {
      note_failure();
      throw;
    }
    spread_.compare_weights();
    data_wait_.finish();
    notify(&Callback::on_train_end);
    return std::move(history_);
  }

  const Model& model() const override { return model_; }
  const Optimizer& optimizer() const override { return training_.options_.optimizer; }
  bool verbose() const override { return options_.verbose && process_rank() == 0; }
  Logs logs() const override { return training_.objective_.logs(); }
  void stop() override { stopped_ = true; }

  bool higher_is_better(std::string_view name) const override {
    const bool of_validation = name.starts_with("val_");
    if (of_validation && validation_ == nullptr)
      fail<UsageError>("a callback watches '{}', but there is no validation data", name);
    const std::string_view own = of_validation ? name.substr(4) : name;
    logs()[own];  // Throws, with the names that there are.
    return *training_.objective_.higher_is_better(own);
  }

 private:
  template <class Method, class... Arguments>
  void notify(Method method, Arguments&&... arguments) {
    for (const std::shared_ptr<Callback>& callback : options_.callbacks) ((*callback).*method)(*this, arguments...);
  }

  bool has_ended() const { return stopped_ || std::ssize(history_) >= options_.epochs; }
  std::string fingerprint() const {
    return fmt::format("{}\n{}{}", options_.checkpoint.folder, model_state_->settings(), model_state_->checksum());
  }
  void note_failure() const {
    try {
      if (checkpointer_) training_.failed_as_ = fingerprint();
    } catch (const Error&) {
      // The device is lost, which the first error tells.
    }
  }
  std::string place() const {
    return current_.steps > 0 ? fmt::format("step {} of epoch {}", current_.steps, current_.number)
                              : fmt::format("epoch {}", history_.size());
  }

  void train_epoch() {
    const int64_t number = current_.number = std::ssize(history_) + 1;
    notify(&Callback::on_epoch_begin, number);
    training_.reset_logs();
    if (current_.steps > 0) {
      // It is resumed, and whatever the callbacks have just changed they had changed before.
      checkpointer_->read_again();
      checkpointer_->forget_file();
    }
    training_.build_optimizer();
    const Epoch earlier = current_;
    progress_.emplace(verbose(), number, options_.epochs,
                      options_.steps_per_epoch ? options_.steps_per_epoch : batches_.steps(), earlier.seconds);
    const double waited_before = batches_.seconds_waited() - earlier.data_seconds;
    SkippedBatches skipped(options_.max_skipped_batches, spread_, trace_, earlier.skipped);
    memory_.begin_epoch();
    const auto note_progress = [&](int64_t steps) {
      current_ = {number, steps, progress_->seconds(), {}, batches_.seconds_waited() - waited_before, skipped.count()};
    };

    training_.in_epoch_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> epoch_end(&training_.in_epoch_, [](bool* flag) { *flag = false; });
    const Batches::Loop loop{skipped.is_allowed() ? Tensor() : optimizer().iterations(),
                             fmt::format("epoch {}", number),
                             [this] { return training_.epochs_run_++; },
                             options_.steps_per_epoch,
                             trace_,
                             earlier.steps};
    bool is_interrupted = false;
    note_progress(batches_.run_all(spread_, loop, [&](int64_t step, TensorList arguments) {
      memory_.run_step(arguments, [&] { skipped.run_or_skip(train_, arguments); });
      progress_->advance(step + 1, [&] { return logs(); });
      data_wait_.check(batches_.seconds_waited(), *progress_);
      notify(&Callback::on_step_end, step + 1);
      if (checkpointer_ && checkpointer_->is_due_after_step() && !stopped_) {
        note_progress(step + 1);
        checkpointer_->save();
        is_interrupted = checkpointer_->is_interrupted();
      }
      return !stopped_ && !is_interrupted;
    }));
    if (is_interrupted) checkpointer_->stop(place());
    if (current_.skipped == current_.steps)
      fail<NonFiniteError>("epoch {}: every batch was skipped for a NaN or an infinity", number);
  }

  void end_epoch() {
    Epoch& epoch = history_.emplace_back(std::exchange(current_, {}));
    epoch.logs = logs();
    data_wait_.add(epoch);
    if (validation_ != nullptr) {
      const std::string place = fmt::format("validation after epoch {}", epoch.number);
      for (const auto& [name, value] : training_.evaluate(*validation_, validate_, place, spread_).entries)
        epoch.logs.entries.emplace_back("val_" + name, value);
    }
    progress_->finish(epoch);
    notify(&Callback::on_epoch_end, epoch);
    // The last one is from before on_train_end, so that more epochs go on as a longer run would have.
    if (!checkpointer_ || !(checkpointer_->is_due_after_epoch() || has_ended())) return;
    checkpointer_->save();
    if (checkpointer_->is_interrupted()) checkpointer_->stop(place());
  }

  void start_checkpoints() {
    const ModelState& model = model_state_.emplace(model_, optimizer(), training_.shuffles_);
    std::string description = describe_model(model.layout(), training_.options_) + batches_.describe("training data");
    if (validation_ != nullptr) description += validation_->describe("validation data");
    description += describe_options(options_);
    for (const std::shared_ptr<Callback>& callback : options_.callbacks) {
      const std::string line = describe_callback(*callback);
      if (!line.empty()) keeping_.push_back(callback.get());
      description += line;
    }
    const bool is_retry = std::exchange(training_.failed_as_, {}) == fingerprint();
    const bool has_resumed = checkpointer_->start(model, std::move(description), is_retry,
                                                  [this](const KeptState& state) { keep_state(state); });
    has_started_ = true;
    if (current_.steps == 0) checkpointer_->forget_file();
    if (!has_resumed || (history_.empty() && current_.steps == 0)) return;
    if (has_ended()) {
      warn(fmt::format("there is nothing left to train: '{}' is of a run that ended after {}.", checkpointer_->path(),
                       place()));
    } else if (verbose()) {
      fmt::print(stderr, "Resuming after {} from {}\n", place(), checkpointer_->path());
    }
  }

  /// What may be refused comes before anything that changes the model.
  void keep_state(const KeptState& state) {
    KeptState own = state.within("trainer");
    History current{current_};
    keep_history(own.within("history"), history_);
    keep_history(own.within("epoch"), current);
    current_ = current.empty() ? Epoch() : current.front();
    if (std::ssize(history_) + (current_.steps > 0 ? 1 : 0) > options_.epochs) {
      fail<UsageError>("it was saved after {}, but epochs is {}. Raise that, or start afresh with an empty folder.",
                       place(), options_.epochs);
    }
    if (!state.reading() || !has_started_) batches_.keep_state(own.within("data"));
    own("passes", training_.epochs_run_);
    own("stopped", stopped_);
    model_state_->keep_state(state);
    training_.objective_.keep_state(own.within("sums"));
    for (size_t i = 0; i < keeping_.size(); ++i) {
      KeptState callback = own.within(fmt::format("callbacks/{}", i));
      keeping_[i]->keep_state(callback);
    }
  }

  Training& training_;
  Model model_;
  const FitOptions& options_;
  Batches& batches_;
  Batches* validation_;
  const Spread& spread_;
  StepFunction train_;
  StepFunction validate_;
  StepFunction trace_;

  History history_;
  Epoch current_;  // As far as a checkpoint knows it. It has no steps between epochs.
  bool stopped_ = false;
  DataWait data_wait_;
  MemoryCheck memory_{training_, model_, batches_, validation_, spread_};
  std::optional<ModelState> model_state_;
  std::optional<Checkpointer> checkpointer_;
  std::vector<Callback*> keeping_;  // Those with state. The others may come and go between runs.
  bool has_started_ = false;
  std::optional<Progress> progress_;
};

History Training::fit(const Model& model, const GivenData& data, const FitOptions& options, const Spread& spread) {
  if (options.epochs < 0) fail<UsageError>("epochs is {}, but must be 0 or more", options.epochs);
  if (options.steps_per_epoch.value_or(1) < 1)
    fail<UsageError>("steps_per_epoch is {}, but must be 1 or more", *options.steps_per_epoch);
  if (options.max_skipped_batches < 0)
    fail<UsageError>("max_skipped_batches is {}, but must be 0 or more", options.max_skipped_batches);
  if (options.checkpoint.folder.empty() && (options.checkpoint.every || options.checkpoint.save_on_signal))
    fail<UsageError>("checkpoint.every and checkpoint.save_on_signal need a checkpoint.folder");
  for (const std::shared_ptr<Callback>& callback : options.callbacks) {
    if (callback == nullptr) fail<UsageError>("fit: a callback is null");
  }
  const FitData divided = divide_data(model_, data, options, shuffles_, spread);
  if (divided.validation) check_labels(*divided.validation);
  if (options.shuffle && is_stateful(model_)) {
    warn(
        "the model is stateful, but the rows are shuffled, so each starts from another's state. Set shuffle to false.");
  }
  return Run(*this, model, options, divided, spread).run();
}

}  // namespace trainer
