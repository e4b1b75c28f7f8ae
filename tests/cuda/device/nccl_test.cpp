#include <iostream>

#include "core/cuda_loader.h"
#include "tests/support/sums.h"

// On however many GPUs there are. With one, NCCL still carries the terms, from that GPU to itself.

namespace trainer::test {
namespace {

class Nccl : public testing::Test {
 protected:
  Nccl() {
    setenv("TRAINER_NCCL_LOOPBACK", "1", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  }
  ~Nccl() override { unsetenv("TRAINER_NCCL_LOOPBACK"); }

  void SetUp() override { ASSERT_GT(gpu_count(), 0); }

  static Replicas on_every_gpu(int replicas_each) {
    std::vector<Device> devices;
    for (int gpu = 0; gpu < gpu_count(); ++gpu) devices.insert(devices.end(), replicas_each, Device::cuda(gpu));
    return Replicas(devices, {}, Seconds(20));
  }
};

TEST_F(Nccl, GivesTheBitsOfAPlainLoopOnEveryGpu) {
  std::cout << "GPUs: " << gpu_count() << '\n';
  on_every_gpu(1).expect_plain_sums(300'000);
  on_every_gpu(3).expect_plain_sums(30'000);
}

TEST_F(Nccl, GoesOnAfterAReplicaThrows) {
  const Replicas replicas = on_every_gpu(2);
  EXPECT_SAYS(replicas.step_that_throws(1, 30'000), "a bad batch");
  replicas.expect_plain_sums(100);
}

}  // namespace
}  // namespace trainer::test
