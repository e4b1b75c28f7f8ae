#include "cuda/uploads.h"

#include <algorithm>
#include <cstring>

#include "core/allocator.h"
#include "core/arithmetic.h"

namespace trainer::cuda {
namespace {

constexpr int64_t kSegmentBytes = int64_t{2} << 20;
constexpr int64_t kUploadsInFlight = 4;
constexpr int64_t kMostSegments = 128;
// So little crosses the bus in less time than the second stream's three extra calls would take.
constexpr int64_t kDirectBytes = 1024;

bool has_happened(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (!succeeded(status) && status != cudaErrorNotReady) check(status, "cudaEventQuery");
  return status == cudaSuccess;
}

}  // namespace

Uploads::Uploads(cudaStream_t compute, std::function<void(cudaEvent_t)> await)
    : compute_(compute), await_(std::move(await)) {
  ring_.push_back({allocate_pinned(kSegmentBytes), allocate(kSegmentBytes)});
}

void Uploads::send(std::byte* destination, const std::byte* source, int64_t bytes) {
  largest_upload_ = std::max(largest_upload_, bytes);
  for (int64_t done = 0; done < bytes;) {
    if (filled_ == kSegmentBytes) start_segment();
    const int64_t piece = std::min(bytes - done, kSegmentBytes - filled_);
    send_piece(destination + done, source + done, piece);
    done += piece;
  }
}

void Uploads::send_piece(std::byte* destination, const std::byte* source, int64_t bytes) {
  std::byte* pinned = ring_.back().pinned.get() + filled_;
  std::byte* staged = ring_.back().staged.get() + filled_;
  filled_ += round_up(bytes, kAlignment);
  std::memcpy(pinned, source, bytes);
  if (bytes <= kDirectBytes) {
    TRAINER_CUDA(cudaMemcpyAsync, destination, pinned, bytes, cudaMemcpyHostToDevice, compute_);
    return;
  }
  TRAINER_CUDA(cudaMemcpyAsync, staged, pinned, bytes, cudaMemcpyHostToDevice, copy_.get());
  TRAINER_CUDA(cudaEventRecord, arrived_.get(), copy_.get());
  TRAINER_CUDA(cudaStreamWaitEvent, compute_, arrived_.get(), 0);
  TRAINER_CUDA(cudaMemcpyAsync, destination, staged, bytes, cudaMemcpyDeviceToDevice, compute_);
}

void Uploads::start_segment() {
  TRAINER_CUDA(cudaEventRecord, ring_.back().consumed.get(), compute_);
  const bool oldest_is_free = has_happened(ring_.front().consumed.get());
  if (oldest_is_free || !try_to_grow()) {
    if (!oldest_is_free) await_(ring_.front().consumed.get());
    std::rotate(ring_.begin(), ring_.begin() + 1, ring_.end());
  }
  filled_ = 0;
}

bool Uploads::try_to_grow() {
  const int64_t wanted = kUploadsInFlight * divide_up(largest_upload_, kSegmentBytes);
  if (std::ssize(ring_) >= std::min(wanted, kMostSegments)) return false;
  DeviceBytes staged = try_allocate(kSegmentBytes);
  PinnedBytes pinned = staged != nullptr ? try_allocate_pinned(kSegmentBytes) : nullptr;
  if (pinned == nullptr) return false;
  ring_.push_back({std::move(pinned), std::move(staged)});
  return true;
}

void Uploads::trim() {
  while (ring_.size() > 1) ring_.pop_back();
  filled_ = largest_upload_ = 0;
}

}  // namespace trainer::cuda
