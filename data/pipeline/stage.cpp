#include "data/pipeline/stage.h"

#include <algorithm>
#include <exception>

#include "core/activity.h"
#include "core/fail.h"
#include "core/keyed_draws.h"
#include "data/pipeline/block_cache.h"
#include "data/pipeline/permutation.h"
#include "trainer/autograd.h"

namespace trainer {

using namespace pipeline;

DatasetStage::DatasetStage(Traits traits) : traits_(std::move(traits)) {}

TablePointer DatasetStage::open_table(const Pass& /*pass*/) const {
  fail<UsageError>("this data set cannot be read by index");
}

Stream DatasetStage::open_stream(const Pass& /*pass*/) const { fail<UsageError>("this data set is read by index"); }

Stream DatasetStage::open(const Pass& pass, int64_t first) const {
  const auto too_far = [first](int64_t size) {
    fail<UsageError>("read: the position is after element {}, but the epoch has only {}. Has the data changed?", first,
                     size);
  };
  if (traits_.size && first > *traits_.size) too_far(*traits_.size);
  if (is_table()) {
    return [table = open_table(pass), next = first, size = traits_.size]() mutable -> Job {
      if (next == size) return {};
      return [table, index = next++] { return table->get(index); };
    };
  }
  if (first == 0) return open_stream(pass);
  return [stream = open_stream(pass), skipped = int64_t{0}, first, too_far, progress = pass.progress]() mutable {
    for (; skipped < first; ++skipped) {
      if (!stream()) too_far(skipped);
      progress->step();
    }
    return stream();
  };
}

Blocks DatasetStage::blocks() const {
  const std::vector<int64_t> whole{0, traits_.size.value_or(0)};
  return {whole, whole};
}

StagePointer DatasetStage::shuffle_input(const ShuffleOptions& /*options*/) const { return nullptr; }

namespace pipeline {
namespace {

class FunctionTable : public Table {
 public:
  explicit FunctionTable(std::function<Item(int64_t)> get) : get_(std::move(get)) {}
  Item get(int64_t index) const override { return get_(index); }

 private:
  std::function<Item(int64_t)> get_;
};

class RenumberedTable : public Table {
 public:
  RenumberedTable(TablePointer table, std::function<int64_t(int64_t)> source_of)
      : table_(std::move(table)), source_of_(std::move(source_of)) {}

  Item get(int64_t index) const override { return table_->get(source_of_(index)); }
  Item gather(Indices indices) const override {
    std::vector<int64_t> sources(indices.size());
    for (size_t i = 0; i < indices.size(); ++i) sources[i] = source_of_(indices[i]);
    return table_->gather(sources);
  }

 private:
  TablePointer table_;
  std::function<int64_t(int64_t)> source_of_;
};

uint64_t key_of(const DatasetStage* stage, const DatasetStage& root, uint64_t seed, int64_t epoch, uint64_t branch) {
  const auto& drawers = root.traits().drawers;
  return mix(mix(mix(mix(0, seed), epoch), branch), std::ranges::find(drawers, stage) - drawers.begin());
}

}  // namespace

Item Table::gather(Indices indices) const {
  Stacker stacker(std::ssize(indices));
  for (int64_t place = 0; place < std::ssize(indices); ++place) stacker.put(place, get(indices[place]));
  return stacker.finish();
}

Traits merged(Traits traits, const Traits& other) {
  traits.access = std::max(traits.access, other.access);
  traits.is_costly |= other.is_costly;
  traits.is_batched |= other.is_batched;
  traits.is_shuffled |= other.is_shuffled;
  traits.is_repeated |= other.is_repeated;
  traits.has_gaps |= other.has_gaps;
  traits.overlap = std::max(traits.overlap, other.overlap);
  traits.has_shifting_places |= other.has_shifting_places;
  if (!traits.last_shuffle) traits.last_shuffle = other.last_shuffle;
  if (!traits.prefetch) traits.prefetch = other.prefetch;
  for (const DatasetStage* stage : other.drawers) {
    if (std::ranges::find(traits.drawers, stage) == traits.drawers.end()) traits.drawers.push_back(stage);
  }
  return traits;
}

void Blocks::renumber(FunctionRef<int64_t(int64_t)> new_index) {
  for (std::vector<int64_t>* list : {&starts, &groups}) {
    for (int64_t& index : *list) index = new_index(index);
    list->erase(std::unique(list->begin(), list->end()), list->end());
  }
}

void Progress::step() {
  for (Progress* level = this; level != nullptr; level = level->outer.get()) {
    if (level->is_dropped.load(std::memory_order_relaxed)) fail<UsageError>("the data set's reader was dropped");
  }
  note_progress();
}

Pass::Pass(StagePointer stage, uint64_t pass_seed, int64_t pass_epoch)
    : root(std::move(stage)),
      seed(pass_seed),
      epoch(pass_epoch),
      order_epoch(pass_epoch),
      progress(std::make_shared<Progress>()),
      blocks(std::make_shared<BlockCache>(kInOrderCacheBytes)) {}

uint64_t Pass::key(const DatasetStage* stage) const { return key_of(stage, *root, seed, epoch, branch); }

uint64_t Pass::order_key(const DatasetStage* stage) const {
  if (has_fixed_order) return key_of(stage, *stage, 0, order_epoch, branch);
  return key_of(stage, *root, seed, order_epoch, branch);
}

Pass Pass::with_fixed_order() const {
  Pass fixed = *this;
  fixed.has_fixed_order = true;
  fixed.order_epoch = 0;
  fixed.branch = 0;
  return fixed;
}

const StagePointer& input_for(const char* operation, const Dataset& dataset) {
  if (dataset.stage()->traits().device_map.function)
    fail<UsageError>("{}: only prefetch may follow map_on_device. Call map_on_device last.", operation);
  return dataset.stage();
}

void call_user(const char* operation, const Pass& pass, uint64_t key, int64_t index, Indices rows,
               FunctionRef<void()> function) {
  const auto place = [&] {
    const std::string element = fmt::format("{}, element {}", operation, index);
    return rows.size() != 1 || rows[0] == index ? element : fmt::format("{} (row {} of the source)", element, rows[0]);
  };
  pass.progress->step();
  const Activity activity("in {0}, element {1}", operation, index);
  const DeviceScope on_host(Device::cpu());
  const NoGrad no_tape;
  KeyedDraws draws(mix(key, index));
  try {
    function();
    if (pass.forbids_draws && draws.next_draw() > 0) {
      fail<UsageError>(
          "it draws random numbers before a filter, so the split or skip after that could give other elements in each "
          "epoch, and mix training and validation data. Split before the filter, or cache after it.");
    }
  } catch (Error& error) {
    error.add_context(place());
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(Error(fmt::format("{}: {}", place(), error.what())));
  }
}

TablePointer table_of(std::function<Item(int64_t index)> get) {
  return std::make_shared<FunctionTable>(std::move(get));
}

TablePointer renumbered(TablePointer table, std::function<int64_t(int64_t index)> source_of) {
  return std::make_shared<RenumberedTable>(std::move(table), std::move(source_of));
}

Job finished(Item item) {
  return [item = std::move(item)]() mutable { return std::move(item); };
}

int64_t run_of(Indices starts, int64_t index) { return std::ranges::upper_bound(starts, index) - starts.begin() - 1; }

}  // namespace pipeline
}  // namespace trainer
