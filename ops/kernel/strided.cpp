#include "ops/kernel/strided.h"

#include <algorithm>
#include <array>

#include "ops/kernel/convert.h"

namespace trainer {
namespace {

/// Calls `run(offset, done, length)` for each stretch of the last axis within `count` elements from `begin`.
template <class Run>
void for_each_run(const Strided& layout, int64_t begin, int64_t count, const Run& run) {
  if (count == 0) return;
  const int last = layout.rank - 1;
  std::array<int64_t, Shape::kMaxRank> index{};
  int64_t offset = 0;
  for (int axis = last; axis >= 0 && begin > 0; --axis) {
    index[axis] = begin % layout.sizes[axis];
    begin /= layout.sizes[axis];
    offset += index[axis] * layout.strides[axis];
  }
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, layout.sizes[last] - index[last]);
    run(offset, done, length);
    done += length;
    offset -= index[last] * layout.strides[last];
    index[last] = 0;
    for (int axis = last - 1; axis >= 0; --axis) {
      offset += layout.strides[axis];
      if (++index[axis] < layout.sizes[axis]) break;
      offset -= index[axis] * layout.strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

Strided::Strided(const View& view) : data(view.data), dtype(view.dtype) {
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    const int64_t size = view.shape[axis];
    if (size == 1) continue;
    if (rank > 0 && strides[rank - 1] == size * view.strides[axis]) {
      sizes[rank - 1] *= size;
    } else {
      sizes[rank++] = size;
    }
    strides[rank - 1] = view.strides[axis];
  }
  if (rank == 0) sizes[0] = strides[0] = rank = 1;
}

int64_t Strided::offset_of(int64_t element) const {
  int64_t found = 0;
  for_each_run(*this, element, 1, [&](int64_t offset, int64_t /*done*/, int64_t /*length*/) { found = offset; });
  return found;
}

template <Element T>
void Strided::copy_out(int64_t begin, int64_t count, T* values) const {
  const int64_t stride = strides[rank - 1];
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    for_each_run(*this, begin, count, [&](int64_t offset, int64_t done, int64_t length) {
      const Stored* __restrict from = static_cast<const Stored*>(data) + offset;
      T* __restrict to = values + done;
      if (stride == 0) {
        std::fill_n(to, length, convert<T>(*from));
      } else if (stride == 1) {
        for (int64_t i = 0; i < length; ++i) to[i] = convert<T>(from[i]);
      } else {
        for (int64_t i = 0; i < length; ++i) to[i] = convert<T>(from[i * stride]);
      }
    });
  });
}

template <Element T>
void Strided::copy_in(int64_t begin, int64_t count, const T* values) const {
  const int64_t stride = strides[rank - 1];
  for_each_run(*this, begin, count, [&](int64_t offset, int64_t done, int64_t length) {
    T* to = static_cast<T*>(data) + offset;
    if (stride == 1) {
      std::copy_n(values + done, length, to);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i * stride] = values[done + i];
    }
  });
}

#define TRAINER_INSTANTIATE(T)                                                    \
  template void Strided::copy_out(int64_t, int64_t, std::add_pointer_t<T>) const; \
  template void Strided::copy_in(int64_t, int64_t, std::add_pointer_t<const T>) const
TRAINER_INSTANTIATE(float);
TRAINER_INSTANTIATE(double);
TRAINER_INSTANTIATE(int32_t);
TRAINER_INSTANTIATE(int64_t);
TRAINER_INSTANTIATE(uint8_t);
TRAINER_INSTANTIATE(bool);

}  // namespace trainer
