#pragma once

#include <string>

#include "core/allocator.h"

namespace trainer {

/// What this process can still take: the least of what the machine and each of its cgroups have left, the files that
/// they cache included. `root` is put before the paths of /proc and /sys.
int64_t free_host_bytes(const std::string& root = "");

/// For `std::free`, or null. Huge pages spare a large block most of its page faults and TLB misses.
std::byte* allocate_on_heap(int64_t bytes);

/// Linux grants memory that it does not have, and kills the process that then uses it. This refuses instead.
class HostMemory final : public MemorySource {
 public:
  explicit HostMemory(std::string root = "") : root_(std::move(root)) {}

  std::byte* reserve(int64_t bytes) override;
  void release(std::byte* memory, int64_t bytes) noexcept override;
  int64_t free_bytes() override { return free_host_bytes(root_); }
  int64_t margin_bytes() override;

 private:
  std::string root_;
  int64_t unchecked_bytes_ = 0;  // Taken since it last asked the system.
};

}  // namespace trainer
