#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/arithmetic.h"
#include "cuda/context.h"
#include "cuda/status.h"

// How a kernel is started, by nvcc or on the emulated device. Put kernels in an unnamed namespace.

#define TRAINER_DEVICE __device__ __forceinline__

namespace trainer::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = ~0U;
inline constexpr int kBlockThreads = 256;

struct Grid {
  dim3 blocks;
  dim3 threads = kBlockThreads;
  size_t shared_bytes = 0;
};

/// A block for each task, up to a few times what the device runs at once. The kernel loops over the rest.
inline Grid blocks_for(int64_t tasks, size_t shared_bytes = 0) {
  const int64_t most = int64_t{32} * context().properties.multiprocessors;
  return {static_cast<unsigned>(std::min(tasks, most)), kBlockThreads, shared_bytes};
}

/// A thread for each element, for a kernel that goes from `first_index()` in steps of `grid_threads()`.
inline Grid threads_for(int64_t elements) { return blocks_for(divide_up(elements, kBlockThreads)); }

TRAINER_DEVICE int64_t first_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
TRAINER_DEVICE int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

/// Queues `kernel` on the context's stream. An empty grid does nothing.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Grid& grid, const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
#if defined(CUDA_EMULATED)
  emulator::launch(kernel, grid.blocks, grid.threads, grid.shared_bytes, context().stream, arguments...);
#else
  // clang-format off
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, context().stream>>>(arguments...);
  // clang-format on
#endif
  check(cudaGetLastError(), "starting a kernel");
}

/// The block's `Grid::shared_bytes` of shared memory.
template <class T>
TRAINER_DEVICE T* shared_memory() {
#if defined(CUDA_EMULATED)
  return emulator::dynamic_shared<T>();
#else
  extern __shared__ float4 memory[];
  return reinterpret_cast<T*>(memory);
#endif
}

inline void fill_with_zeros(float* data, int64_t count) {
  if (count > 0) TRAINER_CUDA(cudaMemsetAsync, data, 0, count * sizeof(float), context().stream);
}

inline bool is_aligned(const void* pointer, size_t bytes) { return reinterpret_cast<uintptr_t>(pointer) % bytes == 0; }

}  // namespace trainer::cuda
