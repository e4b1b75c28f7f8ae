#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/timeline.h"

// Each thread posts where it is and counts its progress, in a record that other threads read when a wait goes on.

namespace trainer {

class Activity;

/// Only its thread writes it. Records are used again and never freed, so their list needs no lock.
struct alignas(64) ThreadRecord {
  /// This thread's.
  static ThreadRecord& own();
  static ThreadRecord* first();

  void beat() { beats.store(beats.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }
  /// Such as "in map, element 3; reading 'a.png'". Empty if it has posted nothing.
  std::string place();
  /// Whether it is in a kernel or an activity, and the innermost is not a `Wait`.
  bool is_at_work();

  std::atomic<uint64_t> beats = 0;
  std::atomic<const char*> kernel = nullptr;
  std::atomic<const char*> layer = nullptr;
  std::atomic<const Activity*> innermost = nullptr;
  std::atomic_flag is_being_read;  ///< It keeps the activities from ending.
  std::atomic<const void*> team = nullptr;
  std::atomic<const char*> role = nullptr;  ///< Null for a user's thread.
  std::atomic<int> id = 0;                  ///< The system's, as a debugger shows it. 0 while no thread has the record.
  ThreadRecord* next = nullptr;
};

/// Says that this thread's work goes on.
inline void note_progress() { ThreadRecord::own().beat(); }

/// Names one of the library's threads, such as "loader". Another thread waits for it, and reports it if it stalls.
inline void set_thread_role(const char* role) { ThreadRecord::own().role = role; }

/// Work that may block and cannot be interrupted, until the scope ends. Its start and its end are progress. In a user's
/// thread, the watchdog prints a report if there is no other for the time limit.
class Activity {
 public:
  /// `format` may show `text` as {0} and `number` as {1}. Both texts must outlive the scope.
  Activity(const char* format, std::string_view text, int64_t number = 0);
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

 private:
  friend class Wait;
  friend struct ThreadRecord;
  Activity(const char* format, std::string_view text, int64_t number, bool is_wait);

  ThreadRecord& record_ = ThreadRecord::own();
  const Activity* outer_ = record_.innermost.load(std::memory_order_relaxed);
  const char* format_;
  std::string_view text_;
  int64_t number_;
  bool is_wait_;
};

/// A wait that has a time limit of its own, until the scope ends. A profile shows it.
class Wait {
 public:
  /// `name` is a literal such as "waiting for data". `detail` must outlive the scope.
  explicit Wait(const char* name, std::string_view detail = {}) : activity_(name, detail, 0, true), stopwatch_(name) {}

 private:
  Activity activity_;
  Stopwatch stopwatch_;
};

/// The launch gate's post, which costs a few stores. Both names last as long as the process, and `layer` may be null.
class RunningKernel {
 public:
  RunningKernel(const char* operation, const char* layer) {
    record_.layer.store(layer, std::memory_order_release);
    record_.kernel.store(operation, std::memory_order_release);
    record_.beat();
  }
  ~RunningKernel() {
    record_.kernel.store(nullptr, std::memory_order_relaxed);
    record_.beat();
  }
  RunningKernel(const RunningKernel&) = delete;
  RunningKernel& operator=(const RunningKernel&) = delete;

 private:
  ThreadRecord& record_ = ThreadRecord::own();
};

/// Until the scope ends, this thread's progress is that of `team`: any address that its waiters know too.
class Teamwork {
 public:
  explicit Teamwork(const void* team) { record_.team.store(team, std::memory_order_relaxed); }
  ~Teamwork() { record_.team.store(outer_, std::memory_order_relaxed); }
  Teamwork(const Teamwork&) = delete;
  Teamwork& operator=(const Teamwork&) = delete;

 private:
  ThreadRecord& record_ = ThreadRecord::own();
  const void* outer_ = record_.team.load(std::memory_order_relaxed);
};

}  // namespace trainer
