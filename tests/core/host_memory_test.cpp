#include "core/host_memory.h"

#include <fstream>

#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

class HostMemoryTest : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  TemporaryFolder root_;
};

TEST_F(HostMemoryTest, IsTheLeastOfTheMachineAndEachCgroup) {
  write("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:  5000 kB\nSwapFree:  100 kB\n");
  write("proc/self/cgroup", "0::/jobs/mine\n");
  write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  EXPECT_EQ(free_host_bytes(root_.path()), 5100 * 1024);
  write("sys/fs/cgroup/jobs/memory.max", "1000000\n");
  write("sys/fs/cgroup/jobs/memory.current", "900000\n");
  write("sys/fs/cgroup/jobs/memory.stat", "anon 600000\nfile 300000\ninactive_file 200000\nactive_file 50000\n");
  EXPECT_EQ(free_host_bytes(root_.path()), 350000);

  write("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/docker/mine\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/memory/docker/mine/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/docker/mine/memory.usage_in_bytes", "4000\n");
  write("sys/fs/cgroup/memory/docker/mine/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n");
  EXPECT_EQ(free_host_bytes(root_.path()), 1300);
}

TEST_F(HostMemoryTest, RefusesWhatTheSystemLacks) {
  write("proc/meminfo", "MemAvailable:  40960 kB\n");
  HostMemory memory(root_.path());
  CachingAllocator allocator(Device::cpu(), memory);
  EXPECT_EQ(allocator.room(), 24 * kMebibyte);
  EXPECT_TRUE(throws<OutOfMemoryError>([&] { allocator.allocate(26 * kMebibyte); }, {"26.0 MiB", "40.0 MiB free"}));
  allocator.free(allocator.allocate(24 * kMebibyte));
  EXPECT_EQ(allocator.use().peak, 24 * kMebibyte);
  allocator.reset_peak();
  EXPECT_EQ(allocator.use().peak, 0);
}

}  // namespace
}  // namespace trainer::test
