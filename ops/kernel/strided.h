#pragma once

#include <cstdint>

#include "core/kernel.h"

namespace trainer {

/// Kernels that take any layout and type work through blocks of this many elements, which stay in the first cache.
inline constexpr int64_t kBlockElements = 1024;
/// Fewer elements than this are not worth a second thread.
inline constexpr int64_t kParallelElements = 8 * kBlockElements;

/// A view as a row-major sequence, with the axes that follow each other in memory joined. It has at least one axis.
struct Strided {
  Strided() = default;
  explicit Strided(const View& view);

  bool is_contiguous() const { return rank == 1 && strides[0] == 1; }
  bool is_constant() const { return rank == 1 && strides[0] == 0; }
  /// Whether it has several runs of neighbouring elements that are each worth reading where they lie.
  bool has_long_runs() const { return rank > 1 && strides[rank - 1] == 1 && sizes[rank - 1] >= kBlockElements / 4; }
  /// With such runs, the elements from `begin` to the end of its own. Otherwise no limit.
  int64_t left_in_long_run(int64_t begin) const {
    return has_long_runs() ? sizes[rank - 1] - begin % sizes[rank - 1] : INT64_MAX;
  }
  int64_t offset_of(int64_t element) const;

  /// The elements from `begin` on as `T`: where they lie if that is how they are stored, or else copied to `buffer`.
  template <Element T>
  const T* read(int64_t begin, int64_t count, T* buffer) const;
  /// The same, always copied.
  template <Element T>
  void copy_out(int64_t begin, int64_t count, T* values) const;
  /// Stores elements of the view's own type from `begin` on.
  template <Element T>
  void copy_in(int64_t begin, int64_t count, const T* values) const;

  void* data = nullptr;
  DType dtype = DType::Float32;
  int rank = 0;
  // Plain arrays, so that a GPU kernel can take this struct as an argument.
  int64_t sizes[Shape::kMaxRank] = {};
  int64_t strides[Shape::kMaxRank] = {};
};

template <Element T>
const T* Strided::read(int64_t begin, int64_t count, T* buffer) const {
  if (dtype == kDTypeOf<T> && is_contiguous()) return static_cast<const T*>(data) + begin;
  if (dtype == kDTypeOf<T> && has_long_runs() && count <= left_in_long_run(begin))
    return static_cast<const T*>(data) + offset_of(begin);
  copy_out(begin, count, buffer);
  return buffer;
}

}  // namespace trainer
