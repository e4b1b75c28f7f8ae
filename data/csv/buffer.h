#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

namespace trainer::csv {

/// Huge pages spare a large array most of its page faults. Unlike a tensor's memory, this is not kept once it is freed.
template <class T>
struct LargeAllocator {
  using value_type = T;

  static T* allocate(size_t count) {
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t bytes = count * sizeof(T);
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= kHugePage ? kHugePage : alignof(std::max_align_t), bytes) != 0)
      throw std::bad_alloc();
    if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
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
