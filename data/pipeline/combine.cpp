#include <algorithm>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "data/pipeline/permutation.h"
#include "data/pipeline/stage.h"

namespace trainer {
namespace {

using namespace pipeline;

/// What holds for any stage that reads both.
Traits merged(Traits traits, const Traits& other) {
  traits.access = std::max(traits.access, other.access);
  traits.is_costly |= other.is_costly;
  traits.is_batched |= other.is_batched;
  traits.is_shuffled |= other.is_shuffled;
  traits.is_repeated |= other.is_repeated;
  if (!traits.last_shuffle) traits.last_shuffle = other.last_shuffle;
  if (!traits.prefetch) traits.prefetch = other.prefetch;
  for (const DatasetStage* stage : other.drawers) {
    if (std::ranges::find(traits.drawers, stage) == traits.drawers.end()) traits.drawers.push_back(stage);
  }
  return traits;
}

Item joined(Item item, const Item& partner) {
  item.tensors.insert(item.tensors.end(), partner.tensors.begin(), partner.tensors.end());
  return item;
}

class ZipTable : public Table {
 public:
  ZipTable(TablePointer first, TablePointer second) : first_(std::move(first)), second_(std::move(second)) {}

  Item get(int64_t index) const override {
    Item item = first_->get(index);
    return joined(std::move(item), second_->get(index));
  }
  Item gather(Indices indices) const override {
    Item item = first_->gather(indices);
    return joined(std::move(item), second_->gather(indices));
  }

 private:
  TablePointer first_;
  TablePointer second_;
};

class Zip : public DatasetStage {
 public:
  Zip(StagePointer first, StagePointer second)
      : DatasetStage(merged(first->traits(), second->traits())), first_(std::move(first)), second_(std::move(second)) {
    const std::optional<int64_t> other = second_->traits().size;
    if (traits_.size == kEndless || other == kEndless) {
      traits_.is_repeated = (traits_.size == kEndless ? second_ : first_)->traits().is_repeated;
      if (traits_.size == kEndless) traits_.size = other;
    } else if (!traits_.size || !other) {
      traits_.size.reset();  // So that it is read to its end, where the lengths are compared.
    } else if (traits_.size != other) {
      fail<ShapeError>("zip: one data set has {} elements and the other {}. Shorten one with take.", *traits_.size,
                       *other);
    }
  }

  TablePointer open_table(const Pass& pass) const override {
    return std::make_shared<ZipTable>(first_->open_table(pass), second_->open_table(pass));
  }

  Blocks blocks() const override {
    Blocks blocks = first_->blocks();
    Blocks other = second_->blocks();
    // The edges of the one with more to read count. The other's blocks are read whole or in part, and cost less.
    if (other.total_bytes > blocks.total_bytes) std::swap(blocks, other);
    other.largest_bytes = std::min(
        other.total_bytes, other.largest_bytes * (1 + divide_up(std::ssize(other.starts), std::ssize(blocks.starts))));
    blocks.largest_bytes += other.largest_bytes;
    blocks.total_bytes += other.total_bytes;
    return blocks;
  }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, first = first_->open(pass), second = second_->open(pass), count = int64_t{0}]() mutable -> Job {
      Job job = first();
      Job partner = second();
      if (!job || !partner) {
        if ((job && first_->traits().size != kEndless) || (partner && second_->traits().size != kEndless)) {
          fail<ShapeError>("zip: the {} data set ended after {} elements, but the other goes on. Shorten it with take.",
                           job ? "second" : "first", count);
        }
        return {};
      }
      ++count;
      return [job = std::move(job), partner = std::move(partner)] {
        Item item = job();
        return joined(std::move(item), partner());
      };
    };
  }

  StagePointer first_;
  StagePointer second_;
};

/// One data set after another, each opened when it is reached.
class Chain : public DatasetStage {
 public:
  struct Place {
    int64_t part;
    int64_t index;
  };
  using DatasetStage::DatasetStage;

  TablePointer open_table(const Pass& pass) const override;

  virtual int64_t parts() const = 0;
  virtual const DatasetStage& part(int64_t number) const = 0;
  virtual Pass pass_for(int64_t number, const Pass& pass) const = 0;
  /// Only for a table.
  virtual Place locate(int64_t index) const = 0;
  /// Counts a part's source rows as rows of the whole.
  virtual Item adopt(int64_t /*number*/, Item item) const { return item; }
  /// Whether to go on after a part with no elements.
  virtual bool passes_empty_part() const { return true; }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, pass, number = int64_t{0}, input = Stream()]() mutable -> Job {
      for (; number < parts(); ++number, input = nullptr) {
        const bool is_new = !input;
        if (is_new) input = part(number).open(pass_for(number, pass));
        if (Job job = input()) return [this, number, job = std::move(job)] { return adopt(number, job()); };
        if (is_new && !passes_empty_part()) break;
      }
      return {};
    };
  }
};

class ChainTable : public Table {
 public:
  ChainTable(const Chain& chain, Pass pass) : chain_(chain), pass_(std::move(pass)) {}

  Item get(int64_t index) const override {
    const Chain::Place place = chain_.locate(index);
    return chain_.adopt(place.part, table(place.part)->get(place.index));
  }

  Item gather(Indices indices) const override {
    struct Share {
      std::vector<int64_t> places;
      std::vector<int64_t> indices;
    };
    std::map<int64_t, Share> shares;
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      const Chain::Place place = chain_.locate(indices[i]);
      Share& share = shares[place.part];
      share.places.push_back(i);
      share.indices.push_back(place.index);
    }
    Stacker stacker(std::ssize(indices));
    for (const auto& [part, share] : shares) {
      Item rows = chain_.adopt(part, table(part)->gather(share.indices));
      if (shares.size() == 1) return rows;
      stacker.put_rows(share.places, rows);
    }
    return stacker.finish();
  }

 private:
  TablePointer table(int64_t part) const {
    const std::lock_guard lock(mutex_);
    if (const auto found = tables_.find(part); found != tables_.end()) return found->second;
    // A part that is read in order may hold a shuffle's buffer, and is not needed again.
    if (chain_.traits().access == Access::InOrder)
      std::erase_if(tables_, [&](const auto& open) { return std::abs(open.first - part) > 1; });
    TablePointer opened = chain_.part(part).open_table(chain_.pass_for(part, pass_));
    return tables_[part] = std::move(opened);
  }

  const Chain& chain_;
  Pass pass_;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, TablePointer> tables_;
};

TablePointer Chain::open_table(const Pass& pass) const { return std::make_shared<ChainTable>(*this, pass); }

class Concatenation : public Chain {
 public:
  Concatenation(const StagePointer& first, const StagePointer& second)
      : Chain(merged(first->traits(), second->traits())) {
    traits_.size = 0;
    traits_.source_size = 0;
    traits_.is_shuffled = false;
    // A long chain of calls makes one flat list.
    if (const auto* earlier = dynamic_cast<const Concatenation*>(first.get())) {
      for (const StagePointer& stage : earlier->parts_) add(stage);
    } else {
      add(first);
    }
    add(second);
  }

  int64_t parts() const override { return std::ssize(parts_); }
  const DatasetStage& part(int64_t number) const override { return *parts_[number]; }
  Pass pass_for(int64_t number, const Pass& pass) const override {
    Pass inner = pass;
    if (number > 0) inner.branch = mix(pass.branch, number);
    return inner;
  }
  Place locate(int64_t index) const override {
    const int64_t number = run_of(starts_, index);
    return {number, index - starts_[number]};
  }
  Item adopt(int64_t number, Item item) const override {
    const std::optional<int64_t> first = source_starts_[number];
    if (!first) item.rows.clear();
    for (int64_t& row : item.rows) row += first.value_or(0);
    return item;
  }

  Blocks blocks() const override {
    Blocks all;
    for (int64_t number = 0; number < parts(); ++number) {
      const Blocks blocks = parts_[number]->blocks();
      for (const int64_t index : blocks.starts) all.starts.push_back(starts_[number] + index);
      for (const int64_t index : blocks.groups) all.groups.push_back(starts_[number] + index);
      all.largest_bytes = std::max(all.largest_bytes, blocks.largest_bytes);
      all.total_bytes += blocks.total_bytes;
    }
    all.renumber([](int64_t index) { return index; });
    return all;
  }

 private:
  static std::optional<int64_t> sum(std::optional<int64_t> a, std::optional<int64_t> b) {
    if (b == kEndless) return b;
    if (!a || !b) return {};
    if (*b >= kEndless - *a) fail<UsageError>("concatenate: the data set would have 2^62 elements or more");
    return *a + *b;
  }

  void add(const StagePointer& stage) {
    parts_.push_back(stage);
    starts_.push_back(traits_.size.value_or(0));
    source_starts_.push_back(traits_.source_size);
    traits_.size = sum(traits_.size, stage->traits().size);
    traits_.source_size = sum(traits_.source_size, stage->traits().source_size);
  }

  std::vector<StagePointer> parts_;
  std::vector<int64_t> starts_;
  std::vector<std::optional<int64_t>> source_starts_;
};

class Repeat : public Chain {
 public:
  Repeat(StagePointer input, std::optional<int64_t> count)
      : Chain(input->traits()), input_(std::move(input)), count_(count) {
    traits_.access = std::max(traits_.access, Access::InOrder);
    traits_.is_repeated = true;
    if (!count) {
      if (traits_.size == 0) refuse_empty();
      traits_.size = kEndless;
    } else if (traits_.size) {
      if (*traits_.size > (kEndless - 1) / *count)
        fail<UsageError>("repeat: {} passes are 2^62 elements or more. With no count it is endless.", *count);
      traits_.size = *traits_.size * *count;
    }
  }

  int64_t parts() const override { return count_.value_or(kEndless); }
  const DatasetStage& part(int64_t /*number*/) const override { return *input_; }
  Pass pass_for(int64_t number, const Pass& pass) const override {
    constexpr uint64_t kPassesPerEndlessEpoch = 1'000'000'000;
    Pass inner = pass;
    for (int64_t* epoch : {&inner.epoch, &inner.order_epoch})
      *epoch = static_cast<int64_t>((static_cast<uint64_t>(*epoch) * count_.value_or(kPassesPerEndlessEpoch) + number) %
                                    kEndless);
    return inner;
  }
  Place locate(int64_t index) const override {
    const int64_t size = input_->traits().size.value_or(1);
    return {index / size, index % size};
  }
  bool passes_empty_part() const override {
    if (!count_) refuse_empty();
    return false;
  }
  StagePointer shuffle_input(const ShuffleOptions& options) const override {
    return Dataset(input_).shuffle(options).repeat(count_).stage();
  }

 private:
  [[noreturn]] static void refuse_empty() {
    fail<UsageError>("repeat: the data set is empty, so it cannot go on for ever");
  }

  StagePointer input_;
  std::optional<int64_t> count_;
};

}  // namespace

Dataset Dataset::zip(const Dataset& other) const {
  return Dataset(std::make_shared<Zip>(input_for("zip", *this), input_for("zip", other)));
}

Dataset Dataset::concatenate(const Dataset& other) const {
  if (is_endless())
    fail<UsageError>("concatenate: the first data set is endless, so the second would never be reached");
  if (stage_->traits().is_batched != other.stage_->traits().is_batched)
    fail<UsageError>("concatenate: one data set is batched and the other is not. Batch both, or the result.");
  return Dataset(std::make_shared<Concatenation>(input_for("concatenate", *this), input_for("concatenate", other)));
}

Dataset Dataset::repeat(std::optional<int64_t> count) const {
  const StagePointer& input = input_for("repeat", *this);
  if (count && *count < 0) fail<UsageError>("repeat: the count is 0 or more, not {}. With none it is endless.", *count);
  if (count == 0) return take(0);
  return count == 1 || is_endless() ? *this : Dataset(std::make_shared<Repeat>(input, count));
}

}  // namespace trainer
