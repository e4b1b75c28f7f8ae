#pragma once

#include <chrono>

namespace trainer {

using Seconds = std::chrono::duration<double>;

/// The clock of time limits, which stands still while the process is suspended. It tells that by not being read, so
/// whoever waits for a deadline must read it at least every `kLongestSleep`. It holds no lock.
struct AwakeClock {
  using duration = std::chrono::nanoseconds;               // NOLINT(readability-identifier-naming)
  using time_point = std::chrono::time_point<AwakeClock>;  // NOLINT(readability-identifier-naming)

  static constexpr duration kLongestSleep = std::chrono::milliseconds(100);

  static time_point now();
};

using Deadline = AwakeClock::time_point;

/// The limit may be infinite.
Deadline deadline_after(Seconds limit);

}  // namespace trainer
