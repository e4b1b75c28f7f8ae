#include "core/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>

#include "core/cgroups.h"

namespace trainer {
namespace {

// Asking the system costs less than the page faults of this much memory.
constexpr int64_t kBytesBetweenChecks = int64_t{16} << 20;
constexpr int64_t kUnlimited = int64_t{1} << 60;

/// The sum of the numbers after `names`, in a file with a name and a number on each line.
std::optional<int64_t> sum_of(const std::string& path, std::initializer_list<std::string_view> names) {
  std::optional<int64_t> sum;
  std::ifstream file(path);
  std::string name;
  for (int64_t value = 0; file >> name >> value; file.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::find(names.begin(), names.end(), name) != names.end()) sum = sum.value_or(0) + value;
  }
  return sum;
}

int64_t free_bytes_of(const Cgroup& group) {
  const auto number = [&](const char* unified, const char* legacy) {
    int64_t value = 0;
    std::ifstream(group.folder + (group.unified ? unified : legacy)) >> value;
    return value;
  };
  const int64_t limit = number("/memory.max", "/memory.limit_in_bytes");  // No limit reads "max", or nearly 2^63.
  if (limit <= 0 || limit >= kUnlimited) return kUnlimited;
  const std::string statistics = group.folder + "/memory.stat";
  const auto cached = group.unified ? sum_of(statistics, {"active_file", "inactive_file"})
                                    : sum_of(statistics, {"total_active_file", "total_inactive_file"});
  return std::max<int64_t>(0, limit - number("/memory.current", "/memory.usage_in_bytes") + cached.value_or(0));
}

}  // namespace

int64_t free_host_bytes(const std::string& root) {
  const std::optional<int64_t> kibibytes = sum_of(root + "/proc/meminfo", {"MemAvailable:", "SwapFree:"});
  int64_t least = kibibytes ? *kibibytes * 1024 : kUnlimited;
  for (const Cgroup& group : own_cgroups("memory", root)) least = std::min(least, free_bytes_of(group));
  return least;
}

std::byte* allocate_on_heap(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

int64_t HostMemory::margin_bytes() { return kBytesBetweenChecks; }

std::byte* HostMemory::reserve(int64_t bytes) {
  bool is_scarce = false;
  if (unchecked_bytes_ + bytes >= kBytesBetweenChecks) {
    const int64_t left = free_bytes();
    if (left < bytes + margin_bytes()) return nullptr;
    is_scarce = bytes > left / 16;
    unchecked_bytes_ = 0;
  } else {
    unchecked_bytes_ += bytes;
  }
  std::byte* const memory = allocate_on_heap(bytes);
  if (memory == nullptr) return nullptr;
  // The system counts a page only once it is written, and the next request must not be promised the same ones.
  const int64_t page = sysconf(_SC_PAGESIZE);
  for (int64_t i = 0; is_scarce && i < bytes; i += page) memory[i] = {};
  return memory;
}

void HostMemory::release(std::byte* memory, int64_t /*bytes*/) noexcept { std::free(memory); }

}  // namespace trainer
