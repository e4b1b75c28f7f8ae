#include <dlfcn.h>

#include <csignal>
#include <filesystem>
#include <iostream>

#include "core/warning.h"
#include "dist/processes.h"
#include "tests/support/expect.h"
#include "tests/support/launch.h"
#include "tests/support/sums.h"
#include "trainer/process.h"

namespace trainer::test {
namespace {

using processes::RoundFailed;

constexpr Seconds kLimit{60};
constexpr int kTimedOut = 124;

Replicas spread(const std::vector<int>& counts, Seconds time_limit = kLimit) {
  return Replicas(std::vector<Device>(counts[process_rank()]), counts, time_limit);
}

std::string step_with_a_sum(const Replicas& replicas, int64_t count = 4) {
  return replicas.step([&](int local) { EXPECT_TRUE(replicas.sum(local, count)); });
}

TEST(Mpi, TwoProcessesGiveTheBitsOfAPlainLoop) {
  if (!is_one_of_processes(2)) return;
  spread({1, 1}).expect_plain_sums(300'000);
  spread({1, 2}).expect_plain_sums(300'000);
  Replicas(std::vector<Device>(2)).expect_plain_sums(100);  // The other process takes no part.
}

TEST(Mpi, UnequalProcessesGiveTheBitsOfAPlainLoop) {
  if (!is_one_of_processes(3)) return;
  const Replicas eight = spread({3, 3, 2});
  const Replicas three = spread({1, 1, 1});
  eight.expect_plain_sums(200'000);
  three.expect_plain_sums(3 * 65'536);  // A last chunk that leaves two processes no slice.
  eight.expect_plain_sums(10);
}

TEST(Mpi, SumsWhileTheReplicaIsBusy) {
  if (!is_one_of_processes(2)) return;
  const Replicas replicas = spread({1, 1});
  const auto values = replicas.operand(0, 500'000);
  replicas.communicator->start_sum(0, values.sum());
  EXPECT_TRUE(poll_until([&] { return values.is_summed(); }, deadline_after(kLimit)));
  replicas.communicator->finish_sums(0);
  replicas.communicator->end_step("");
}

TEST(Mpi, SharesAndBroadcasts) {
  if (!is_one_of_processes(3)) return;
  const std::vector<std::string> words{"first", "", std::string(100'000, 'x')};
  EXPECT_EQ(processes::share("a test", words[process_rank()], kLimit), words);
  std::vector<int> numbers(700'000, -1);
  if (process_rank() == 0) std::iota(numbers.begin(), numbers.end(), 0);
  processes::broadcast("the weights", std::as_writable_bytes(std::span(numbers)), kLimit);
  for (int i = 0; i < std::ssize(numbers); i += 997) ASSERT_EQ(numbers[i], i);
  processes::broadcast("nothing", {}, kLimit);
}

TEST(Mpi, ProcessesOutOfStepAllThrowAndGoOn) {
  if (!is_one_of_processes(3)) return;
  const bool is_odd = process_rank() == 1;
  EXPECT_TRUE(throws<RoundFailed>(
      [&] {
        spread({1, is_odd ? 2 : 1, 1});
      },
      {"rank 1 at the start of CPU replicas (1 + 2"}));
  std::vector<std::byte> bytes(is_odd ? 3 : 4);
  EXPECT_TRUE(throws<RoundFailed>([&] { processes::broadcast("the weights", bytes, kLimit); },
                                  {"rank 1 at the weights (3 bytes)", "ranks 0 and 2 at the weights (4 bytes)"}));

  const Replicas replicas = spread({2, 1, 1});
  EXPECT_SAYS(step_with_a_sum(replicas, is_odd ? 100'000 : 4), "rank 1 at the sum of the gradients (100000 float32");
  EXPECT_SAYS(is_odd ? replicas.step([](int) {}) : step_with_a_sum(replicas), "rank 1 at the end of a step");
  if (is_odd) {  // It has fewer batches.
    EXPECT_TRUE(throws<RoundFailed>([] { processes::share("the end of an epoch", "", kLimit); }, {"ranks 0 and 2 at"}));
  } else {
    EXPECT_SAYS(step_with_a_sum(replicas), "rank 1 at the end of an epoch");
  }
  replicas.expect_plain_sums(100);
}

TEST(Mpi, AnErrorInOneProcessReachesAllAndTheyGoOn) {
  if (!is_one_of_processes(3)) return;
  const Replicas replicas = spread({2, 2, 1});
  for (int turn = 0; turn < 10; ++turn) {
    const int failing = turn % 5;
    const std::string errors = replicas.step_that_throws(failing, turn < 5 ? 7 : 300'000);
    EXPECT_SAYS(errors, "a bad batch");
    if (process_rank() != failing / 2) {
      EXPECT_SAYS(errors, "rank " + std::to_string(failing / 2) + " failed");
    }
  }
  const auto throw_in_rank_2 = [](int) {
    if (process_rank() == 2) throw UsageError("a late error");
  };
  EXPECT_SAYS(replicas.step(throw_in_rank_2), "a late error");
  if (process_rank() == 0) {
    processes::report_failure("the disk is full", kLimit);
  } else {
    EXPECT_SAYS(step_with_a_sum(replicas), "rank 0 failed: the disk is full");
  }
  replicas.expect_plain_sums(100);
}

TEST(Mpi, AProcessThatEndsEarlyIsNamed) {
  if (!is_one_of_processes(3)) return;
  const Replicas replicas = spread({1, 1, 1});
  if (process_rank() == 1) return;
  EXPECT_SAYS(step_with_a_sum(replicas, 300'000), "rank 1 ended before the sum of the gradients");
  EXPECT_TRUE(throws<RoundFailed>([] { processes::share("more", "", kLimit); }, {"rank 1 ended"}));
}

/// Rank 1 of 3 meets its `fate` between two steps, and the others print their errors.
std::optional<Launched> launch_with_fate(void (*fate)(), Seconds time_limit, const std::string& environment = "") {
  if (process_count() == 1) return launch_processes(3, environment);
  const Replicas replicas = spread({1, 1, 1});
  if (process_rank() == 1) fate();
  try {
    processes::share("the next epoch", "", time_limit);
  } catch (const RoundFailed& error) {
    std::cout << "rank " << process_rank() << " saw: " << error.what() << std::endl;
  }
  return std::nullopt;
}

void expect_both_saw(const std::optional<Launched>& launched, const std::string& message) {
  if (!launched) return;
  EXPECT_NE(launched->status, kTimedOut);
  EXPECT_SAYS(launched->output, "rank 0 saw: " + message);
  EXPECT_SAYS(launched->output, "rank 2 saw: " + message);
}

TEST(Mpi, AProcessThatExitsWithAnErrorIsNamed) {
  expect_both_saw(launch_with_fate([] { std::exit(3); }, kLimit), "rank 1 exited with status 3 before the next epoch");
}

TEST(Mpi, AStoppedProcessIsNamed) {
  expect_both_saw(launch_with_fate([] { std::raise(SIGSTOP); }, Seconds(1)), "rank 1 did not answer within 1 s");
}

TEST(Mpi, AKilledProcessIsNamedIfTheLauncherLetsTheOthersLive) {
  expect_both_saw(launch_with_fate([] { std::raise(SIGKILL); }, Seconds(1), "OMPI_MCA_orte_enable_recovery=1"),
                  "rank 1 did not answer within 1 s");
}

TEST(Mpi, AnUncaughtExceptionEndsAll) {
  const auto throw_uncaught = [] { std::thread([] { throw UsageError("a bad batch"); }).join(); };
  if (const auto launched = launch_with_fate(throw_uncaught, Seconds(600), "ulimit -c 0;")) {
    EXPECT_NE(launched->status, 0);
    EXPECT_NE(launched->status, kTimedOut);
    EXPECT_SAYS(launched->output, "a bad batch");
    EXPECT_SAYS(launched->output, "rank 1");
  }
}

TEST(Mpi, LeavesMpiToAProgramThatStartsIt) {
  if (!is_one_of_processes(2)) return;
  // By its path, since under AddressSanitizer dlopen ignores the program's own search path.
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  void* mpi = dlopen((programs / "../lib/libtrainer_mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  ASSERT_NE(mpi, nullptr) << dlerror();
  ASSERT_EQ(reinterpret_cast<int (*)(int*, char***)>(dlsym(mpi, "MPI_Init"))(nullptr, nullptr), 0);
  const Replicas replicas = spread({2, 1});
  replicas.expect_plain_sums(100'000);
  if (process_rank() == 0) {
    EXPECT_SAYS(step_with_a_sum(replicas), "rank 1 ended before");
  }
  ASSERT_EQ(reinterpret_cast<int (*)()>(dlsym(mpi, "MPI_Finalize"))(), 0);
  EXPECT_THROW(processes::share("too late", "", kLimit), RoundFailed);
}

TEST(Mpi, SaysWhatIsMissing) {
  if (process_count() > 1) {
    EXPECT_TRUE(throws<ReplicaError>([] { spread({1, 1}); }, {"/absent/libtrainer_mpi.so", "TRAINER_MPI=0"}));
  } else if (const auto launched = launch_processes(2, "TRAINER_MPI_LIBRARY=/absent/libtrainer_mpi.so")) {
    EXPECT_EQ(launched->status, 0) << launched->output;
  }
}

TEST(Mpi, ProcessesShareTheCoresAndWarnOnce) {
  if (process_count() > 1) {
    warn("all would say this");
    warn_locally(std::to_string(thread_count()) + " of the cores");
  } else if (const auto launched = launch_processes(2)) {
    EXPECT_SAYS(launched->output, "warning: all would say this");
    EXPECT_EQ(launched->output.find("all would"), launched->output.rfind("all would"));
    const size_t found = launched->output.find("rank 1: ");
    ASSERT_NE(found, std::string::npos) << launched->output;
    EXPECT_LE(std::stoul(launched->output.substr(found + 8)), std::max(1U, std::thread::hardware_concurrency() / 2));
  }
}

TEST(Launcher, IsKnownByAllOfItsVariables) {
  const auto rank_with = [](const std::vector<std::array<const char*, 2>>& variables) {
    for (const auto& [name, value] : variables) setenv(name, value, 1);
    const int rank = process_rank();
    for (const auto& [name, value] : variables) unsetenv(name);
    return rank;
  };
  std::vector<std::array<const char*, 2>> hydra{{"PMI_SIZE", "4"}, {"PMI_RANK", "3"}};
  EXPECT_EQ(rank_with(hydra), 0);  // As srun sets them for tasks that have nothing to do with each other.
  hydra.insert(hydra.end(), {{"MPI_LOCALNRANKS", "2"}, {"MPI_LOCALRANKID", "1"}});
  EXPECT_EQ(rank_with(hydra), 3);
  hydra.push_back({"TRAINER_MPI", "0"});
  EXPECT_EQ(rank_with(hydra), 0);
}

}  // namespace
}  // namespace trainer::test
