#pragma once

#include <string>

#include "core/awake_clock.h"
#include "core/function_ref.h"
#include "trainer/error.h"
#include "trainer/watchdog.h"

namespace trainer {

/// A stall, which whoever handles a `Kind` handles too.
template <class Kind>
class Stalled final : public Kind, public StallError {
 public:
  explicit Stalled(const std::string& message) : Kind(message) {}
  const char* what() const noexcept override { return Kind::what(); }
};

/// `problem`, followed by where each thread is.
std::string with_threads(const std::string& problem);

/// Calls `wait_a_while` with short times until it returns true. False once the threads of `team`, as in `Teamwork`,
/// have made no progress for `limit`.
bool wait_for_team(const void* team, Seconds limit, FunctionRef<bool(Seconds)> wait_a_while);

/// Starts, unless this process has it, the thread that reports a user's thread which is stuck in an `Activity` or a
/// kernel. Nobody waits for such a thread, and nothing can make it throw.
void watch_users_threads();

}  // namespace trainer
