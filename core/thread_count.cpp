#include "core/thread_count.h"

#include <sched.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "core/cgroups.h"
#include "core/fail.h"
#include "core/launcher.h"
#include "core/parallel.h"

namespace trainer {
namespace {

std::atomic<int> chosen_count = 0;

/// Version 2 keeps "QUOTA PERIOD" in one file and version 1 in two. No quota reads "max" or -1.
std::optional<int> quota_of(const std::string& group, bool unified) {
  int64_t quota = 0;
  int64_t period = 0;
  if (unified) {
    std::ifstream(group + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(divide_up(quota, period), kMaxThreads));
}

int affinity_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return kMaxThreads;  // The call fails where the machine has more cores than the set holds.
}

/// The cores that this process's cpuset allows, however a launcher has bound it. The kernel cuts a mask down to those.
int unbound_cores() {
  cpu_set_t bound;
  cpu_set_t all;
  std::memset(&all, 0xFF, sizeof all);
  if (sched_getaffinity(0, sizeof bound, &bound) != 0 || sched_setaffinity(0, sizeof all, &all) != 0) {
    return affinity_cores();
  }
  const int cores = affinity_cores();
  sched_setaffinity(0, sizeof bound, &bound);
  return cores;
}

/// A launcher may bind several processes to the same cores, or to none, so each takes at most an equal share.
int available_cores() {
  const int quota = cgroup_cores().value_or(kMaxThreads);
  const int processes = process_place().local_count;
  const int share = processes == 1 ? quota : std::min(unbound_cores(), quota) / processes;
  return std::clamp(share, 1, affinity_cores());
}

int default_count() {
  const char* variable = std::getenv("TRAINER_THREADS");
  if (variable == nullptr || *variable == '\0') return available_cores();
  const std::string_view text = variable;
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 || count > kMaxThreads) {
    fail<UsageError>("TRAINER_THREADS is '{}', but must be a whole number from 1 to {}", text, kMaxThreads);
  }
  return count;
}

}  // namespace

std::optional<int> cgroup_cores(const std::string& root) {
  std::optional<int> tightest;
  for (const auto& [folder, unified] : own_cgroups("cpu", root)) {
    const std::optional<int> cores = quota_of(folder, unified);
    if (cores && (!tightest || *cores < *tightest)) tightest = cores;
  }
  return tightest;
}

int thread_count() {
  if (chosen_count.load() == 0) set_thread_count(0);
  return chosen_count.load();
}

void set_thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail<UsageError>("the thread count is {}, but must be from 1 to {}, or 0 for the default", threads, kMaxThreads);
  }
  chosen_count.store(threads == 0 ? default_count() : threads);
}

}  // namespace trainer
