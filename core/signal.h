#pragma once

#include <atomic>
#include <cstdint>

#include "core/awake_clock.h"
#include "core/function_ref.h"

namespace trainer {

/// Whether the threads that wait for each other have a core each. Without one, spinning holds up the awaited thread.
enum class Cores : uint8_t { Enough, Crowded };

/// Lets threads wait for a condition on atomics with the default memory order. Whoever may have made it true then calls
/// `notify`, which costs one load while nobody sleeps. It holds no lock, so a forked child can use it.
class Signal {
 public:
  /// False if the deadline came first.
  bool wait(FunctionRef<bool()> condition, Deadline deadline = Deadline::max(), Cores cores = Cores::Enough);

  void notify() {
    if (sleepers_.load() != 0) wake();
  }

 private:
  void wake();

  std::atomic<uint32_t> sleepers_ = 0;
  std::atomic<uint32_t> wakings_ = 0;
};

}  // namespace trainer
