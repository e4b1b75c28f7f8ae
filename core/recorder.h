#pragma once

#include <unordered_map>

#include "core/function_ref.h"
#include "core/plan.h"
#include "core/recording.h"
#include "trainer/tensor.h"

namespace trainer {

/// While a recorder is current in a thread, launches are listed instead of run and new tensors get no memory. Whatever
/// needs a value interrupts it: the launches so far are run, and the thread goes on eagerly. So the recorded code
/// always has the effect that it would have had anyway.
class Recorder {
 public:
  /// Records `body` and runs its launches. Returns the plan if running that again does all that `body` would do.
  static std::unique_ptr<Plan> record(FunctionRef<void()> body);
  /// The same, with `prepare` called before the launches run, if they are all still waiting. Should it throw, none
  /// does.
  static std::unique_ptr<Plan> record(FunctionRef<void()> body, FunctionRef<void()> prepare);
  /// Runs `body` for its shapes alone: unless it reads or keeps a tensor that it made, no kernel runs.
  static void rehearse(FunctionRef<void()> body);
  /// Whether this thread is within that, and no kernel has had to run.
  static bool is_rehearsing() { return current() != nullptr && current()->rehearses_; }
  /// Records `body` and runs nothing, even if it throws. An interruption is a UsageError. `watch` sees the recording
  /// after each new tensor and launch. Also returns whether `record` would return a plan.
  static std::pair<Recording, bool> list(FunctionRef<void()> body, FunctionRef<void(const Recording&)> watch);

  static Recorder* current();
  static void interrupt();
  /// Makes another current, or none, and returns the one that was. Its launches go on waiting.
  static Recorder* exchange(Recorder* recorder);
  /// For code that may do something else next time. The recording goes on, but its plan is run only once.
  static void forbid_replay();

  Device device() const { return recording_.device; }
  /// Whether its launches will never run.
  bool only_lists() const { return watch_ != nullptr; }
  void add_made(const std::shared_ptr<Storage>& storage);
  /// Marks a storage that was made here as one that the plan's owner keeps, and that each run overwrites.
  void add_result(const std::shared_ptr<Storage>& storage);
  void add_launch(const Operation& operation, std::span<const std::byte> attributes, TensorList inputs,
                  TensorList outputs);

 private:
  /// False if `body` was interrupted.
  bool listen(FunctionRef<void()> body);
  Recording::Buffer& buffer_of(const std::shared_ptr<Storage>& storage);
  bool is_self_contained() const;

  bool rehearses_ = false;
  bool forbidden_ = false;
  const FunctionRef<void(const Recording&)>* watch_ = nullptr;
  Recording recording_{.device = current_device(), .buffers = {}, .launches = {}};
  // A buffer's weak pointer keeps its storage's address from being used again.
  std::unordered_map<const Storage*, int> numbers_;
};

/// Makes a recorder current in this thread, or none, until the scope ends.
class RecorderScope {
 public:
  explicit RecorderScope(Recorder* recorder) : outer_(Recorder::exchange(recorder)) {}
  ~RecorderScope() { Recorder::exchange(outer_); }
  RecorderScope(const RecorderScope&) = delete;
  RecorderScope& operator=(const RecorderScope&) = delete;

 private:
  Recorder* outer_;
};

}  // namespace trainer
