#pragma once

#include <deque>
#include <functional>

#include "cuda/resources.h"

namespace trainer::cuda {

/// Brings data to the device while it computes. The destination may still be in use by queued work, so the data go
/// through pinned memory and a copy stream to a staging buffer on the device, and only the last, fast hop takes its
/// turn in the compute stream. The buffers form a ring, which grows to hold a few batches. The caller holds the
/// device's lock.
class Uploads {
 public:
  /// `await` returns once an event has happened.
  Uploads(cudaStream_t compute, std::function<void(cudaEvent_t)> await);

  /// Waits only when the ring is full. The caller may reuse `source` at once.
  void send(std::byte* destination, const std::byte* source, int64_t bytes);

  /// Frees all but one segment of the ring. The compute stream must have drained.
  void trim();

 private:
  struct Segment {
    PinnedBytes pinned;
    DeviceBytes staged;
    Event consumed = make_event();
  };

  void send_piece(std::byte* destination, const std::byte* source, int64_t bytes);
  void start_segment();
  bool try_to_grow();

  cudaStream_t compute_;
  std::function<void(cudaEvent_t)> await_;
  Stream copy_ = make_stream();
  Event arrived_ = make_event();
  std::deque<Segment> ring_;  // The last is being filled.
  int64_t filled_ = 0;
  int64_t largest_upload_ = 0;
};

}  // namespace trainer::cuda
