#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "core/awake_clock.h"
#include "core/origin.h"
#include "trainer/device.h"

// Kernels and waits as a profile sees them. While there is none, each costs one load.

namespace trainer {

/// A kernel or a wait that has ended. Its texts last as long as the process.
struct TimeSpan {
  enum class Kind : uint8_t { Forward, Backward, Wait };

  const char* name = nullptr;
  const char* layer = nullptr;  ///< Null outside any.
  Kind kind = Kind::Wait;
  Device device = {};
  int replica = -1;
  int thread = 0;
  const char* role = nullptr;
  std::chrono::steady_clock::time_point start = {};
  Seconds length{};
  Seconds own_length{};  ///< Without the spans within it.
};

inline TimeSpan kernel_span(const char* name, Origin origin, Device device = Device::cpu()) {
  return {name, origin.subject, origin.backward ? TimeSpan::Kind::Backward : TimeSpan::Kind::Forward, device};
}

/// Takes the spans of all threads, one at a time.
class Timeline {
 public:
  virtual ~Timeline() = default;
  virtual void add(const TimeSpan& span) noexcept = 0;

  static bool is_on() { return running.load(std::memory_order_relaxed) != nullptr; }
  /// False if another is on.
  bool switch_on();
  /// It gets no span after this.
  void switch_off();

 private:
  friend class Stopwatch;
  static std::atomic<Timeline*> running;
};

/// Its scope is a span, if a timeline is on when it begins.
class Stopwatch {
 public:
  /// For a wait.
  explicit Stopwatch(const char* name) {
    if (Timeline::is_on()) start({.name = name});
  }
  /// `span` has its name, layer, kind and device.
  explicit Stopwatch(const TimeSpan& span) { start(span); }
  ~Stopwatch() {
    if (span_) stop();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  /// For a GPU's kernel, whose length the GPU measures. The host's waits within it are no spans.
  void set_length(Seconds length) { length_ = length; }
  /// For work on the CPU that is over.
  void set_times(std::chrono::steady_clock::time_point start, Seconds length) {
    if (span_) span_->start = start;
    length_ = length;
  }

 private:
  void start(const TimeSpan& span);
  void stop();

  std::optional<TimeSpan> span_;
  std::optional<Seconds> length_;
  Seconds within_{};
  Stopwatch* outer_ = nullptr;
};

}  // namespace trainer
