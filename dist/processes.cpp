#include "dist/processes.h"

#include "core/fail.h"
#include "trainer/process.h"

namespace trainer::processes {

std::vector<std::string> share(std::string_view purpose, std::string_view mine, Seconds /*time_limit*/) {
  if (process_count() > 1) fail<UsageError>("{} needs MPI, which this build lacks", purpose);
  return {std::string(mine)};
}

void broadcast(std::string_view purpose, std::span<std::byte> /*bytes*/, Seconds time_limit) {
  share(purpose, "", time_limit);
}

void report_failure(const std::string& /*reason*/, Seconds /*time_limit*/) noexcept {}

}  // namespace trainer::processes
