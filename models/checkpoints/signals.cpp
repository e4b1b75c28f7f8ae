#include "models/checkpoints/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <mutex>
#include <string_view>

#include "trainer/process.h"

namespace trainer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array kSignals{SIGINT, SIGTERM};
// `timeout` and some launchers signal a process and then its whole group, which is one request.
constexpr std::chrono::milliseconds kEcho(200);

std::atomic<int> caught = 0;
std::atomic<Clock::rep> caught_at = 0;
std::atomic<bool> is_taken = false;
std::atomic<bool> prints = false;

std::mutex mutex;
int watchers = 0;
std::array<struct sigaction, kSignals.size()> earlier;

void on_signal(int number) {
  const int own_errno = errno;
  const Clock::rep now = Clock::now().time_since_epoch().count();
  if (Clock::rep first = 0; caught_at.compare_exchange_strong(first, now)) {
    constexpr std::string_view kText = "\nStopping after this step, with a checkpoint. Another signal stops at once.\n";
    if (prints) std::ignore = write(STDERR_FILENO, kText.data(), kText.size());
    caught = number;
  } else if (Clock::duration(now - first) > kEcho) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  errno = own_errno;
}

}  // namespace

StopSignals::StopSignals() {
  const std::lock_guard lock(mutex);
  if (watchers++ > 0) return;
  prints = process_rank() == 0;
  is_taken = false;
  caught_at = 0;
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &earlier[i]);
    if (earlier[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(mutex);
  if (--watchers > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier[i], nullptr);
  if (const int number = caught.exchange(0); number != 0 && !is_taken) std::raise(number);
}

int StopSignals::take() {
  const int number = caught;
  if (number != 0) is_taken = true;
  return number;
}

}  // namespace trainer
