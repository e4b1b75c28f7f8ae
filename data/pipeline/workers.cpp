#include "data/pipeline/workers.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>

#include "core/activity.h"
#include "core/fail.h"
#include "core/own_threads.h"
#include "core/warning.h"
#include "core/watchdog.h"

namespace trainer::pipeline {
namespace {

// Unless the user says how many, small elements are made in bursts, since waking a thread can cost more than one does.
constexpr int64_t kFewestAhead = 2;
constexpr int64_t kMostAhead = 64;
constexpr int64_t kAheadBytes = int64_t{4} << 20;
constexpr Seconds kQuietTime{5};
// After a stall, only workers that are idle can be expected to end.
constexpr Seconds kTimeAfterStall{0.25};

int64_t elements_ahead(const PrefetchOptions& options, int64_t element_bytes) {
  const int64_t fitting = element_bytes == 0 ? 0 : kAheadBytes / element_bytes;
  return options.ahead.value_or(std::clamp(fitting, kFewestAhead, kMostAhead));
}

}  // namespace

// A worker that is ahead sleeps, so it takes no more from the threads that compute than the loading must.
int worker_count(const Traits& traits) {
  constexpr int kMostByDefault = 16;
  const int by_default = traits.is_costly ? std::min(thread_count() / 2 + 1, kMostByDefault) : 0;
  return traits.prefetch.value_or(PrefetchOptions()).workers.value_or(by_default);
}

int64_t most_elements_held(const Traits& traits, int64_t element_bytes) {
  // The caller has one as it gets the next, and a batch that is being stacked exists twice.
  const int64_t workers = worker_count(traits);
  if (workers == 0) return traits.is_costly ? 3 : 2;
  return 2 + 2 * workers + elements_ahead(traits.prefetch.value_or(PrefetchOptions()), element_bytes);
}

struct Workers::Queue {
  struct Slot {
    bool is_done = false;
    std::optional<Item> item;
    std::exception_ptr error;
  };

  explicit Queue(const Pass& outer) : pass(outer), workers(outer.prefetch.workers.value_or(0)) {
    pass.progress = std::make_shared<Progress>();
    pass.progress->outer = outer.progress;
  }

  int64_t room() const { return workers + elements_ahead(pass.prefetch, largest_bytes); }

  void work() {
    set_thread_role("loader");
    const Teamwork teamwork(pass.progress->root());
    const OwnThreads alone(1);
    while (make_one()) continue;
    const std::lock_guard lock(mutex);
    ++workers_gone;
    changed.notify_all();
  }

  bool make_one() {
    std::unique_lock turn(stream_mutex);
    std::unique_lock lock(mutex);
    has_room.wait(lock, [&] { return is_over || std::ssize(slots) < room(); });
    if (is_over) return false;
    Slot& slot = slots.emplace_back();
    lock.unlock();

    Slot result{true, {}, {}};
    try {
      if (const Job job = stream()) {
        turn.unlock();
        result.item = job();
      }
    } catch (...) {
      result.error = std::current_exception();
    }
    lock.lock();
    if (result.item) largest_bytes = std::max(largest_bytes, bytes_of(*result.item));
    is_over |= !result.item;
    slot = std::move(result);
    if (&slot == &slots.front()) changed.notify_all();
    return true;
  }

  /// False if `limit` went by in which no work went on.
  bool wait(std::unique_lock<std::mutex>& lock, Seconds limit, FunctionRef<bool()> is_ready) {
    return is_ready() || wait_for_team(pass.progress->root(), limit,
                                       [&](Seconds time) { return changed.wait_for(lock, time, is_ready); });
  }

  Pass pass;  // It keeps the stages alive, so it must outlive the stream.
  const int workers;
  const Seconds patience{pass.prefetch.stall_seconds.value_or(default_time_limit().count())};
  std::mutex stream_mutex;
  Stream stream;

  std::mutex mutex;
  std::condition_variable has_room;
  std::condition_variable changed;
  std::deque<Slot> slots;
  int64_t largest_bytes = 0;
  int64_t workers_gone = 0;
  bool is_over = false;
  bool has_stalled = false;
};

Workers::Workers(const Pass& pass, FunctionRef<Stream(const Pass&)> open) : queue_(std::make_shared<Queue>(pass)) {
  queue_->stream = open(queue_->pass);
  threads_.reserve(queue_->workers);
  try {
    while (std::ssize(threads_) < queue_->workers)
      threads_.push_back(start_thread([queue = queue_] { queue->work(); }));
  } catch (const std::system_error&) {
    return;  // The system allows no more threads. Fewer, or none, give the same results.
  }
}

void Workers::stop() {
  Queue& queue = *queue_;
  queue.pass.progress->is_dropped = true;
  std::unique_lock lock(queue.mutex);
  queue.is_over = true;
  queue.has_room.notify_all();
  const auto all_gone = [&] { return queue.workers_gone == std::ssize(threads_); };
  const Seconds patience = queue.patience;
  bool ended = queue.wait(lock, queue.has_stalled ? kTimeAfterStall : std::min(kQuietTime, patience), all_gone);
  if (!ended && !queue.has_stalled && patience > kQuietTime) {
    warn(with_threads(fmt::format(
        "a data set's reader is ending, and waits up to {:g} s for a function or a read to return", patience.count())));
    ended = queue.wait(lock, patience - kQuietTime, all_gone);
  }
  lock.unlock();
  if (!ended) warn("a data set's worker has not returned, and is left behind. Keep alive whatever its function uses.");
  for (std::thread& thread : threads_) ended ? thread.join() : thread.detach();
}

std::optional<Item> Workers::next() {
  Queue& queue = *queue_;
  if (threads_.empty()) {
    const Job job = queue.stream();
    return job ? std::optional(job()) : std::nullopt;
  }
  std::unique_lock lock(queue.mutex);
  if (!queue.wait(lock, queue.patience, [&] { return !queue.slots.empty() && queue.slots.front().is_done; })) {
    queue.has_stalled = true;
    throw Stalled<Error>(with_threads(fmt::format(
        "the data set has stalled: for {:g} s none of its functions and no read of a file has returned. Look for a "
        "generator or a map that blocks, or raise {}.",
        queue.patience.count(), queue.pass.prefetch.stall_seconds ? "stall_seconds" : "TRAINER_TIME_LIMIT")));
  }
  Queue::Slot slot = std::move(queue.slots.front());
  queue.slots.pop_front();
  const bool wakes = std::ssize(queue.slots) <= std::max<int64_t>(queue.workers + kFewestAhead, queue.room() / 2);
  lock.unlock();
  if (wakes) queue.has_room.notify_one();
  if (slot.error) std::rethrow_exception(slot.error);
  return std::move(slot.item);
}

std::shared_ptr<Workers> values_of(const DatasetStage& stage, const Pass& pass) {
  return std::make_shared<Workers>(pass, [&](const Pass& own) { return stage.open(own); });
}

}  // namespace trainer::pipeline
