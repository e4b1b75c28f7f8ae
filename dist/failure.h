#pragma once

#include <exception>
#include <string>

#include "dist/communicator.h"

namespace trainer {

/// From the errors that say most to those that only follow from another.
enum class Cause : uint8_t { Own, OtherProcess, OtherGpu, OtherThread };

struct Account {
  Cause cause;
  std::string message;
};
Account account_of(const std::exception_ptr& error);

/// Every process calls this when work that they do together has failed in any, and they are then in step again.
/// Returns what to throw, which is a NonFiniteError in all if one met a NaN. A call for an error that it has returned
/// does nothing, so such work may nest.
std::exception_ptr agree_on_failure(const std::exception_ptr& error, bool others_know, Seconds time_limit);

}  // namespace trainer
