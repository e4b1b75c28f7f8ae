#include "core/allocator.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/arithmetic.h"
#include "core/fail.h"

namespace trainer {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;
// The cache may always hold this much. Beyond it, a miss first gives back what is unused.
constexpr int64_t kCacheAllowance = 64 * kMebibyte;

std::string amount(int64_t bytes) {
  if (bytes < kMebibyte / 10) return fmt::format("{} bytes", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMebibyte);
}

}  // namespace

int64_t CachingAllocator::block_bytes(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(std::max<int64_t>(bytes, 1), std::max(step, kAlignment));
}

CachingAllocator::Block CachingAllocator::allocate(int64_t bytes) {
  const int64_t size = block_bytes(bytes);
  const std::lock_guard lock(mutex_);
  if (requests_until_refusal_ > 0 && --requests_until_refusal_ == 0) out_of_memory(size);
  SizeClass& size_class = classes_[size];
  if (size_class.free.empty()) grow(size_class, size);
  const Block block = size_class.free.back();
  size_class.free.pop_back();
  ++block.chunk->blocks_in_use;
  ++use_.allocations;
  use_.in_use += size;
  use_.peak = std::max(use_.peak, use_.in_use);
  if (device_ == Device::cpu()) ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
  return block;
}

void CachingAllocator::free(const Block& block) noexcept {
  const std::lock_guard lock(mutex_);
  if (device_ == Device::cpu()) ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
  --block.chunk->blocks_in_use;
  use_.in_use -= block.bytes;
  classes_.find(block.bytes)->second.free.push_back(block);  // `grow` has reserved the room.
}

void CachingAllocator::release_cache() {
  const std::lock_guard lock(mutex_);
  release_unused_chunks();
  source_.trim();
}

void CachingAllocator::set_limit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
  if (limit_ > 0) release_unused_chunks();
}

int64_t CachingAllocator::limit() const {
  const std::lock_guard lock(mutex_);
  return limit_;
}

int64_t CachingAllocator::room() const {
  const std::lock_guard lock(mutex_);
  int64_t unused = 0;
  for (const Chunk& chunk : chunks_) unused += chunk.blocks_in_use == 0 ? chunk.bytes : 0;
  const int64_t on_device = source_.free_bytes() - source_.margin_bytes();
  return std::max<int64_t>(0, unused + (limit_ > 0 ? std::min(on_device, limit_ - use_.reserved) : on_device));
}

void CachingAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  use_.peak = use_.in_use;
}

void CachingAllocator::refuse_request(int64_t number) {
  const std::lock_guard lock(mutex_);
  requests_until_refusal_ = number;
}

MemoryUse CachingAllocator::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

void CachingAllocator::grow(SizeClass& size_class, int64_t bytes) {
  if (use_.reserved - use_.in_use > std::max(kCacheAllowance, use_.peak / 2)) release_unused_chunks();
  // A class doubles until its chunks reach a mebibyte. Under a limit, its spare blocks could crowd out another's.
  int64_t count = limit_ > 0 ? 1 : std::max<int64_t>(1, std::min(size_class.blocks, kMebibyte / bytes));
  if (std::cmp_less(size_class.free.capacity(), size_class.blocks + count)) {
    size_class.free.reserve(2 * (size_class.blocks + count));
  }
  std::byte* memory = reserve_within_limit(count * bytes);
  if (memory == nullptr) {
    release_unused_chunks();
    source_.trim();
    count = 1;
    memory = reserve_within_limit(bytes);
  }
  if (memory == nullptr) out_of_memory(bytes);
  Chunk& chunk = chunks_.emplace_back(Chunk{memory, count * bytes, 0});
  if (device_ == Device::cpu()) ASAN_POISON_MEMORY_REGION(memory, chunk.bytes);
  use_.reserved += chunk.bytes;
  size_class.blocks += count;
  for (int64_t i = 0; i < count; ++i) size_class.free.push_back({memory + i * bytes, bytes, &chunk});
}

std::byte* CachingAllocator::reserve_within_limit(int64_t bytes) {
  return limit_ > 0 && use_.reserved + bytes > limit_ ? nullptr : source_.reserve(bytes);
}

void CachingAllocator::out_of_memory(int64_t bytes) {
  const bool at_limit = limit_ > 0 && use_.reserved + bytes > limit_;
  fail<OutOfMemoryError>(
      "out of memory on {}: {} were asked for, {} are in use and the device has {} free. "
      "Use a smaller batch or model{}.",
      device_, amount(bytes), amount(use_.in_use), amount(source_.free_bytes()),
      at_limit ? fmt::format(", or raise the limit of {} with set_memory_limit", amount(limit_)) : "");
}

void CachingAllocator::release_unused_chunks() {
  for (auto& [bytes, size_class] : classes_) {
    size_class.blocks -= static_cast<int64_t>(
        std::erase_if(size_class.free, [](const Block& block) { return block.chunk->blocks_in_use == 0; }));
  }
  chunks_.remove_if([&](const Chunk& chunk) {
    if (chunk.blocks_in_use > 0) return false;
    if (device_ == Device::cpu()) ASAN_UNPOISON_MEMORY_REGION(chunk.memory, chunk.bytes);
    source_.release(chunk.memory, chunk.bytes);
    use_.reserved -= chunk.bytes;
    return true;
  });
}

}  // namespace trainer
