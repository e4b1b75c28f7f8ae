#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "core/function_ref.h"
#include "dist/waiting.h"

namespace trainer {

/// Threads that each run their part of one job after another. The caller is number 0.
class Crew {
 public:
  explicit Crew(size_t size);
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// `job` must not throw. It may use the caller's stack, so this returns only when every part has. One that outlasts
  /// the caller's is passed to `overdue` once none has made progress for `patience`. All are of the `team`.
  void run(const void* team, FunctionRef<void(size_t number)> job, Seconds patience,
           FunctionRef<void(size_t number)> overdue);

 private:
  void serve(size_t number);
  void stop();

  std::vector<std::thread> threads_;
  const FunctionRef<void(size_t)>* job_ = nullptr;  // Null tells them to end.
  const void* team_ = nullptr;
  std::atomic<Cores> cores_ = Cores::Crowded;
  std::atomic<uint64_t> started_ = 0;
  std::vector<std::atomic<uint64_t>> finished_;
  Signal start_;
  Signal finish_;
};

}  // namespace trainer
