#include "core/activity.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "core/watchdog.h"

namespace trainer {
namespace {

std::atomic<ThreadRecord*> newest_record = nullptr;
constinit thread_local ThreadRecord* own_record = nullptr;

class Reading {
 public:
  explicit Reading(ThreadRecord& record) : flag_(record.is_being_read) {
    while (flag_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }
  ~Reading() { flag_.clear(std::memory_order_release); }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

 private:
  std::atomic_flag& flag_;
};

void vacate(ThreadRecord& record) {
  record.kernel = record.role = nullptr;
  record.innermost = nullptr;
  record.team = nullptr;
  record.id = 0;
}

void forget_other_threads() {
  for (ThreadRecord* record = ThreadRecord::first(); record != nullptr; record = record->next) {
    record->is_being_read.clear();
    record == own_record ? record->id.store(gettid()) : vacate(*record);
  }
}

/// A key's destructor runs after those of thread_local objects, which may still use the library.
pthread_key_t make_key() {
  pthread_key_t key{};
  pthread_key_create(&key, [](void* record) {
    own_record = nullptr;
    vacate(*static_cast<ThreadRecord*>(record));
  });
  return key;
}

const pthread_key_t kThreadEnd = make_key();
const int kForgetsInChildren = pthread_atfork(nullptr, nullptr, forget_other_threads);

ThreadRecord* take_record() {
  const int id = gettid();
  for (ThreadRecord* record = ThreadRecord::first(); record != nullptr; record = record->next) {
    if (int vacant = 0; record->id.compare_exchange_strong(vacant, id)) return record;
  }
  auto* record = new ThreadRecord;
  record->id = id;
  record->next = newest_record;
  while (!newest_record.compare_exchange_weak(record->next, record)) continue;
  return record;
}

}  // namespace

ThreadRecord& ThreadRecord::own() {
  if (own_record != nullptr) return *own_record;
  own_record = take_record();
  pthread_setspecific(kThreadEnd, own_record);
  return *own_record;
}

ThreadRecord* ThreadRecord::first() { return newest_record; }

std::string ThreadRecord::place() {
  std::string text;
  const auto put_before = [&](const std::string& part) { text = text.empty() ? part : part + "; " + text; };
  const Reading reading(*this);
  for (const Activity* activity = innermost; activity != nullptr; activity = activity->outer_) {
    const char* format = activity->format_;
    if (activity->is_wait_) {
      put_before(activity->text_.empty() ? format : fmt::format("{} ({})", format, activity->text_));
    } else {
      put_before(fmt::format(fmt::runtime(format), activity->text_, activity->number_));
    }
  }
  if (const char* name = kernel) {
    const char* owner = layer;
    text += fmt::format("{}in the kernel {}{}{}", text.empty() ? "" : "; ", name, owner != nullptr ? " of " : "",
                        owner != nullptr ? owner : "");
  }
  return text;
}

bool ThreadRecord::is_at_work() {
  const Reading reading(*this);
  const Activity* activity = innermost;
  return activity != nullptr ? !activity->is_wait_ : kernel != nullptr;
}

Activity::Activity(const char* format, std::string_view text, int64_t number) : Activity(format, text, number, false) {}

Activity::Activity(const char* format, std::string_view text, int64_t number, bool is_wait)
    : format_(format), text_(text), number_(number), is_wait_(is_wait) {
  if (!is_wait) watch_users_threads();
  record_.innermost.store(this, std::memory_order_release);
  record_.beat();
}

Activity::~Activity() {
  record_.beat();
  const Reading reading(record_);
  record_.innermost.store(outer_, std::memory_order_relaxed);
}

}  // namespace trainer
