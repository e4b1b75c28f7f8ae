#include "models/checkpoints/checkpointer.h"

#include <algorithm>
#include <csignal>
#include <sstream>

#include "core/device_wait.h"
#include "core/fail.h"
#include "core/warning.h"
#include "dist/agreement.h"
#include "dist/processes.h"
#include "models/checkpoints/description.h"
#include "models/checkpoints/file.h"
#include "trainer/process.h"

namespace trainer {
namespace {

constexpr std::chrono::seconds kLeastInterval(10);
constexpr std::chrono::minutes kMostInterval(30);  // One slow save must not end the saving.
constexpr int64_t kMostSteps = int64_t{1} << 60;
constexpr int kIntervalInSaves = 100;

// Reading the clock, or asking the other processes, after every step would slow small models.
constexpr std::chrono::milliseconds kPollInterval(20);
constexpr int64_t kMostStepsBetweenPolls = 64;

}  // namespace

Checkpointer::Checkpointer(const CheckpointOptions& options, const Spread& spread)
    : options_(options), spread_(spread), is_alone_(process_count() == 1) {
  if (options.every.value_or(1) < 1)
    fail<UsageError>("checkpoint.every is {}, but must be 1 step or more", *options.every);
  if (options.keep < 1) fail<UsageError>("checkpoint.keep is {}, but must be 1 or more", options.keep);
  if (process_rank() == 0) folder_.emplace(options.folder, options.keep);
  if (options.save_on_signal) signals_.emplace();
}

void Checkpointer::Origin::keep_state(KeptState state) {
  state("description", description);
  state("settings", settings);
  state("checksum", checksum);
}

bool Checkpointer::start(const ModelState& model, std::string description, bool is_retry,
                         std::function<void(KeptState)> keep) {
  model_ = &model;
  keep_ = std::move(keep);
  origin_ = {std::move(description), model.settings(), model.checksum()};
  due_at_ = Clock::now() + kLeastInterval;
  try {
    if (fetch_latest() && resume(is_retry)) return true;
  } catch (Error& error) {
    if (!found_path_.empty()) error.add_context(fmt::format("cannot resume from '{}'", found_path_));
    throw;
  }
  // Whatever would keep it from saving shows now, and not after hours.
  forget_file();
  save();
  return false;
}

std::vector<std::string> Checkpointer::share(std::string_view purpose, std::string_view mine) const {
  return processes::share(purpose, mine, spread_.time_limit());
}

void Checkpointer::forget_file() {
  found_ = {};
  std::string().swap(found_bytes_);
}

bool Checkpointer::fetch_latest() {
  CheckpointFolder::Found file = (folder_ ? folder_->latest() : std::nullopt).value_or(CheckpointFolder::Found());
  std::istringstream news(share("the search for a checkpoint", fmt::format("{} {}", file.bytes.size(), file.path))[0]);
  size_t size = 0;
  std::getline((news >> size).ignore(), found_path_, '\0');
  if (size == 0) return false;
  found_bytes_ = std::move(file.bytes);
  found_bytes_.resize(size);
  processes::broadcast("a checkpoint", std::as_writable_bytes(std::span(found_bytes_)), spread_.time_limit());
  found_ = decode_checkpoint(found_bytes_);
  return true;
}

bool Checkpointer::resume(bool is_retry) {
  KeptState saved(found_, "trainer/");
  Origin first;
  std::string latest_settings;
  int64_t steps = 0;
  first.keep_state(saved.within("origin"));
  saved("settings", latest_settings);
  saved("steps", steps);
  if (steps < 0 || steps > kMostSteps) fail<FileError>("it claims {} steps", steps);

  std::string difference = first_difference(first.description, origin_.description);
  if (difference.empty() && !is_retry && origin_.settings != latest_settings)
    difference = first_difference(first.settings, origin_.settings);
  if (steps == 0 && (!difference.empty() || (!is_retry && first.checksum != origin_.checksum))) return false;
  if (!difference.empty()) {
    fail<FileError>("it is of another run: {}. Change that back, or start afresh with an empty checkpoint folder.",
                    difference);
  }

  read_again();
  if (!is_retry && origin_.checksum != first.checksum && origin_.checksum != model_->checksum()) {
    warn(
        fmt::format("'{}' is of a run that began with other weights or another seed. This one goes on with that run's.",
                    found_path_));
  }
  origin_ = first;
  steps_ = steps;
  return true;
}

void Checkpointer::read_again() { keep_(KeptState(found_, "")); }

bool Checkpointer::is_due_after_step() {
  if (++steps_ >= next_poll_ || (signals_ && is_alone_ && StopSignals::take() != 0)) poll();
  return is_interrupted() || (options_.every ? steps_ % *options_.every == 0 : is_overdue_);
}

bool Checkpointer::is_due_after_epoch() {
  poll();
  return is_interrupted() || (!options_.every && is_overdue_);
}

void Checkpointer::poll() {
  const Clock::time_point now = Clock::now();
  if (signals_) signal_ = StopSignals::take();
  is_overdue_ = now >= due_at_;
  const bool is_early = now - std::exchange(polled_at_, now) < kPollInterval;
  steps_between_polls_ = is_early ? std::min(2 * steps_between_polls_, kMostStepsBetweenPolls)
                                  : std::max<int64_t>(steps_between_polls_ / 2, 1);
  if (!is_alone_) {
    // All follow the clock of rank 0, and a signal to any.
    const std::vector<std::string> all =
        share("the question whether to save", fmt::format("{} {:d} {}", signal_, is_overdue_, steps_between_polls_));
    std::istringstream(all[0]) >> signal_ >> is_overdue_ >> steps_between_polls_;
    for (const std::string& other : all) signal_ = std::max(signal_, std::stoi(other));
  }
  next_poll_ = steps_ + steps_between_polls_;
}

void Checkpointer::save() {
  spread_.compare_weights();
  wait_for_device();
  const Clock::time_point began = Clock::now();
  if (folder_) {
    StateArrays arrays;
    KeptState own(arrays, "trainer/");
    std::string settings = model_->settings();
    origin_.keep_state(own.within("origin"));
    own("settings", settings);
    own("steps", steps_);
    keep_(KeptState(arrays, ""));
    folder_->add(steps_, arrays);
  }
  share("the end of a checkpoint", {});
  const Clock::time_point now = Clock::now();
  due_at_ = now + std::clamp<Clock::duration>(kIntervalInSaves * (now - began), kLeastInterval, kMostInterval);
  is_overdue_ = false;
}

void Checkpointer::stop(const std::string& place) const {
  throw Interrupted(fmt::format("stopped by {} after {}, and saved in '{}'. Run the same again to go on from there.",
                                signal_ == SIGINT ? "Ctrl-C" : "SIGTERM", place, options_.folder),
                    signal_);
}

}  // namespace trainer
