#include "tests/support/launch.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdio>
#include <filesystem>

#include "trainer/process.h"

#if !defined(TRAINER_MPIEXEC)
#define TRAINER_MPIEXEC ""
#endif

namespace trainer::test {
namespace {

// Open MPI, whose leaks at exit are not ours to fix, is kept to shared memory and the loopback interface.
constexpr const char* kSettings =
    "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 "
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none "
    "OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm "
    "OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_odls_base_sigkill_timeout=0 "
    "ASAN_OPTIONS=\"$ASAN_OPTIONS:detect_leaks=0\"";

void skip() { GTEST_SKIP() << "This test needs MPI, which this build or machine lacks."; }

}  // namespace

std::optional<std::string> launch_command(int count, const std::string& program) {
  if (!std::filesystem::exists(TRAINER_MPIEXEC)) {
    skip();
    return std::nullopt;
  }
  return std::string("env ") + kSettings + " timeout --kill-after=5 115 '" TRAINER_MPIEXEC "' --stdin none -n " +
         std::to_string(count) + " " + program;
}

std::optional<Launched> launch_processes(int count, const std::string& environment) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string self = "'" + std::filesystem::read_symlink("/proc/self/exe").string() +
                           "' --gtest_brief=1 --gtest_color=no '--gtest_filter=" + test.test_suite_name() + "." +
                           test.name() + "'";
  const std::optional<std::string> command = launch_command(count, self);
  if (!command) return std::nullopt;
  FILE* pipe = popen((environment + " " + *command + " 2>&1").c_str(), "r");
  if (pipe == nullptr) return Launched{-1, "The launcher did not start."};
  std::string output;
  for (int next = 0; (next = std::fgetc(pipe)) != EOF;) output += static_cast<char>(next);
  const int status = pclose(pipe);
  return Launched{WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

bool is_one_of_processes(int count) {
  if (process_count() > 1) return true;
  if (const std::optional<Launched> launched = launch_processes(count)) {
    EXPECT_EQ(launched->status, 0) << launched->output;
    EXPECT_NE(launched->output.find("[  PASSED  ] 1 test"), std::string::npos) << launched->output;
  }
  return false;
}

}  // namespace trainer::test
