#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "data/pipeline/stage.h"

namespace trainer::pipeline {

/// Enough for reading in order, with a block for each of several workers.
inline constexpr int64_t kInOrderCacheBytes = int64_t{16} << 20;

/// Gives contiguous tensors on the CPU with a row for each of the block's elements, alike in every block. Several
/// threads call it at once.
using BlockLoader = std::function<Tensors(int64_t block)>;

/// A data set that is read in blocks, which a shuffle visits a few at a time.
Dataset from_blocks(Blocks blocks, BlockLoader load);
/// The same with a loader for each pass, for one that keeps something open.
Dataset from_blocks(Blocks blocks, std::function<BlockLoader()> open);

/// The blocks that were used last. Each is loaded by the first thread that needs it.
class BlockCache {
 public:
  explicit BlockCache(int64_t capacity) : capacity_(capacity) {}

  /// Null, unless `wait` is set, while another thread loads it.
  std::shared_ptr<const Item> find(const Blocks& source, int64_t block, const BlockLoader& load, bool wait);

 private:
  using Key = std::pair<const Blocks*, int64_t>;
  struct Entry {
    std::shared_ptr<const Item> item;
    std::list<Key>::iterator use;
  };

  int64_t capacity_;
  int64_t bytes_ = 0;
  std::mutex mutex_;
  std::condition_variable loaded_;
  std::map<Key, Entry> entries_;
  std::list<Key> uses_;  // The loaded ones, with the last used in front.
};

}  // namespace trainer::pipeline
