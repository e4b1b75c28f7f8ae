#pragma once

#include <optional>
#include <string>

// Runs a test as several MPI processes on this machine, by starting this program again for that test alone:
//
//   TEST(Processes, Agree) {
//     if (!is_one_of_processes(3)) return;
//     EXPECT_EQ(process_count(), 3);
//   }
//
// Without MPI, as under ThreadSanitizer, the test is skipped with a message.

namespace trainer::test {

/// True in the launched processes. In the first it launches them, and fails the test unless all of them pass.
bool is_one_of_processes(int count);

struct Launched {
  int status;          ///< The launcher's.
  std::string output;  ///< All that the processes printed.
};

/// For a test whose processes fail: `if (process_count() > 1) return body();`, then this. Nothing if the test is
/// skipped. `environment` is such as "NAME=value OTHER=value".
std::optional<Launched> launch_processes(int count, const std::string& environment = "");

/// A shell command that starts `program` as that many processes, and ends within two minutes. Nothing if the test is
/// skipped.
std::optional<std::string> launch_command(int count, const std::string& program);

}  // namespace trainer::test
