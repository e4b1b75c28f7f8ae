#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "trainer/history.h"
#include "trainer/model.h"

namespace trainer {

/// A call of `fit`, as its callbacks see it.
class FitRun {
 public:
  virtual ~FitRun() = default;

  virtual const Model& model() const = 0;
  virtual const Optimizer& optimizer() const = 0;
  virtual bool verbose() const = 0;
  /// The means of this epoch so far. On a GPU, reading them waits for it.
  virtual Logs logs() const = 0;
  /// Whether more is better for this entry of an epoch's logs. Throws if there will be no such entry.
  virtual bool higher_is_better(std::string_view name) const = 0;
  /// Ends training after this step. The epoch is still validated and reported.
  virtual void stop() = 0;
};

/// Derive from it, and pass a shared_ptr in `FitOptions::callbacks`. Epochs and steps count from 1.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_train_begin(FitRun& /*run*/) {}
  virtual void on_epoch_begin(FitRun& /*run*/, int64_t /*epoch*/) {}
  virtual void on_step_end(FitRun& /*run*/, int64_t /*step*/) {}
  /// Entries that it adds to the logs reach the later callbacks and the history.
  virtual void on_epoch_end(FitRun& /*run*/, Epoch& /*epoch*/) {}
  virtual void on_train_end(FitRun& /*run*/) {}

  /// Passes `state` what it remembers from one event to the next, for checkpoints. A run that resumes reads it back
  /// after `on_train_begin`, and in the middle of an epoch once more after that epoch's `on_epoch_begin`.
  virtual void keep_state(KeptState& /*state*/) {}
};

std::shared_ptr<Callback> OnEpochEnd(std::function<void(const Epoch&)> function);

/// Which way a watched figure should go. Auto asks the metric.
enum class MonitorMode : uint8_t { Auto, Min, Max };

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  /// A smaller gain does not count.
  double min_delta = 0;
  /// Training stops after this many epochs without a gain.
  int64_t patience = 0;
  MonitorMode mode = MonitorMode::Auto;
  /// Only a gain beyond this restarts the patience.
  std::optional<double> baseline = {};
  bool restore_best_weights = false;
  /// This many epochs at the start are not watched.
  int64_t start_from_epoch = 0;
};
std::shared_ptr<Callback> EarlyStopping(const EarlyStoppingOptions& options = {});

struct ReduceLROnPlateauOptions {
  std::string monitor = "val_loss";
  double factor = 0.1;
  int64_t patience = 10;
  MonitorMode mode = MonitorMode::Auto;
  double min_delta = 1e-4;
  /// Epochs after a reduction that do not count towards the patience.
  int64_t cooldown = 0;
  double min_lr = 0;
};
/// Adds "learning_rate" to the logs.
std::shared_ptr<Callback> ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});

struct LoggerOptions {
  /// Otherwise an earlier file is replaced when the first epoch ends.
  bool append = false;
};
/// As Keras's: the column "epoch", counted from 0, and then the logs in the order of their names.
std::shared_ptr<Callback> CSVLogger(const std::string& path, LoggerOptions options = {});
/// A line of `to_json` for each epoch.
std::shared_ptr<Callback> JSONLogger(const std::string& path, LoggerOptions options = {});

}  // namespace trainer
