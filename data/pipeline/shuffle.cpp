#include "data/pipeline/shuffle.h"

#include <algorithm>

#include "core/fail.h"
#include "data/pipeline/block_cache.h"
#include "data/pipeline/permutation.h"
#include "data/pipeline/workers.h"

namespace trainer {
namespace pipeline {
namespace {

/// A random order that needs only one block at a time for each of a number of lanes. The lanes are equal stretches of
/// the data, and each round takes one element from every lane, so any part of the order mirrors the whole even if the
/// data is sorted. A lane visits its blocks in random order, and each block's elements too. It starts in the middle of
/// one, so that the lanes do not all need a new block at once.
class LaneOrder {
 public:
  LaneOrder(const std::vector<int64_t>& blocks, int64_t lanes, uint64_t key)
      : key_(key), lanes_(lanes), rounds_(blocks.back() / lanes), longer_lanes_(blocks.back() % lanes) {
    places_.push_back(0);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t first_block = run_of(blocks, start_of(lane));
      const int64_t count = run_of(blocks, start_of(lane + 1) - 1) + 1 - first_block;
      const Permutation order(count, mix(mix(key, kBlocks), lane));
      for (int64_t turn = 0; turn < count; ++turn) {
        const int64_t block = first_block + order(turn);
        firsts_.push_back(std::max(blocks[block], start_of(lane)));
        places_.push_back(places_.back() + std::min(blocks[block + 1], start_of(lane + 1)) - firsts_.back());
      }
    }
  }

  int64_t operator()(int64_t index) const {
    const int64_t round = index / lanes_;
    const int64_t width = round < rounds_ ? lanes_ : longer_lanes_;
    const int64_t lane = Permutation(width, mix(mix(key_, kRounds), round))(index % lanes_);
    const int64_t length = start_of(lane + 1) - start_of(lane);
    const int64_t place = start_of(lane) + (round + below(mix(mix(key_, kStarts), lane), length)) % length;
    const int64_t piece = run_of(places_, place);
    const Permutation order(places_[piece + 1] - places_[piece], mix(mix(key_, kElements), piece));
    return firsts_[piece] + order(place - places_[piece]);
  }

 private:
  enum Draw : uint8_t { kBlocks, kRounds, kStarts, kElements };

  int64_t start_of(int64_t lane) const { return lane * rounds_ + std::min(lane, longer_lanes_); }

  uint64_t key_;
  int64_t lanes_;
  int64_t rounds_;
  int64_t longer_lanes_;
  // For each piece, which is a block's part in a lane: its first element, and where the lanes' orders, end to end,
  // reach it.
  std::vector<int64_t> firsts_;
  std::vector<int64_t> places_;
};

class Shuffle : public UnaryStage {
 public:
  /// One that `restores` leaves the first epoch as it is, and is alike in data sets that are zipped.
  Shuffle(StagePointer input, const ShuffleOptions& options, bool restores)
      : UnaryStage(std::move(input)), options_(options), restores_(restores) {
    if (traits_.access == Access::InOrder) traits_.access = Access::StreamOnly;
    if (traits_.access == Access::ByBlock) {
      plan_lanes();
      traits_.access = Access::InOrder;
    }
    if (traits_.overlap > 0) traits_.overlap = kEndless;
    if (restores) return;
    traits_.is_shuffled = true;
    traits_.last_shuffle = options;
    traits_.drawers.push_back(this);
  }

  bool restores() const { return restores_; }
  /// The parts of what it restores get their own shuffle.
  Recipe recipe() const override {
    return [options = options_, restores = restores_](const Dataset& part) {
      return restores ? part : part.shuffle(options);
    };
  }
  Blocks blocks() const override { return DatasetStage::blocks(); }  // NOLINT(bugprone-parent-virtual-call)

  TablePointer open_table(const Pass& pass) const override {
    if (restores_ && pass.order_epoch == 0) return input_->open_table(pass);
    Pass inner = pass;
    inner.reads_in_order = false;
    if (cache_bytes_ > 0) inner.blocks = std::make_shared<BlockCache>(cache_bytes_);
    TablePointer table = input_->open_table(inner);
    if (lanes_ > 0) return renumbered(std::move(table), LaneOrder(block_starts_, lanes_, key(pass)));
    return renumbered(std::move(table), Permutation(traits_.size.value_or(0), key(pass)));
  }

 private:
  uint64_t key(const Pass& pass) const {
    if (!restores_) return shuffle_key(*this, options_, pass);
    const uint64_t seed = options_.seed.value_or(pass.has_fixed_order ? 0 : pass.seed);
    return shuffle_key(*this, {.seed = mix(1, seed)}, pass);
  }

  void plan_lanes() {
    constexpr int64_t kFewestLanes = 8;
    constexpr int64_t kLanesWorthAnyCost = 32;
    constexpr int64_t kBlocksPerLane = 16;  // A lane reads two blocks twice.
    Blocks blocks = input_->blocks();
    // Half of the buffer mixes small blocks well enough. Only large ones need the rest.
    cache_bytes_ = options_.buffer_bytes / 2;
    if (blocks.total_bytes <= cache_bytes_ || traits_.size == 0) {
      cache_bytes_ = kEndless;
      return;
    }
    // A quarter is left for blocks that the workers still need, or need already.
    const int64_t lane_bytes = blocks.largest_bytes + blocks.largest_bytes / 3 + 1;
    const int64_t wanted = std::max(kLanesWorthAnyCost, std::ssize(blocks.starts) / kBlocksPerLane);
    const int64_t fitting =
        std::max(cache_bytes_ / lane_bytes, std::min(options_.buffer_bytes / lane_bytes, kLanesWorthAnyCost));
    lanes_ = std::min(std::clamp(fitting, kFewestLanes, wanted), blocks.starts.back());
    cache_bytes_ = std::max(cache_bytes_, lanes_ * lane_bytes);
    block_starts_ = std::move(blocks.starts);
  }

  /// Hands out a random element of a full buffer, and fills it again.
  Stream open_stream(const Pass& pass) const override {
    if (restores_ && pass.order_epoch == 0) return input_->open(pass);
    return [this, input = values_of(*input_, pass), key = key(pass), buffer = std::vector<Item>(), bytes = int64_t{0},
            draws = int64_t{0}]() mutable -> Job {
      while (input != nullptr && bytes < options_.buffer_bytes) {
        if (std::optional<Item> item = input->next()) {
          bytes += bytes_of(buffer.emplace_back(std::move(*item)));
        } else {
          input = nullptr;
        }
      }
      if (buffer.empty()) return {};
      std::swap(buffer[below(mix(key, draws++), std::ssize(buffer))], buffer.back());
      bytes -= bytes_of(buffer.back());
      Job job = finished(std::move(buffer.back()));
      buffer.pop_back();
      return job;
    };
  }

  ShuffleOptions options_;
  bool restores_;
  int64_t cache_bytes_ = 0;
  int64_t lanes_ = 0;
  std::vector<int64_t> block_starts_;
};

}  // namespace

uint64_t shuffle_key(const DatasetStage& stage, const ShuffleOptions& options, const Pass& pass) {
  return options.seed ? mix(mix(mix(2, *options.seed), pass.order_epoch), pass.branch) : pass.order_key(&stage);
}

Dataset with_shuffle_restored(StagePointer stage) {
  const std::optional<ShuffleOptions> options = stage->traits().last_shuffle;
  return Dataset(options ? std::make_shared<Shuffle>(std::move(stage), *options, true) : std::move(stage));
}

StagePointer input_of_shuffle(const DatasetStage& stage) {
  const auto* shuffle = dynamic_cast<const Shuffle*>(&stage);
  return shuffle != nullptr && !shuffle->restores() ? shuffle->input() : nullptr;
}

}  // namespace pipeline

Dataset Dataset::shuffle(const ShuffleOptions& options) const {
  using namespace pipeline;
  if (options.buffer_bytes < 1) fail<UsageError>("shuffle: buffer_bytes is 1 or more, not {}", options.buffer_bytes);
  const StagePointer& input = input_for("shuffle", *this);
  if (input->traits().access >= Access::InOrder) {
    if (StagePointer earlier = input->shuffle_input(options)) return Dataset(std::move(earlier));
  }
  return Dataset(std::make_shared<Shuffle>(input, options, false));
}

}  // namespace trainer
