#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace trainer {

class ThreadPool;

/// A thread that takes no signal: those are for the user's threads.
std::thread start_thread(std::function<void()> body);

/// Until the scope ends, this thread's CPU kernels use that many threads, itself included, which it shares with no
/// other. For threads that compute side by side, as loaders and replicas do.
class OwnThreads {
 public:
  explicit OwnThreads(int threads);
  ~OwnThreads();
  OwnThreads(const OwnThreads&) = delete;
  OwnThreads& operator=(const OwnThreads&) = delete;

  /// The threads for a kernel that this thread starts.
  static int workers();
  /// The pool that they come from.
  static ThreadPool& pool();

 private:
  int threads_;
  ThreadPool* pool_ = nullptr;
  OwnThreads* outer_;
};

}  // namespace trainer
