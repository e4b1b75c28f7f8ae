#pragma once

#include <chrono>
#include <optional>

#include "core/function_ref.h"
#include "trainer/history.h"

namespace trainer {

/// One epoch's report on stderr. On a terminal a bar is redrawn as steps end, and the final line takes its place.
class Progress {
 public:
  /// An epoch that is resumed has taken `earlier_seconds` already.
  Progress(bool verbose, int64_t epoch, int64_t epochs, std::optional<int64_t> steps, double earlier_seconds);
  /// Clears a bar that an error cut short.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// `logs` is called only when it is time to redraw.
  void advance(int64_t steps_done, FunctionRef<Logs()> logs);
  void finish(const Epoch& epoch);
  double seconds() const;
  /// Takes the bar away, so that a line can be printed.
  void clear();

 private:
  bool verbose_;
  bool has_bar_;
  std::string heading_;
  std::optional<int64_t> steps_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double earlier_seconds_;
  double drawn_at_ = 0;
};

}  // namespace trainer
