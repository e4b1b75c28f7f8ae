#include "dist/add_in_order.h"
#include "ops/kernel/simd.h"

// A few vectors at a time are carried through all the sources in registers, so each buffer is passed over once.

TRAINER_KERNELS_BEGIN
namespace {

/// Goes as far as whole groups of `Width` values reach, and returns that place.
template <class Value, int Width>
int64_t add_groups(const AddInOrder& addition, int64_t begin) {
  constexpr int64_t kBytes = sizeof(Value);
  const auto [sources, targets, first, end, dtype] = addition;
  for (; begin + Width * kBytes <= end; begin += Width * kBytes) {
    std::array<Value, Width> totals;
#pragma GCC unroll 4
    for (int i = 0; i < Width; ++i) std::memcpy(&totals[i], sources[0] + begin + i * kBytes, kBytes);
    for (const std::byte* source : sources.subspan(1)) {
#pragma GCC unroll 4
      for (int i = 0; i < Width; ++i) {
        Value term;
        std::memcpy(&term, source + begin + i * kBytes, kBytes);
        totals[i] += term;
      }
    }
    for (std::byte* target : targets) {
#pragma GCC unroll 4
      for (int i = 0; i < Width; ++i) std::memcpy(target + begin + i * kBytes, &totals[i], kBytes);
    }
  }
  return begin;
}

// The compiler's own vectors, since `Floats` has no float64.
constexpr int kVectorBytes = std::max(kLanes, 4) * sizeof(float);
using FloatVector = float __attribute__((vector_size(kVectorBytes)));
using DoubleVector = double __attribute__((vector_size(kVectorBytes)));

void run(const AddInOrder& addition, const Call& /*call*/) {
  if (addition.dtype == DType::Float32) {
    add_groups<float, 1>(addition, add_groups<FloatVector, 4>(addition, addition.begin));
  } else {
    add_groups<double, 1>(addition, add_groups<DoubleVector, 4>(addition, addition.begin));
  }
}

const Registration<AddInOrder, run> kAddInOrder;

}  // namespace
TRAINER_KERNELS_END
