#include "core/signal.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

namespace trainer {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a sleeping thread costs tens of microseconds, more than many kernels take. So a thread spins first, then
// offers its core to any thread that waits for one, and only then sleeps.
constexpr std::chrono::microseconds kSpinTime{20};
constexpr std::chrono::microseconds kWakefulTime{500};
// A core whose threads all yield looks busy, and is not given the work that queues for another.
constexpr std::chrono::microseconds kCrowdedWakefulTime{50};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

bool Signal::wait(FunctionRef<bool()> condition, Deadline deadline, Cores cores) {
  if (condition()) return true;
  const bool spins = cores == Cores::Enough;
  const Clock::time_point start = Clock::now();
  const Clock::time_point bedtime = start + (spins ? kWakefulTime : kCrowdedWakefulTime);
  for (Clock::time_point now = start; now < bedtime; now = Clock::now()) {
    if (!spins || now - start > kSpinTime) std::this_thread::yield();
    for (int spin = spins ? 16 : 1; spin > 0; --spin) {
      if (condition()) return true;
      relax();
    }
  }
  while (true) {
    sleepers_.fetch_add(1);
    const uint32_t seen = wakings_.load();
    const int64_t left = deadline == Deadline::max()
                             ? INT64_MAX
                             : std::min(deadline - AwakeClock::now(), AwakeClock::kLongestSleep).count();
    const bool holds = condition();
    if (!holds && left > 0) {
      // std::atomic::wait takes no time limit.
      const timespec limit{left / std::nano::den, left % std::nano::den};
      syscall(SYS_futex, &wakings_, FUTEX_WAIT_PRIVATE, seen, &limit);
    }
    sleepers_.fetch_sub(1);
    if (holds || left <= 0) return holds;
  }
}

void Signal::wake() {
  wakings_.fetch_add(1);
  syscall(SYS_futex, &wakings_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace trainer
