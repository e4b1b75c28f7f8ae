#pragma once

#include <chrono>
#include <string>

// The watchdog is always on. A wait for a loader, a GPU or a replica ends with an exception once what it waits for has
// made no progress for the time limit. Time in which the process was suspended does not count.

namespace trainer {

/// Catches every such exception. Each is an `Error` too: a GPU's is a `DeviceError`, and a replica's a `ReplicaError`.
class StallError {
 public:
  virtual ~StallError() = default;
  /// What has stalled, the likely fix, and where each thread was.
  virtual const char* what() const noexcept = 0;
};

/// TRAINER_TIME_LIMIT, in seconds, or else ten minutes. `PrefetchOptions` and `StrategyOptions` can have their own.
std::chrono::duration<double> default_time_limit();
/// Above 0, and infinite for none. Readers and strategies that exist keep the limit that they began with.
void set_default_time_limit(std::chrono::duration<double> limit);

/// A line for each thread that is in a kernel, a loader, a file or a wait of the library's. Any thread may ask.
std::string describe_threads();

}  // namespace trainer
