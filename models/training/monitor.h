#pragma once

#include <cmath>

#include "core/fail.h"
#include "trainer/callbacks.h"

namespace trainer {

/// The best value so far of one entry of the logs.
class Monitor {
 public:
  Monitor(std::string name, MonitorMode mode, double min_delta)
      : name_(std::move(name)), mode_(mode), min_delta_(std::abs(min_delta)) {}

  /// Throws if the run will have no such entry.
  void begin(const FitRun& run) {
    const bool by_metric = run.higher_is_better(name_);
    sign_ = (mode_ == MonitorMode::Auto ? by_metric : mode_ == MonitorMode::Max) ? 1 : -1;
  }
  void forget() { best_.reset(); }
  /// Under a name that says what it is the best of, so that a run which watches something else is refused.
  void keep_state(KeptState& state) { state((sign_ > 0 ? "highest_" : "lowest_") + name_, best_); }

  bool beats(const Epoch& epoch, std::optional<double> other) const {
    const double value = epoch.logs[name_];
    if (std::isnan(value)) {
      fail<NonFiniteError>("a callback watches {}, which is NaN after epoch {}. Look for NaN in the data.", name_,
                           epoch.number);
    }
    return !other || sign_ * value - min_delta_ > sign_ * *other;
  }

  /// Whether the epoch is the best so far, in which case it is noted.
  bool improves(const Epoch& epoch) {
    const bool better = beats(epoch, best_);
    if (better) best_ = epoch.logs[name_];
    return better;
  }

 private:
  std::string name_;
  MonitorMode mode_;
  double min_delta_;
  double sign_ = 1;
  std::optional<double> best_;
};

}  // namespace trainer
