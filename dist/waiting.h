#pragma once

#include <algorithm>

#include "core/signal.h"
#include "dist/communicator.h"

// For waits between replicas: `signal.wait(condition, deadline_after(limit), cores_for(threads))`.

namespace trainer {

/// The limit may be infinite.
inline Deadline deadline_after(Seconds limit) {
  constexpr Seconds kCentury = std::chrono::years(100);
  return Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(std::min(limit, kCentury));
}

/// Whether that many threads of this process can run at once.
inline Cores cores_for(size_t threads) {
  return threads <= static_cast<size_t>(thread_count()) ? Cores::Enough : Cores::Crowded;
}

}  // namespace trainer
