#include <algorithm>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "data/pipeline/permutation.h"
#include "data/pipeline/shuffle.h"

namespace trainer {
namespace {

using namespace pipeline;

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
  explicit Concatenation(const std::vector<StagePointer>& stages) : Chain(stages[0]->traits()) {
    for (size_t i = 1; i < stages.size(); ++i) traits_ = merged(std::move(traits_), stages[i]->traits());
    traits_.size = 0;
    traits_.source_size = 0;
    traits_.unfiltered_size.reset();
    traits_.is_shuffled = false;
    // A long chain of calls makes one flat list.
    for (const StagePointer& stage : stages) {
      const auto* inner = dynamic_cast<const Concatenation*>(stage.get());
      if (inner == nullptr || inner->traits().is_shuffled) {
        add(stage);
        continue;
      }
      for (const StagePointer& own : inner->parts_) add(own);
    }
  }

  StagePointer shuffle_input(const ShuffleOptions& options) const override;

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

/// Takes from all parts at once, from each in proportion to its size.
class Mixture : public Concatenation {
 public:
  Mixture(const std::vector<StagePointer>& stages, const ShuffleOptions& options) : Concatenation(stages) {
    traits_.access = Access::StreamOnly;
    traits_.is_shuffled = true;
    traits_.last_shuffle = options;
    traits_.drawers.push_back(this);
    for (int64_t number = 0; number < parts(); ++number) {
      const Traits& own = part(number).traits();
      weights_.push_back(static_cast<double>(own.size.value_or(own.unfiltered_size.value_or(-1))));
    }
    if (std::ranges::count(weights_, -1) > 0) std::ranges::fill(weights_, 1);
  }

  StagePointer shuffle_input(const ShuffleOptions& /*options*/) const override { return nullptr; }

 private:
  /// A part's element n is due at a random time from n to n + 1, divided by its weight.
  Stream open_stream(const Pass& pass) const override {
    struct Turn {
      int64_t number;
      int64_t count;
      Stream input;
    };
    const uint64_t key = shuffle_key(*this, traits_.last_shuffle.value_or(ShuffleOptions()), pass);
    const auto time_of = [this, key](const Turn& turn) {
      const double within = static_cast<double>(mix(mix(key, turn.number), turn.count)) * 0x1p-64;
      return (static_cast<double>(turn.count) + within) / std::max(weights_[turn.number], 1.0);
    };
    std::multimap<double, Turn> turns;
    for (int64_t number = 0; number < parts(); ++number) {
      Pass inner = pass_for(number, pass);
      inner.prefetch.workers = divide_up(pass.prefetch.workers.value_or(0), parts());
      Turn turn{number, 0, part(number).open(inner)};
      const double time = time_of(turn);
      turns.emplace(time, std::move(turn));
    }
    return [this, time_of, turns = std::move(turns)]() mutable -> Job {
      while (!turns.empty()) {
        auto next = turns.extract(turns.begin());
        Turn& turn = next.mapped();
        Job job = turn.input();
        if (!job) continue;
        const int64_t number = turn.number;
        ++turn.count;
        next.key() = time_of(turn);
        turns.insert(std::move(next));
        return [this, number, job = std::move(job)] { return adopt(number, job()); };
      }
      return {};
    };
  }

  std::vector<double> weights_;
};

StagePointer Concatenation::shuffle_input(const ShuffleOptions& options) const {
  constexpr int64_t kMostMixed = 64;  // Each may have a buffer and a thread.
  std::vector<StagePointer> stages = parts_;
  for (StagePointer& stage : stages) {
    if (StagePointer unshuffled = input_of_shuffle(*stage)) stage = std::move(unshuffled);
  }
  if (const auto plain = std::make_shared<Concatenation>(stages); plain->traits().access < Access::InOrder)
    return Dataset(plain).shuffle(options).stage();
  if (traits_.size == kEndless || parts() > kMostMixed) return nullptr;
  ShuffleOptions share = options;
  share.buffer_bytes = divide_up(std::min(options.buffer_bytes, kEndless), parts());
  for (StagePointer& stage : stages) {
    if (!stage->traits().is_shuffled) stage = Dataset(stage).shuffle(share).stage();
  }
  return std::make_shared<Mixture>(stages, options);
}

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

Dataset Dataset::concatenate(const Dataset& other) const {
  if (is_endless())
    fail<UsageError>("concatenate: the first data set is endless, so the second would never be reached");
  if (stage_->traits().is_batched != other.stage_->traits().is_batched)
    fail<UsageError>("concatenate: one data set is batched and the other is not. Batch both, or the result.");
  return Dataset(
      std::make_shared<Concatenation>(std::vector{input_for("concatenate", *this), input_for("concatenate", other)}));
}

Dataset Dataset::repeat(std::optional<int64_t> count) const {
  const StagePointer& input = input_for("repeat", *this);
  if (count && *count < 0) fail<UsageError>("repeat: the count is 0 or more, not {}. With none it is endless.", *count);
  if (count == 0) return take(0);
  return count == 1 || is_endless() ? *this : Dataset(std::make_shared<Repeat>(input, count));
}

}  // namespace trainer
