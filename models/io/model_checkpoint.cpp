#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdio>

#include "models/io/formats.h"
#include "models/training/monitor.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// A failure shows when the file is written.
void make_folders(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1))
    mkdir(path.substr(0, slash).c_str(), 0777);
}

class Checkpoint : public Callback {
 public:
  Checkpoint(std::string pattern, const ModelCheckpointOptions& options)
      : pattern_(std::move(pattern)), options_(options), monitor_(options.monitor, options.mode, 0) {
    check_ending(pattern_, options.save_weights_only);
    if (options.save_freq.value_or(1) < 1)
      fail<UsageError>("ModelCheckpoint: save_freq is {}, but must be 1 or more", *options.save_freq);
  }

  // Whatever would keep it from saving shows now, and not after the first epoch.
  void on_train_begin(FitRun& run) override {
    try {
      if (options_.save_best_only) check_available(run, options_.monitor);
      if (options_.save_best_only) monitor_.begin(run);
      const std::string path = expand([&](const std::string& name) { return check_available(run, name), 0.0; });
      // Folders whose names depend on the run are not made yet.
      const size_t field = pattern_.find('{');
      const bool fixed_folder = field == std::string::npos || pattern_.find('/', field) == std::string::npos;
      const std::string trial = fixed_folder ? path : pattern_.substr(0, pattern_.rfind('/', field) + 1) + "trial";
      if (process_rank() != 0) return;
      make_folders(trial);
      const AtomicFile discarded(trial);
      if (!options_.save_weights_only) keras_config(run.model());
    } catch (Error& error) {
      error.add_context(fmt::format("ModelCheckpoint: '{}'", pattern_));
      throw;
    }
  }

  void on_epoch_begin(FitRun& /*run*/, int64_t epoch) override { epoch_ = epoch; }

  void on_step_end(FitRun& run, int64_t step) override {
    step_ = step;
    if (options_.save_freq && ++steps_ % *options_.save_freq == 0) save(run, {epoch_, step, 0, run.logs()});
  }

  void on_epoch_end(FitRun& run, Epoch& epoch) override {
    if (!options_.save_freq) save(run, epoch);
  }

  void keep_state(KeptState& state) override {
    if (options_.save_best_only) monitor_.keep_state(state);
    if (options_.save_freq) state("steps", steps_);
  }

 private:
  void check_available(const FitRun& run, const std::string& name) const {
    if (options_.save_freq && name.starts_with("val_"))
      fail<UsageError>("with save_freq it saves within an epoch, when there is no '{}' yet", name);
    run.higher_is_better(name);
  }

  /// Python's format specifications for numbers are also fmt's.
  std::string expand(const std::function<double(const std::string&)>& value_of) const {
    std::string path;
    for (size_t i = 0; i < pattern_.size(); ++i) {
      const char letter = pattern_[i];
      const bool is_brace = letter == '{' || letter == '}';
      if (!is_brace || pattern_[i + 1] == letter) {
        path += letter;
        i += is_brace ? 1 : 0;
        continue;
      }
      const size_t end = pattern_.find('}', i);
      if (letter == '}' || end == std::string::npos) fail<UsageError>("a brace in the path has no partner");
      const std::string field = pattern_.substr(i + 1, end - i - 1);
      const std::string name = field.substr(0, field.find(':'));
      const std::string format = "{" + field.substr(name.size()) + "}";
      try {
        const bool counts = name == "epoch" || (name == "batch" && options_.save_freq);
        path += counts ? fmt::format(fmt::runtime(format), name == "epoch" ? epoch_ : step_)
                       : fmt::format(fmt::runtime(format), value_of(name));
      } catch (const fmt::format_error& error) {
        fail<UsageError>("{{{}}} is not a format for that number: {}", field, error.what());
      }
      i = end;
    }
    return path;
  }

  void save(const FitRun& run, const Epoch& epoch) {
    if (options_.save_best_only &&
        !(monitor_.beats(epoch, options_.initial_value_threshold) && monitor_.improves(epoch)))
      return;
    const std::string path = expand([&](const std::string& name) { return epoch.logs[name]; });
    if (process_rank() == 0) make_folders(path);
    options_.save_weights_only ? run.model().save_weights(path) : run.model().save(path);
    if (options_.verbose && process_rank() == 0) fmt::print(stderr, "Epoch {}: saved {}\n", epoch.number, path);
  }

  std::string pattern_;
  ModelCheckpointOptions options_;
  Monitor monitor_;
  int64_t epoch_ = 1;
  int64_t step_ = 1;
  int64_t steps_ = 0;
};

}  // namespace

std::shared_ptr<Callback> ModelCheckpoint(const std::string& path, const ModelCheckpointOptions& options) {
  return std::make_shared<Checkpoint>(path, options);
}

}  // namespace trainer
