#pragma once

#include <array>
#include <thread>

#include "cuda/backend.h"
#include "cuda/clique.h"
#include "dist/waiting.h"

namespace trainer::cuda {

/// Gives a time limit to the sums that are queued on GPUs, and so to every call that may wait behind one. Its thread
/// follows them by their events. If one is stuck or NCCL fails, the GPUs are declared lost and NCCL's kernels are
/// ended. Whoever waited then goes on, and finds the reason.
class Watchdog {
 public:
  Watchdog(std::vector<CudaBackend*> gpus, Clique& clique, Seconds time_limit);
  /// Waits until the queued sums have ended.
  ~Watchdog();

  /// Waits while too many sums are queued: NCCL must never block on a full queue, where it could not be aborted.
  void make_room();
  /// Follows what `queue` puts into the GPUs' second streams. The caller holds their locks. If it throws, they are
  /// lost, because the other ranks' part is queued.
  void follow(const char* purpose, FunctionRef<void()> queue);

 private:
  static constexpr int64_t kMostFlights = 32;
  struct Flight {
    const char* purpose = "";
    std::vector<Event> begun;  // One for each GPU.
    std::vector<Event> ended;
  };
  enum class Stage : uint8_t { Queued, Begun, Ended };

  void record(const std::vector<Event>& events);
  void watch();
  void look();
  /// Ended once it has on every GPU, and begun once it has on any where it has not ended.
  Stage stage_of(int64_t number);
  void give_up(const DeviceError& reason) noexcept;

  std::vector<CudaBackend*> gpus_;
  Clique& clique_;
  Seconds time_limit_;
  std::array<Flight, kMostFlights> flights_;
  // Counts of flights.
  std::atomic<int64_t> started_ = 0;
  std::atomic<int64_t> queued_ = 0;
  std::atomic<int64_t> landed_ = 0;

  std::mutex looking_;
  Deadline deadline_ = Deadline::max();  // Of the oldest flight.
  std::atomic<bool> has_given_up_ = false;
  std::atomic<bool> is_closing_ = false;
  Signal changed_;
  std::thread thread_;
};

}  // namespace trainer::cuda
