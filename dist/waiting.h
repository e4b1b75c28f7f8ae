#pragma once

#include <algorithm>
#include <thread>

#include "core/signal.h"
#include "dist/communicator.h"

// For waits between replicas: `signal.wait(condition, deadline_after(limit), cores_for(threads))`.

namespace trainer {

/// Whether that many threads of this process can run at once.
inline Cores cores_for(size_t threads) {
  return threads <= static_cast<size_t>(thread_count()) ? Cores::Enough : Cores::Crowded;
}

/// For a condition that only asking moves on, as with MPI and NCCL. It naps for a small part of the time that it has
/// waited. False if the deadline came first.
inline bool poll_until(FunctionRef<bool()> condition, Deadline deadline = Deadline::max()) {
  constexpr std::chrono::milliseconds kWakefulTime{2};
  constexpr Deadline::duration kLongestNap = std::chrono::milliseconds(1);
  const Deadline start = Deadline::clock::now();
  for (Deadline now = start; !condition(); now = Deadline::clock::now()) {
    if (now > deadline) return false;
    if (now - start < kWakefulTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min((now - start) / 32, kLongestNap));
    }
  }
  return true;
}

}  // namespace trainer
