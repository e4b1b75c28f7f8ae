#include "core/awake_clock.h"

#include <algorithm>
#include <atomic>

namespace trainer {
namespace {

using Ticks = AwakeClock::duration;

// The most that the time between two readings counts for.
constexpr Ticks kLongestGap = 2 * AwakeClock::kLongestSleep;
// Readings closer than this are not noted, so that threads which spin on the clock do not write to it.
constexpr Ticks kGrain = std::chrono::milliseconds(1);

std::atomic<Ticks> last_reading{Ticks::zero()};
std::atomic<Ticks> skipped{Ticks::zero()};

void raise_to(std::atomic<Ticks>& variable, Ticks value) {
  for (Ticks old = variable; old < value && !variable.compare_exchange_weak(old, value);) continue;
}

}  // namespace

AwakeClock::time_point AwakeClock::now() {
  // In this order, a thread that is stopped between any two lines still gets a reading near the last.
  const Ticks real = std::chrono::steady_clock::now().time_since_epoch();
  const Ticks last = last_reading;
  const Ticks reading = std::clamp(real - skipped.load(), last, last + kLongestGap);
  if (reading == last + kLongestGap) raise_to(skipped, real - reading);
  if (reading > last + kGrain) raise_to(last_reading, reading);
  return time_point(reading);
}

Deadline deadline_after(Seconds limit) {
  constexpr Seconds kCentury = std::chrono::years(100);
  return AwakeClock::now() + std::chrono::duration_cast<Ticks>(std::min(limit, kCentury));
}

}  // namespace trainer
