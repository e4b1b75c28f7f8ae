#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "dist/communicator.h"

struct ncclComm;  // NOLINT(readability-identifier-naming): NCCL's name.

namespace trainer::cuda {

/// The NCCL communicators that join this process's GPUs to all the others, with a rank for each GPU. They never block.
/// NCCL is loaded at the first call, and every failure is a DeviceError.
class Clique {
 public:
  struct Transfer {
    enum class Kind : uint8_t { Send, Receive } kind;
    int member;  ///< Which of this process's GPUs.
    int peer;    ///< The rank at the other end.
    std::span<std::byte> bytes;
    cudaStream_t stream;
  };

  /// Throws unless a fitting NCCL is installed.
  static void check_library();
  /// The version that the build saw, and the library's.
  static std::string built_version();
  static std::string loaded_version();
  /// One process makes it, and all need it.
  static std::string make_id();

  /// All processes call it together. `gpus` get the ranks from `first_rank` on.
  Clique(const std::string& id, const std::vector<int>& gpus, int first_rank, int ranks, Seconds time_limit);

  /// Returns once all are in their streams, where they run as one. Between two ranks they pair up in their order.
  void queue(std::span<const Transfer> transfers, Seconds time_limit);
  /// Until the first transfers are queued, which connects the ranks and may take long.
  bool is_connecting() const { return !is_connected_; }
  /// Throws if NCCL has met an error in the background.
  void check_health();
  /// Makes NCCL's kernels end, so that nothing waits for them any more. It does not wait.
  void abort() noexcept;

 private:
  bool is_settled() const;
  void settle(const char* what, Seconds time_limit) const;

  std::mutex mutex_;                // NCCL takes one thread at a time.
  std::vector<ncclComm*> members_;  // Empty after `abort`.
  std::atomic<bool> is_connected_ = false;
};

}  // namespace trainer::cuda
