#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "trainer/device.h"

namespace trainer {

/// Every block, workspace and slice of an arena starts on a multiple of this.
inline constexpr int64_t kAlignment = 256;

/// Where an allocator gets its memory.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  /// Null if there is not enough.
  virtual std::byte* reserve(int64_t bytes) = 0;
  virtual void release(std::byte* memory, int64_t bytes) noexcept = 0;
  /// Gives back what it holds for purposes of its own and can do without.
  virtual void trim() {}
  /// What the device has left.
  virtual int64_t free_bytes() = 0;
  /// How much of that `reserve` leaves to others.
  virtual int64_t margin_bytes() { return 0; }
};

/// Hands out blocks in size classes an eighth of a power of two apart, cut from chunks that it reserves on demand, and
/// keeps freed blocks for the next request of their class. A GPU's work is one queue, so a block can be handed out
/// again while work that uses it is still waiting there.
class CachingAllocator {
 public:
  struct Chunk {
    std::byte* memory;
    int64_t bytes;
    int64_t blocks_in_use;
  };
  struct Block {
    std::byte* data = nullptr;
    int64_t bytes = 0;
    Chunk* chunk = nullptr;
  };

  CachingAllocator(Device device, MemorySource& source) : device_(device), source_(source) {}
  ~CachingAllocator() { release_unused_chunks(); }

  /// The size of the block that a request gets.
  static int64_t block_bytes(int64_t bytes);

  Block allocate(int64_t bytes);
  void free(const Block& block) noexcept;
  void release_cache();
  /// The most that it may reserve, or 0 for no limit.
  void set_limit(int64_t bytes);
  int64_t limit() const;
  /// How far `in_use` can still grow, within the limit and the device's memory.
  int64_t room() const;
  MemoryUse use() const;
  void reset_peak();
  /// For tests: the request that many from now, counted from 1, finds no memory. With 0 none does.
  void refuse_request(int64_t number);

 private:
  struct SizeClass {
    std::vector<Block> free;
    int64_t blocks = 0;
  };

  void grow(SizeClass& size_class, int64_t bytes);
  std::byte* reserve_within_limit(int64_t bytes);
  [[noreturn]] void out_of_memory(int64_t bytes);
  void release_unused_chunks();

  Device device_;
  MemorySource& source_;
  mutable std::mutex mutex_;
  std::map<int64_t, SizeClass> classes_;
  std::list<Chunk> chunks_;
  MemoryUse use_;
  int64_t limit_ = 0;
  int64_t requests_until_refusal_ = 0;
};

}  // namespace trainer
