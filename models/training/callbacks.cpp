#include "trainer/callbacks.h"

#include <algorithm>
#include <cstdio>

#include "core/fail.h"
#include "models/training/monitor.h"

namespace trainer {
namespace {

class EpochFunction : public Callback {
 public:
  explicit EpochFunction(std::function<void(const Epoch&)> function) : function_(std::move(function)) {}
  void on_epoch_end(FitRun& /*run*/, Epoch& epoch) override { function_(epoch); }

 private:
  std::function<void(const Epoch&)> function_;
};

void report(const FitRun& run, const std::string& text) {
  if (run.verbose()) std::fputs((text + "\n").c_str(), stderr);
}

class EarlyStop : public Callback {
 public:
  explicit EarlyStop(const EarlyStoppingOptions& options)
      : options_(options), monitor_(options.monitor, options.mode, options.min_delta) {}

  void on_train_begin(FitRun& run) override {
    monitor_.begin(run);
    monitor_.forget();
    waited_ = 0;
    best_weights_.clear();
  }

  void on_epoch_end(FitRun& run, Epoch& epoch) override {
    if (epoch.number <= options_.start_from_epoch) return;
    ++waited_;
    if (monitor_.improves(epoch)) {
      if (monitor_.beats(epoch, options_.baseline)) waited_ = 0;
      best_epoch_ = epoch.number;
      if (!options_.restore_best_weights) return;
      best_weights_ = run.model().weights();
      for (Tensor& weight : best_weights_) weight = weight.detach().clone();
    } else if (waited_ >= options_.patience && epoch.number > 1) {
      report(run, fmt::format("Stopping: {} has not improved for {} epochs", options_.monitor, waited_));
      run.stop();
    }
  }

  void on_train_end(FitRun& run) override {
    if (best_weights_.empty()) return;
    report(run, fmt::format("Restoring the weights of epoch {}", best_epoch_));
    run.model().set_weights(best_weights_);
    best_weights_.clear();
  }

  void keep_state(KeptState& state) override {
    monitor_.keep_state(state);
    state("waited", waited_);
    state("best_epoch", best_epoch_);
    if (options_.restore_best_weights) state("best_weights", best_weights_);
  }

 private:
  EarlyStoppingOptions options_;
  Monitor monitor_;
  int64_t waited_ = 0;
  int64_t best_epoch_ = 0;
  Tensors best_weights_;
};

class ReduceOnPlateau : public Callback {
 public:
  explicit ReduceOnPlateau(const ReduceLROnPlateauOptions& options)
      : options_(options), monitor_(options.monitor, options.mode, options.min_delta) {
    if (!(options.factor > 0 && options.factor < 1)) {
      fail<UsageError>("ReduceLROnPlateau: factor is {}, but must be between 0 and 1", options.factor);
    }
  }

  void on_train_begin(FitRun& run) override {
    monitor_.begin(run);
    run.optimizer().set_learning_rate(run.optimizer().learning_rate());  // One that cannot be set shows now.
    waited_ = cooling_ = 0;
  }

  void on_epoch_end(FitRun& run, Epoch& epoch) override {
    const double rate = run.optimizer().learning_rate();
    epoch.logs.entries.emplace_back("learning_rate", rate);
    if (cooling_ > 0) {
      --cooling_;
      waited_ = 0;
    }
    if (monitor_.improves(epoch)) {
      waited_ = 0;
    } else if (cooling_ == 0 && ++waited_ >= options_.patience && rate > options_.min_lr) {
      run.optimizer().set_learning_rate(std::max(rate * options_.factor, options_.min_lr));
      cooling_ = options_.cooldown;
      waited_ = 0;
    }
  }

  void keep_state(KeptState& state) override {
    monitor_.keep_state(state);
    state("waited", waited_);
    state("cooling", cooling_);
  }

 private:
  ReduceLROnPlateauOptions options_;
  Monitor monitor_;
  int64_t waited_ = 0;
  int64_t cooling_ = 0;
};

}  // namespace

std::shared_ptr<Callback> OnEpochEnd(std::function<void(const Epoch&)> function) {
  return std::make_shared<EpochFunction>(std::move(function));
}
std::shared_ptr<Callback> EarlyStopping(const EarlyStoppingOptions& options) {
  return std::make_shared<EarlyStop>(options);
}
std::shared_ptr<Callback> ReduceLROnPlateau(const ReduceLROnPlateauOptions& options) {
  return std::make_shared<ReduceOnPlateau>(options);
}

}  // namespace trainer
