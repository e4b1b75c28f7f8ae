#include <cfloat>

#include "cuda/kernels/add_in_order.h"
#include "cuda/kernels/launch.cuh"

// A thread carries each element through the sources in their order. A launch takes a few buffers, and a longer list
// keeps its running total in the first source.

namespace trainer::cuda {
namespace {

constexpr size_t kMostBuffers = 8;

/// The unused places are null.
template <class T>
struct Buffers {
  T* at[kMostBuffers];
};

TRAINER_DEVICE float plus(float a, float b) { return a + b; }

// A GPU flushes only float32's denormals, and the CPU both kinds.
TRAINER_DEVICE double flushed(double x) { return x > -DBL_MIN && x < DBL_MIN ? x * 0.0 : x; }
TRAINER_DEVICE double plus(double a, double b) { return flushed(flushed(a) + flushed(b)); }

template <class T>
__global__ void add_buffers(Buffers<T> sources, Buffers<T> targets, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    T total = sources.at[0][i];
#pragma unroll
    for (size_t source = 1; source < kMostBuffers; ++source) {
      if (sources.at[source] != nullptr) total = plus(total, sources.at[source][i]);
    }
#pragma unroll
    for (size_t target = 0; target < kMostBuffers; ++target) {
      if (targets.at[target] != nullptr) targets.at[target][i] = total;
    }
  }
}

template <class T>
void queue_as(const AddInOrder& addition) {
  using List = std::span<std::byte* const>;
  const auto take = [&](List& list, T** to, size_t most) {
    for (; most > 0 && !list.empty(); --most, list = list.subspan(1)) {
      *to++ = reinterpret_cast<T*>(list[0] + addition.begin);
    }
  };
  const int64_t count = (addition.end - addition.begin) / static_cast<int64_t>(sizeof(T));
  T* total = reinterpret_cast<T*>(addition.sources[0] + addition.begin);
  for (List terms = addition.sources.subspan(1), results = addition.targets; !results.empty();) {
    Buffers<T> sources{{total}};
    Buffers<T> targets{{total}};
    take(terms, sources.at + 1, kMostBuffers - 1);
    if (terms.empty()) take(results, targets.at, kMostBuffers);
    launch(add_buffers<T>, threads_for(count), sources, targets, count);
    total = targets.at[0];
  }
}

}  // namespace

void queue_addition(const AddInOrder& addition) {
  addition.dtype == DType::Float32 ? queue_as<float>(addition) : queue_as<double>(addition);
}

}  // namespace trainer::cuda
