#pragma once

#include "cuda/kernels/recurrent/sequence.cuh"

// A block keeps the whole recurrent kernel for as long as it runs, and multiplies one row at a time by it. The sum over
// the units is cut into slices, so that each step's chains are short. A thread owns one slice of one unit for every
// gate, with the weights in registers, or for a last gate that does not fit there in shared memory. Each slice is a
// chain of fused multiply-adds in ascending order, and the slices are added in order, so a row's bits follow from the
// number of units alone. Units beyond the layer's own are zeros.

namespace trainer::cuda {

template <class Cell, int Capacity>
class Resident {
  static constexpr int kSlices = Capacity <= 64 ? 4 : 2;
  static constexpr int kDepth = Capacity / kSlices;
  /// Of the 255 that a thread may have. The cell needs the rest.
  static constexpr int kRegisters = 192;
  static constexpr int kHeldGates = std::min(Cell::kGates, kRegisters / kDepth);
  static_assert(kDepth % 4 == 0 && Cell::kGates - kHeldGates <= 1);

 public:
  static constexpr int kThreads = Capacity * kSlices;

  static int threads(int64_t /*units*/) { return kThreads; }
  static int64_t shared_bytes(int64_t /*units*/) { return sizeof(Shared); }

  struct Shared {
    alignas(16) float vectors[Cell::kGates][Capacity];
    float sums[kSlices][Cell::kGates][Capacity];
    float4 weights[kHeldGates < Cell::kGates ? kDepth / 4 * kThreads : 1];
  };

  /// Forward, a unit has a column of each gate's matrix. Backward it has a row.
  TRAINER_DEVICE Resident(const Sequence& layer, bool forward) {
    const int units = static_cast<int>(layer.units);
    const int width = Cell::kGates * units;
    const auto weight = [&](int gate, int k) {
      const int other = slice_ * kDepth + k;
      if (unit_ >= units || other >= units) return 0.0F;
      return layer.recurrent_kernel[gate * units + (forward ? other * width + unit_ : unit_ * width + other)];
    };
#pragma unroll
    for (int gate = 0; gate < kHeldGates; ++gate) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) weights_[gate][k] = weight(gate, k);
    }
    if constexpr (kHeldGates < Cell::kGates) {
      for (int k = 0; k < kDepth; k += 4) {
        shared().weights[k / 4 * kThreads + threadIdx.x] = {weight(kHeldGates, k), weight(kHeldGates, k + 1),
                                                            weight(kHeldGates, k + 2), weight(kHeldGates, k + 3)};
      }
    }
    for (int gate = 0; gate < Cell::kGates && slice_ == 0; ++gate) set(gate, 0);
  }

  /// The first threads each compute a unit's cell. Only they may call `set` and `sum`.
  TRAINER_DEVICE void set(int vector, float value) const { shared().vectors[vector][threadIdx.x] = value; }

  /// The whole block multiplies the first vector by each gate's matrix, for `sum` to give.
  TRAINER_DEVICE void multiply() const { multiply_slices<false>(); }

  TRAINER_DEVICE float sum(int gate) const {
    float total = shared().sums[0][gate][threadIdx.x];
#pragma unroll
    for (int slice = 1; slice < kSlices; ++slice) total += shared().sums[slice][gate][threadIdx.x];
    return total;
  }

  /// The whole block multiplies each gate's vector by the transpose of its matrix. Returns `start` plus the unit's
  /// sums.
  TRAINER_DEVICE float multiply_back(float start) const {
    multiply_slices<true>();
#pragma unroll
    for (int gate = 0; gate < Cell::kGates; ++gate) start += slice_ == 0 ? sum(gate) : 0.0F;
    return start;
  }

 private:
  template <bool VectorForEachGate>
  TRAINER_DEVICE void multiply_slices() const {
    __syncthreads();
    float sums[Cell::kGates] = {};
#pragma unroll
    for (int k = 0; k < kDepth; k += 4) {
#pragma unroll
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        const float4 v =
            *reinterpret_cast<const float4*>(&shared().vectors[VectorForEachGate ? gate : 0][slice_ * kDepth + k]);
        const float4 w = weights(gate, k);
        sums[gate] = fmaf(v.w, w.w, fmaf(v.z, w.z, fmaf(v.y, w.y, fmaf(v.x, w.x, sums[gate]))));
      }
    }
#pragma unroll
    for (int gate = 0; gate < Cell::kGates; ++gate) shared().sums[slice_][gate][unit_] = sums[gate];
    __syncthreads();
  }

  static TRAINER_DEVICE Shared& shared() { return *shared_memory<Shared>(); }

  TRAINER_DEVICE float4 weights(int gate, int k) const {
    if (gate >= kHeldGates) return shared().weights[k / 4 * kThreads + threadIdx.x];
    return {weights_[gate][k], weights_[gate][k + 1], weights_[gate][k + 2], weights_[gate][k + 3]};
  }

  int unit_ = threadIdx.x % Capacity;
  int slice_ = threadIdx.x / Capacity;
  float weights_[kHeldGates][kDepth];
};

}  // namespace trainer::cuda
