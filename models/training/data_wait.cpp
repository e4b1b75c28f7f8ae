#include "models/training/data_wait.h"

#include <fmt/core.h>

#include "core/warning.h"

namespace trainer {
namespace {

constexpr double kSecondsBeforeJudging = 20;
constexpr double kSecondsWorthSaving = 0.5;

bool is_long(double waited, double seconds) { return waited > kSecondsWorthSaving && waited > seconds / 5; }

}  // namespace

void DataWait::check(double waited, Progress& epoch) {
  if (has_warned_ || waited <= kSecondsWorthSaving) return;
  const double seconds = seconds_ + epoch.seconds();
  if (seconds < kSecondsBeforeJudging || !is_long(waited, seconds)) return;
  epoch.clear();
  warn_if_long(waited, seconds);
}

void DataWait::add(const Epoch& epoch) {
  waited_ += epoch.data_seconds;
  seconds_ += epoch.seconds;
}

void DataWait::finish() { warn_if_long(waited_, seconds_); }

void DataWait::warn_if_long(double waited, double seconds) {
  if (has_warned_ || !is_long(waited, seconds)) return;
  has_warned_ = true;
  warn(fmt::format(
      "training has waited for data {:.0f}% of the time. Try more workers in prefetch, cache if the data fits in "
      "memory, map_on_device in place of map, or uncompressed files on a local disk.",
      100 * waited / seconds));
}

}  // namespace trainer
