#pragma once

#include "trainer/watchdog.h"

namespace trainer::test {

/// Sets the watchdog's limit until the scope ends.
class TimeLimit {
 public:
  explicit TimeLimit(double seconds) { set_default_time_limit(std::chrono::duration<double>(seconds)); }
  ~TimeLimit() { set_default_time_limit(outer_); }
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;

 private:
  std::chrono::duration<double> outer_ = default_time_limit();
};

}  // namespace trainer::test
