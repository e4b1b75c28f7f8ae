#include "core/parallel.h"

#include <atomic>
#include <csignal>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/float_mode.h"
#include "core/own_threads.h"
#include "core/signal.h"
#include "trainer/device.h"

namespace trainer {
namespace {

using Body = FunctionRef<void(int64_t, int)>;

}  // namespace

/// One job at a time. The caller is worker 0, and waits only for helpers that joined before the tasks ran out.
class ThreadPool {
 public:
  /// False if the pool is busy with another thread's job, or with an outer one.
  bool try_run(int workers, int64_t tasks, const Body& body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_helpers(workers);
    workers_ = std::min(workers, started_);
    body_ = &body;
    for (int worker = 0; worker < workers_; ++worker) {
      shares_[worker].next.store(tasks * worker / workers_, std::memory_order_relaxed);
      shares_[worker].end = tasks * (worker + 1) / workers_;
    }
    members_.store(kOpen);
    for (int worker = 1; worker < workers_; ++worker) {
      shares_[worker].invitations.fetch_add(1);
      shares_[worker].invited.notify();
    }
    work(0);
    if (members_.fetch_sub(kOpen) != kOpen) emptied_.wait([this] { return members_.load() == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  static constexpr uint32_t kOpen = 1U << 31U;

  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
    std::atomic<uint32_t> invitations;
    Signal invited;
  };

  void start_helpers(int workers) {
    if (started_ >= workers || exhausted_) return;
    try {
      for (; started_ < workers; ++started_) start_thread([this, worker = started_] { help(worker); }).detach();
    } catch (const std::exception&) {
      exhausted_ = true;  // The system allows no more threads. Those that exist give the same results.
    }
  }

  [[noreturn]] void help(int worker) {
    const KernelFloatMode mode;
    Share& share = shares_[worker];
    for (uint32_t seen = 0;;) {
      share.invited.wait([&] { return share.invitations.load() != seen; });
      seen = share.invitations.load();
      if (!join()) continue;
      if (worker < workers_) work(worker);  // A late helper may find a later, narrower job.
      if (members_.fetch_sub(1) == 1) emptied_.notify();
    }
  }

  bool join() {
    for (uint32_t members = members_.load(); (members & kOpen) != 0;) {
      if (members_.compare_exchange_weak(members, members + 1)) return true;
    }
    return false;
  }

  void work(int worker) {
    try {
      for (int turn = 0; turn < workers_; ++turn) {
        Share& share = shares_[(worker + turn) % workers_];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*body_)(task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::atomic<bool> busy_ = false;
  int started_ = 1;
  bool exhausted_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;

  alignas(64) std::atomic<uint32_t> members_ = 0;  // kOpen while helpers may join, plus those at work.
  Signal emptied_;
  int workers_ = 0;
  const Body* body_ = nullptr;
  std::vector<Share> shares_ = std::vector<Share>(kMaxThreads);
};

namespace {

// Pools are never destroyed, so neither exit nor a forked child ever waits for a thread.
struct Pools {
  ThreadPool shared;
  std::mutex mutex;
  std::vector<ThreadPool*> unused;
};

Pools& pools() {
  static auto* const instance = new Pools;
  return *instance;
}

thread_local OwnThreads* own_threads = nullptr;

}  // namespace

std::thread start_thread(std::function<void()> body) {
  // A new thread inherits the mask.
  sigset_t all;
  sigset_t outer;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &outer);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> blocked(&outer, restore);
  return std::thread(std::move(body));
}

OwnThreads::OwnThreads(int threads) : threads_(threads), outer_(std::exchange(own_threads, this)) {}

OwnThreads::~OwnThreads() {
  own_threads = outer_;
  if (pool_ == nullptr) return;
  const std::lock_guard lock(pools().mutex);
  pools().unused.push_back(pool_);
}

int OwnThreads::workers() { return own_threads != nullptr ? own_threads->threads_ : thread_count(); }

ThreadPool& OwnThreads::pool() {
  if (own_threads == nullptr) return pools().shared;
  if (own_threads->pool_ == nullptr) {
    const std::lock_guard lock(pools().mutex);
    if (pools().unused.empty()) pools().unused.push_back(new ThreadPool);
    own_threads->pool_ = pools().unused.back();
    pools().unused.pop_back();
  }
  return *own_threads->pool_;
}

void parallel_for(int workers, int64_t tasks, Body body) {
  if (workers > 1 && tasks > 1 &&
      OwnThreads::pool().try_run(static_cast<int>(std::min<int64_t>(workers, tasks)), tasks, body))
    return;
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

}  // namespace trainer
