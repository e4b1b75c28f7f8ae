#pragma once

#include <chrono>
#include <functional>

#include "models/checkpoints/folder.h"
#include "models/checkpoints/model_state.h"
#include "models/checkpoints/signals.h"
#include "models/training/distribution.h"

namespace trainer {

/// Decides when one call of `fit` saves, and whether it may resume. Under a launcher every process makes the same calls
/// within `Spread::together`, and only rank 0 touches the folder.
class Checkpointer {
 public:
  /// Takes the folder.
  Checkpointer(const CheckpointOptions& options, const Spread& spread);

  /// Reads the latest checkpoint through `keep` and returns true, or saves a first one. `description` is as in
  /// description.h. Throws a FileError if the checkpoint is of another run. With `is_retry` the model is as a
  /// failed call with this folder left it, and so may be ahead of every checkpoint.
  bool start(const ModelState& model, std::string description, bool is_retry, std::function<void(KeptState)> keep);
  /// Until `forget_file`, the same checkpoint can be read once more.
  void read_again();
  void forget_file();
  /// That of the checkpoint which was read.
  const std::string& path() const { return found_path_; }

  // Whether it is time to save. The first is to be called after each step.
  bool is_due_after_step();
  bool is_due_after_epoch();
  /// Waits for the devices first, so that a fault which they report late is thrown and never saved.
  void save();
  bool is_interrupted() const { return signal_ != 0; }
  /// Throws Interrupted. `place` is such as "epoch 3".
  [[noreturn]] void stop(const std::string& place) const;

 private:
  using Clock = std::chrono::steady_clock;

  /// How the first of the runs that went on from each other began.
  struct Origin {
    std::string description;
    std::string settings;
    int64_t checksum = 0;
    void keep_state(KeptState state);
  };

  std::vector<std::string> share(std::string_view purpose, std::string_view mine) const;
  bool fetch_latest();
  /// False if nothing is lost by starting afresh.
  bool resume(bool is_retry);
  /// Learns of signals, and of the time.
  void poll();

  CheckpointOptions options_;
  const Spread& spread_;
  bool is_alone_;  // The only process.
  std::optional<CheckpointFolder> folder_;
  std::optional<StopSignals> signals_;
  const ModelState* model_ = nullptr;
  std::function<void(KeptState)> keep_;
  Origin origin_;
  std::string found_bytes_;
  StateArrays found_;  // Views of those.
  std::string found_path_;

  int64_t steps_ = 0;  // Of all epochs.
  int signal_ = 0;
  bool is_overdue_ = false;
  Clock::time_point due_at_;
  Clock::time_point polled_at_ = Clock::now();
  int64_t steps_between_polls_ = 1;
  int64_t next_poll_ = 0;
};

}  // namespace trainer
