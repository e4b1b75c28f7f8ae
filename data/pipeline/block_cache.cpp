#include "data/pipeline/block_cache.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/tensor_state.h"

namespace trainer::pipeline {
namespace {

// Kept whatever their size, so that huge blocks of zipped sources are not loaded again for every row.
constexpr size_t kFewestBlocks = 4;

class BlockTable : public Table {
 public:
  BlockTable(const Blocks& blocks, BlockLoader load, Pass pass)
      : blocks_(blocks), load_(std::move(load)), pass_(std::move(pass)) {}

  Item get(int64_t index) const override {
    Item item = gather({&index, 1});
    item.tensors = reshape_front(item.tensors, 1, {});
    return item;
  }

  Item gather(Indices indices) const override {
    std::vector<int64_t> places(indices.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::sort(places, {}, [&](int64_t place) { return indices[place]; });

    // Blocks that others are loading come last, so that threads which need the same blocks share the work.
    Item batch{{}, {indices.begin(), indices.end()}};
    std::vector<std::pair<int64_t, Indices>> postponed;
    for (auto first = places.begin(); first != places.end();) {
      const int64_t block = run_of(blocks_.starts, indices[*first]);
      const int64_t end = blocks_.starts[block + 1];
      const auto last = std::find_if(first, places.end(), [&](int64_t place) { return indices[place] >= end; });
      const Indices own(first, last);
      if (!copy_rows(block, own, batch, false)) postponed.emplace_back(block, own);
      first = last;
    }
    if (!postponed.empty() && pass_.reads_in_order) load_ahead(postponed.back().first);
    for (const auto& [block, own] : postponed) copy_rows(block, own, batch, true);
    return batch;
  }

 private:
  bool copy_rows(int64_t block, Indices places, Item& batch, bool wait) const {
    pass_.progress->step();
    const std::shared_ptr<const Item> rows = pass_.blocks->find(blocks_, block, load_, wait);
    if (rows == nullptr) return false;
    if (batch.tensors.empty()) batch.tensors = empty_rows(rows->tensors, std::ssize(batch.rows));
    for (size_t column = 0; column < batch.tensors.size(); ++column) {
      const int64_t bytes = row_bytes(batch.tensors[column]);
      if (bytes == 0) continue;
      std::byte* to = host_elements(batch.tensors[column]);
      const std::byte* from = host_elements(rows->tensors[column]);
      for (const int64_t place : places)
        std::memcpy(to + place * bytes, from + (batch.rows[place] - blocks_.starts[block]) * bytes, bytes);
    }
    return true;
  }

  /// Instead of waiting for `block`, loads the first one after it that nobody is loading.
  void load_ahead(int64_t block) const {
    const int64_t reach = kInOrderCacheBytes / 2 / std::max<int64_t>(blocks_.largest_bytes, 1);
    const int64_t last = std::min(block + reach, std::ssize(blocks_.starts) - 2);
    try {
      while (++block <= last && pass_.blocks->find(blocks_, block, load_, false) == nullptr) continue;
    } catch (const Error&) {
      return;  // It fails again when its turn has come.
    }
  }

  const Blocks& blocks_;
  BlockLoader load_;
  Pass pass_;
};

class BlockSource : public DatasetStage {
 public:
  BlockSource(Blocks blocks, std::function<BlockLoader()> open)
      : DatasetStage({.size = blocks.starts.back(),
                      .source_size = blocks.starts.back(),
                      .access = Access::ByBlock,
                      .is_costly = true}),
        blocks_(std::move(blocks)),
        open_(std::move(open)) {}

  TablePointer open_table(const Pass& pass) const override {
    return std::make_shared<BlockTable>(blocks_, open_(), pass);
  }
  Blocks blocks() const override { return blocks_; }

 private:
  Blocks blocks_;
  std::function<BlockLoader()> open_;
};

}  // namespace

Dataset from_blocks(Blocks blocks, BlockLoader load) {
  return from_blocks(std::move(blocks), [load = std::move(load)]() -> BlockLoader { return std::cref(load); });
}

Dataset from_blocks(Blocks blocks, std::function<BlockLoader()> open) {
  return Dataset(std::make_shared<BlockSource>(std::move(blocks), std::move(open)));
}

std::shared_ptr<const Item> BlockCache::find(const Blocks& source, int64_t block, const BlockLoader& load, bool wait) {
  const Key key{&source, block};
  std::unique_lock lock(mutex_);
  for (auto found = entries_.find(key); found != entries_.end(); found = entries_.find(key)) {
    if (found->second.item != nullptr) {
      uses_.splice(uses_.begin(), uses_, found->second.use);
      return found->second.item;
    }
    if (!wait) return nullptr;
    loaded_.wait(lock);
  }
  Entry& entry = entries_[key];
  lock.unlock();
  std::shared_ptr<const Item> item;
  try {
    item = std::make_shared<const Item>(Item{load(block), {}});
  } catch (...) {
    lock.lock();
    entries_.erase(key);  // Whoever waits tries it too, and so gets an error of its own.
    loaded_.notify_all();
    throw;
  }
  lock.lock();
  entry = {item, uses_.insert(uses_.begin(), key)};
  loaded_.notify_all();
  for (bytes_ += bytes_of(*item); bytes_ > capacity_ && uses_.size() > kFewestBlocks; uses_.pop_back())
    bytes_ -= bytes_of(*entries_.extract(uses_.back()).mapped().item);
  return item;
}

}  // namespace trainer::pipeline
