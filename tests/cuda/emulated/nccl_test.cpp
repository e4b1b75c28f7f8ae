#include "core/cuda_loader.h"
#include "tests/emulator/control.h"
#include "tests/support/expect.h"
#include "tests/support/launch.h"
#include "tests/support/sums.h"
#include "trainer/process.h"

namespace trainer::test {
namespace {

using emulator::Fault;

std::vector<Device> gpus(std::initializer_list<int> indices) {
  std::vector<Device> devices;
  for (const int index : indices) devices.push_back(Device::cuda(index));
  return devices;
}

class GpuSums : public testing::Test {
 protected:
  GpuSums() { emulator::configure({.devices = 8}); }
  ~GpuSums() override { emulator::configure({.devices = 8}); }

  /// For what loses a GPU, or depends on NCCL not being loaded yet.
  static void in_new_process(void (*body)()) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto run = [body] {
      body();
      const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
      for (int part = 0; part < result.total_part_count(); ++part) std::cerr << result.GetTestPartResult(part);
      std::_Exit(HasFailure() ? 1 : 0);
    };
    EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
  }

  static std::string step_with_a_sum(const Replicas& replicas) {
    return replicas.step([&](int local) { EXPECT_TRUE(replicas.sum(local, 10'000)); });
  }
};

TEST_F(GpuSums, GiveTheBitsOfAPlainLoop) {
  int seed = 0;
  for (const auto& devices : {gpus({0}), gpus({0, 1}), gpus({2, 0, 1}), gpus({2, 2, 2, 0, 0, 0, 1, 1})}) {
    emulator::configure({.seed = ++seed, .devices = 8});
    Replicas(devices).expect_plain_sums(9'000);
  }
}

TEST_F(GpuSums, TakeMoreReplicasThanALaunchDoes) {
  std::vector<Device> devices(10, Device::cuda(0));
  Replicas(devices).expect_plain_sums(100);
  devices.push_back(Device::cuda(1));
  Replicas(devices).expect_plain_sums(2'000);
}

TEST_F(GpuSums, NeitherWaitNorAllocateInASteadyStep) {
  const Replicas replicas(gpus({0, 1}));
  const auto first = replicas.operand(0, 100);
  const auto second = replicas.operand(1, 100);
  emulator::reset_counters();
  const std::string errors = replicas.step([&](int local) {
    for (int sum = 0; sum < 100; ++sum) replicas.communicator->start_sum(local, (local == 0 ? first : second).sum());
    replicas.communicator->finish_sums(local);
  });
  EXPECT_EQ(errors, "");
  EXPECT_EQ(emulator::counters().kernel_launches, 200);
  EXPECT_EQ(emulator::counters().host_waits, 0);
  EXPECT_EQ(emulator::counters().allocations, 0);
}

TEST_F(GpuSums, QueueNothingUnlessAllArrive) {
  const Replicas replicas(gpus({0, 0, 1}));
  EXPECT_SAYS(replicas.step([&](int local) { replicas.sum(local, local == 2 ? 5 : 4); }), "replica 2 is at");
  for (int failing = 0; failing < 3; ++failing) EXPECT_SAYS(replicas.step_that_throws(failing, 9'000), "a bad batch");
  replicas.expect_plain_sums(100);
}

TEST_F(GpuSums, ADamagedTransferFailsThePatternTest) {
  const Replicas undamaged(gpus({0, 1}));
  for (const int part : {1, 4}) {
    emulator::inject(Fault::CorruptExchange, part);
    EXPECT_TRUE(throws<DeviceError>(
        [] {
          Replicas(gpus({0, 1}));
        },
        {"test pattern", "on cuda:", "NCCL_P2P_DISABLE=1"}));
  }
}

TEST_F(GpuSums, AStuckTransferFailsThePatternTest) {
  in_new_process([] {
    emulator::inject(Fault::StalledExchange);
    EXPECT_TRUE(throws<DeviceError>(
        [] {
          Replicas(gpus({0, 1}), {}, Seconds(0.5));
        },
        {"a test pattern within 0.5 s", "NCCL_P2P_DISABLE=1"}));
  });
}

TEST_F(GpuSums, AWaitBehindAStuckSumEndsAtTheTimeLimit) {
  in_new_process([] {
    const Replicas replicas(gpus({0, 1}), {}, Seconds(2));
    emulator::inject(Fault::StalledExchange, 2);
    const std::string errors = replicas.step([&](int local) {
      const auto values = replicas.operand(local, 100);
      replicas.communicator->start_sum(local, values.sum());
      replicas.communicator->finish_sums(local);
      if (local == 1) Storage(Device::cuda(1), 64 << 20).allocate();  // It waits with the GPU's lock held.
    });
    EXPECT_SAYS(errors, "did not finish the sum of the gradients within 2 s");
    EXPECT_TRUE(throws<DeviceError>([&] { replicas.operand(0, 1); }, {"restart from a checkpoint"}));
  });
}

TEST_F(GpuSums, AnErrorOfNcclEndsTheWaitAtOnce) {
  in_new_process([] {
    const Replicas replicas(gpus({0, 1}), {}, Seconds(3600));
    emulator::inject(Fault::FailedExchange);
    EXPECT_SAYS(step_with_a_sum(replicas), "NCCL failed: remote error");
  });
}

TEST_F(GpuSums, ACrashOnOneGpuEndsTheOthersWaitAtOnce) {
  in_new_process([] {
    const Replicas replicas(gpus({0, 1, 2}), {}, Seconds(3600));
    emulator::inject(Fault::Launch, 2);
    EXPECT_SAYS(step_with_a_sum(replicas), "cuda:1 failed (unspecified launch failure)");
    EXPECT_TRUE(throws<DeviceError>([&] { replicas.operand(0, 1); }, {"cuda:1 failed", "restart from a checkpoint"}));
  });
}

TEST_F(GpuSums, OneGpuNeedsNoNccl) {
  in_new_process([] {
    emulator::configure({.devices = 2, .nccl_missing = 1});
    Replicas(gpus({0, 0, 0})).expect_plain_sums(100);
    EXPECT_TRUE(throws<DeviceError>([] { Replicas(gpus({0, 1})); }, {"NCCL does not load", "LD_LIBRARY_PATH"}));
    emulator::configure({.devices = 2, .nccl_version = 21'505});
    EXPECT_TRUE(throws<DeviceError>([] { Replicas(gpus({0, 1})); }, {"install 2.19 or later"}));
  });
}

TEST_F(GpuSums, SpanProcessesThatEachGetAGpu) {
  setenv("CUDA_EMULATOR", "devices=4", 1);
  const bool is_launched = is_one_of_processes(2);
  unsetenv("CUDA_EMULATOR");
  if (!is_launched) return;
  const int rank = process_rank();
  EXPECT_EQ(current_device(), Device::cuda(rank));
  Replicas(gpus({rank}), {1, 1}).expect_plain_sums(9'000);

  const Replicas replicas(rank == 0 ? gpus({0, 0, 2}) : gpus({1, 1}), {3, 2});
  replicas.expect_plain_sums(9'000);
  for (int failing = 0; failing < 5; ++failing) EXPECT_SAYS(replicas.step_that_throws(failing, 9'000), "a bad batch");
  EXPECT_SAYS(replicas.step([&](int local) { replicas.sum(local, 4 + rank); }),
              "rank 1 at the sum of the gradients (5");
  EXPECT_EQ(step_with_a_sum(replicas), "");

  if (rank == 1) emulator::inject(Fault::CorruptExchange);
  EXPECT_TRUE(throws<DeviceError>([&] { Replicas(gpus({rank}), {1, 1}); }, {"replica 0", "NCCL_P2P_DISABLE=1"}));
  EXPECT_TRUE(throws<DeviceError>([] { Replicas(gpus({0}), {1, 1}); }, {"cannot share a GPU"}));
  EXPECT_TRUE(throws<DeviceError>([&] { Replicas(gpus({9 * rank}), {1, 1}); }, {"rank 1: cuda:9 cannot be used"}));
}

}  // namespace
}  // namespace trainer::test
