#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <string>

#include "core/awake_clock.h"
#include "core/function_ref.h"
#include "cuda/resources.h"

namespace trainer::cuda {

/// Knows which of a stream's launches may not have finished, and keeps the host from running far ahead of them. It has
/// a lock of its own, which is held for no wait.
class Progress {
 public:
  static constexpr int kLaunchCost = 1;
  static constexpr int kGraphCost = 16;

  /// Notes work that has just been queued, under the device's lock. `name` lasts as long as the process. It calls
  /// `await` while the queue holds more than about 500 launches or 32 graphs.
  void add(const char* name, int cost, cudaStream_t stream, FunctionRef<void(cudaEvent_t)> await);

  /// How much has been queued so far.
  int64_t position() const;
  void finished_up_to(int64_t position);

  /// For whoever waits, again and again: whether no graph and no run of 16 launches has finished for `limit`.
  bool has_stalled(Seconds limit);
  /// Starts that time afresh.
  void excuse();

  /// The names of the unfinished work, each once, oldest first.
  std::string candidates() const;

 private:
  static constexpr int kCostPerMark = 16;
  static constexpr size_t kMarksPerWait = 8;
  struct Mark {
    Event event = make_event();
    int64_t position = 0;
  };

  void forget_up_to(int64_t position);

  mutable std::mutex mutex_;
  std::deque<const char*> unfinished_;
  int64_t finished_ = 0;
  std::array<Mark, 32> marks_;
  size_t oldest_mark_ = 0;
  int cost_since_mark_ = 0;
  Deadline deadline_ = Deadline::max();
};

/// The distinct names in the order of their first appearance, with commas.
std::string list_once(const std::deque<const char*>& names);

}  // namespace trainer::cuda
