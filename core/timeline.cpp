#include "core/timeline.h"

#include <pthread.h>

#include <mutex>

#include "core/activity.h"
#include "core/replica.h"

namespace trainer {
namespace {

std::mutex timeline_mutex;
constinit thread_local Stopwatch* innermost = nullptr;

// A forked child must not find it taken by a thread that is gone.
const int kSurvivesForks =
    pthread_atfork([] { timeline_mutex.lock(); }, [] { timeline_mutex.unlock(); }, [] { timeline_mutex.unlock(); });

}  // namespace

std::atomic<Timeline*> Timeline::running = nullptr;

bool Timeline::switch_on() {
  Timeline* none = nullptr;
  return running.compare_exchange_strong(none, this);
}

void Timeline::switch_off() {
  const std::lock_guard lock(timeline_mutex);
  if (running == this) running = nullptr;
}

void Stopwatch::start(const TimeSpan& span) {
  if (innermost != nullptr && innermost->span_->device != Device::cpu()) return;
  const ThreadRecord& thread = ThreadRecord::own();
  outer_ = std::exchange(innermost, this);
  span_ = span;
  span_->replica = Replica::current() != nullptr ? Replica::current()->index : -1;
  span_->thread = thread.id;
  span_->role = thread.role;
  span_->start = std::chrono::steady_clock::now();
}

void Stopwatch::stop() {
  const Seconds elapsed = std::chrono::steady_clock::now() - span_->start;
  span_->length = length_.value_or(elapsed);
  span_->own_length = span_->length - within_;
  innermost = outer_;
  if (outer_ != nullptr) outer_->within_ += span_->device == Device::cpu() ? span_->length : elapsed;
  const std::lock_guard lock(timeline_mutex);
  if (Timeline* timeline = Timeline::running) timeline->add(*span_);
}

}  // namespace trainer
