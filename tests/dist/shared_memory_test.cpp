#include <latch>

#include "core/own_threads.h"
#include "dist/processes.h"
#include "tests/support/expect.h"
#include "tests/support/sums.h"

namespace trainer::test {
namespace {

std::vector<Device> cpus(int count) { return std::vector<Device>(count); }

TEST(SharedMemory, GivesTheBitsOfAPlainLoop) {
  for (const int replicas : {1, 2, 3, 8}) Replicas(cpus(replicas)).expect_plain_sums(50'000);
}

TEST(SharedMemory, GivesThemOnEveryInstructionSet) {
  const std::string usual = instruction_set();
  for (const std::string& set : instruction_sets()) {
    set_instruction_set(set);
    Replicas(cpus(3)).expect_plain_sums(1000);
  }
  set_instruction_set(usual);
}

TEST(SharedMemory, GivesThemWithSeveralThreadsForEachReplica) {
  const Replicas replicas(cpus(2));
  const auto body = [&](int local) {
    const OwnThreads threads(3);
    EXPECT_TRUE(replicas.sum(local, 300'000));
  };
  EXPECT_EQ(replicas.step(body), "");
}

TEST(SharedMemory, SumsABucketBeforeAnyReplicaWaits) {
  const Replicas replicas(cpus(2));
  const auto first = replicas.operand(0, 100'000);
  const auto second = replicas.operand(1, 100'000);
  const auto later = replicas.operand(0, 4);
  replicas.communicator->start_sum(0, first.sum());
  replicas.communicator->start_sum(1, second.sum());
  replicas.communicator->start_sum(0, later.sum());
  EXPECT_TRUE(first.is_summed());
  EXPECT_TRUE(second.is_summed());
  replicas.communicator->end_step("cut short");
}

TEST(SharedMemory, NamesAReplicaAtAnotherSum) {
  const Replicas replicas(cpus(3));
  EXPECT_SAYS(replicas.step([&](int local) { replicas.sum(local, local == 2 ? 5 : 4); }),
              "replica 2 is at the sum of the gradients (5 float32 values)");
  EXPECT_SAYS(replicas.step([&](int local) { replicas.sum(local, 4, local == 1 ? "the loss" : "the gradients"); }),
              "replica 1 is at the sum of the loss");
  replicas.expect_plain_sums(100);
}

TEST(SharedMemory, NamesAReplicaThatLeavesTooSoon) {
  const Replicas replicas(cpus(3));
  const std::string errors = replicas.step([&](int local) {
    EXPECT_TRUE(replicas.sum(local, 4));
    if (local != 1) replicas.sum(local, 4, "the loss");
  });
  EXPECT_SAYS(errors, "replica 1 ended its step before the sum of the loss");
  replicas.expect_plain_sums(100);
}

TEST(SharedMemory, GoesOnAfterAReplicaThrowsDuringASum) {
  const Replicas replicas(cpus(4));
  for (int turn = 0; turn < 20; ++turn) {
    const std::string errors = replicas.step_that_throws(turn % 4, 100'000);
    EXPECT_SAYS(errors, "a bad batch");
    EXPECT_SAYS(errors, "replica " + std::to_string(turn % 4) + " ended its step");
  }
  replicas.expect_plain_sums(100);
}

TEST(SharedMemory, NamesAReplicaThatDoesNotAnswer) {
  const Replicas replicas(cpus(2), {}, Seconds(0.05));
  std::latch gave_up(1);
  const std::string errors = replicas.step([&](int local) {
    if (local == 1) return gave_up.wait();
    EXPECT_THROW(replicas.sum(local, 4), ReplicaError);
    gave_up.count_down();
  });
  EXPECT_SAYS(errors, "replica 1 did not join the sum of the gradients (4 float32 values) within 0.05 s");
}

TEST(Communicator, RefusesABadPlacement) {
  EXPECT_THROW(Replicas(cpus(0)), UsageError);
  EXPECT_THROW(Replicas(cpus(2), {3}), UsageError);
  EXPECT_THROW(Replicas(cpus(2), {2, 2}), UsageError);
  EXPECT_THROW(Replicas(cpus(2), {}, Seconds(0)), UsageError);
  EXPECT_THROW(Replicas({Device::cpu(), Device::cuda()}), UsageError);
  EXPECT_THROW(Replicas({Device::cuda(0), Device::cuda(1), Device::cuda(0)}), UsageError);
}

TEST(Processes, OneNeedsNoRound) {
  EXPECT_EQ(processes::share("a test", "mine", Seconds(1)), std::vector<std::string>{"mine"});
}

}  // namespace
}  // namespace trainer::test
