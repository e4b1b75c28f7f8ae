#pragma once

#include "cuda/kernels/recurrent/sequence.cuh"

// Like Resident, but in the order of ops/recurrent/launches.h, where a sum is one chain and cannot be cut into slices.
// A block keeps the recurrent kernel in shared memory, and a thread owns a unit: forward its column of each gate, and
// backward its row. The rows lie an odd stride apart, so that in both directions a warp reads from all banks.

namespace trainer::cuda {

template <class Cell>
class Chained {
 public:
  static constexpr int kThreads = 256;  ///< At most.

  static int threads(int64_t units) { return static_cast<int>(round_up(units, kWarp)); }
  static int64_t shared_bytes(int64_t units) {
    return (units + 1) * (Cell::kGates * units | 1) * int64_t{sizeof(float)};
  }

  TRAINER_DEVICE Chained(const Sequence& layer, bool /*forward*/) : units_(static_cast<int>(layer.units)) {
    for (int i = threadIdx.x; i < units_ * width(); i += blockDim.x)
      row(i / width())[i % width()] = layer.recurrent_kernel[i];
  }

  TRAINER_DEVICE void set(int vector, float value) const { vectors()[vector * units_ + threadIdx.x] = value; }

  TRAINER_DEVICE void multiply() {
    __syncthreads();
    for (float& sum : sums_) sum = 0;
#pragma unroll 8
    for (int k = 0; k < units_; ++k) {
#pragma unroll
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        sums_[gate] = scalar::fused(vectors()[k], row(k)[gate * units_ + unit()], sums_[gate]);
      }
    }
    __syncthreads();
  }

  TRAINER_DEVICE float sum(int gate) const { return sums_[gate]; }

  TRAINER_DEVICE float multiply_back(float start) const {
    __syncthreads();
    const float* const weights = row(unit());
#pragma unroll 8
    for (int k = 0; k < width(); ++k) start = scalar::fused(vectors()[k], weights[k], start);
    __syncthreads();
    return start;
  }

 private:
  TRAINER_DEVICE int width() const { return Cell::kGates * units_; }
  /// Spare threads repeat the last.
  TRAINER_DEVICE int unit() const { return min(static_cast<int>(threadIdx.x), units_ - 1); }
  TRAINER_DEVICE float* row(int index) const { return shared_memory<float>() + index * (width() | 1); }
  TRAINER_DEVICE float* vectors() const { return row(units_); }

  int units_;
  float sums_[Cell::kGates] = {};
};

}  // namespace trainer::cuda
