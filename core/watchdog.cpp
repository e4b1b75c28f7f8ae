#include "core/watchdog.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <map>
#include <memory_resource>
#include <system_error>

#include "core/activity.h"
#include "core/fail.h"
#include "core/own_threads.h"
#include "core/warning.h"

namespace trainer {
namespace {

std::atomic<double> limit_seconds = 0;  // 0 until it is first needed.
std::atomic<bool> is_watching = false;

// ThreadSanitizer ends a forked child that starts a thread.
#if !defined(__SANITIZE_THREAD__)
const int kWatchesChildren = pthread_atfork(nullptr, nullptr, [] { is_watching = false; });
#endif

double limit_from_environment() {
  const char* text = std::getenv("TRAINER_TIME_LIMIT");
  if (text == nullptr || *text == '\0') return Seconds(std::chrono::minutes(10)).count();
  double seconds = 0;
  const char* end = text + std::string_view(text).size();
  if (std::from_chars(text, end, seconds).ptr != end || !(seconds > 0))
    fail<UsageError>("TRAINER_TIME_LIMIT is '{}', but must be a number of seconds above 0", text);
  return seconds;
}

Seconds time_between_looks(Seconds limit) { return std::min<Seconds>(limit / 4, AwakeClock::kLongestSleep); }

uint64_t progress_of(const void* team) {
  uint64_t beats = 0;
  for (const ThreadRecord* record = ThreadRecord::first(); record != nullptr; record = record->next) {
    if (record->team == team) beats += record->beats;
  }
  return beats;
}

struct Sighting {
  uint64_t beats = 0;
  Deadline since;
  bool is_reported = false;
};

void look_at(ThreadRecord& record, Sighting& last, Seconds limit) {
  const Deadline now = AwakeClock::now();
  const uint64_t beats = record.beats;
  if (beats != last.beats || record.role != nullptr || !record.is_at_work()) {
    last = {beats, now};
  } else if (now - last.since >= limit && !std::exchange(last.is_reported, true)) {
    warn_locally(with_threads(fmt::format(
        "thread {} has made no progress for {:g} s, in a call that cannot be interrupted. Look for a function or a "
        "file system that blocks, or raise TRAINER_TIME_LIMIT.",
        record.id.load(), limit.count())));
  }
}

[[noreturn]] void watch() {
  std::array<std::byte, 1 << 16> room;  // For hundreds of threads, so that a look takes nothing from the heap.
  std::pmr::monotonic_buffer_resource resource(room.data(), room.size());
  std::pmr::map<const ThreadRecord*, Sighting> sightings(&resource);
  while (true) {
    const Seconds limit = default_time_limit();
    try {
      for (ThreadRecord* record = ThreadRecord::first(); record != nullptr; record = record->next)
        look_at(*record, sightings[record], limit);
    } catch (const std::bad_alloc&) {
      // The next look may find memory.
    }
    std::this_thread::sleep_for(std::max<Seconds>(time_between_looks(limit), std::chrono::milliseconds(1)));
  }
}

}  // namespace

Seconds default_time_limit() {
  if (double unset = 0; limit_seconds == unset) limit_seconds.compare_exchange_strong(unset, limit_from_environment());
  return Seconds(limit_seconds.load());
}

void set_default_time_limit(Seconds limit) {
  if (!(limit.count() > 0))
    fail<UsageError>("set_default_time_limit: the limit is {:g} s, but must be above 0", limit.count());
  limit_seconds = limit.count();
}

std::string describe_threads() {
  std::map<int, std::string> lines;
  for (ThreadRecord* record = ThreadRecord::first(); record != nullptr; record = record->next) {
    const int id = record->id;
    const char* role = record->role;
    const std::string place = record->place();
    if (id == 0 || place.empty()) continue;
    lines[id] = fmt::format("  thread {}{}: {}\n", id, role != nullptr ? fmt::format(" ({})", role) : "", place);
  }
  std::string text;
  for (const auto& [id, line] : lines) text += line;
  return text;
}

std::string with_threads(const std::string& problem) {
  std::string text = problem + "\n" + describe_threads();
  text.pop_back();
  return text;
}

bool wait_for_team(const void* team, Seconds limit, FunctionRef<bool(Seconds)> wait_a_while) {
  uint64_t seen = 0;
  for (Deadline deadline = Deadline::max(); !wait_a_while(time_between_looks(limit));) {
    const uint64_t progress = progress_of(team);
    if (std::exchange(seen, progress) != progress || deadline == Deadline::max()) {
      deadline = deadline_after(limit);
    } else if (AwakeClock::now() >= deadline) {
      return false;
    }
  }
  return true;
}

void watch_users_threads() {
  if (is_watching.load(std::memory_order_relaxed)) return;
  default_time_limit();  // A bad setting is thrown here, and not in the new thread.
  try {
    if (!is_watching.exchange(true)) start_thread(watch).detach();
  } catch (const std::system_error&) {
    return;  // The system allows no more threads. Waits still have their limits.
  }
}

}  // namespace trainer
