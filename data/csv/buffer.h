#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "core/host_memory.h"

namespace trainer::csv {

/// Unlike a tensor's memory, this is not kept once it is freed.
template <class T>
struct LargeAllocator {
  using value_type = T;

  static T* allocate(size_t count) {
    void* memory = allocate_on_heap(static_cast<int64_t>(count * sizeof(T)));
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }
  static void deallocate(T* memory, size_t /*count*/) { std::free(memory); }
  void operator()(T* memory) const { std::free(memory); }
  bool operator==(const LargeAllocator&) const = default;
};

template <class T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

template <class T>
using Buffer = std::unique_ptr<T, LargeAllocator<T>>;

/// Not yet written.
template <class T>
Buffer<T> make_buffer(size_t count) {
  return Buffer<T>(LargeAllocator<T>::allocate(count));
}

}  // namespace trainer::csv
