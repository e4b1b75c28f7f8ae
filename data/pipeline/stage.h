#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/function_ref.h"
#include "data/pipeline/item.h"
#include "trainer/dataset.h"

// A data set is a tree of stages, which never change. For each pass a stage opens as a Table if its elements can be
// read by index, and otherwise as a Stream. A stream only decides what comes next, in one thread at a time. The work of
// making the element is left in a Job, which any thread may run.

namespace trainer::pipeline {

using StagePointer = std::shared_ptr<const DatasetStage>;
using Recipe = std::function<Dataset(const Dataset& input)>;
using Job = std::function<Item()>;
/// Gives an empty job at the end, and is not called after that.
using Stream = std::function<Job()>;

class BlockCache;

/// The size of a data set that has no end.
inline constexpr int64_t kEndless = int64_t{1} << 62;

/// Several threads may read it at once.
class Table {
 public:
  virtual ~Table() = default;
  virtual Item get(int64_t index) const = 0;
  /// One element or more, stacked.
  virtual Item gather(Indices indices) const;
};
using TablePointer = std::shared_ptr<const Table>;

/// Which orders of reading are cheap. Each allows less than the one before.
enum class Access : uint8_t { Random, ByBlock, InOrder, StreamOnly };

/// The runs of elements that are read from a file together.
struct Blocks {
  /// Each block's first element, and then the size.
  std::vector<int64_t> starts;
  /// The same for the files or classes, of which each deserves its share of a split.
  std::vector<int64_t> groups;
  /// The most memory that reading within one block takes, and what all of them take.
  int64_t largest_bytes = 0;
  int64_t total_bytes = 0;

  /// Follows a stage that renumbers the elements and keeps their order.
  void renumber(FunctionRef<int64_t(int64_t)> new_index);
};

/// What is known of a stage without reading it. A stage starts from those of its input.
struct Traits {
  /// Always known for a table.
  std::optional<int64_t> size = {};
  /// The size before a filter made it unknown.
  std::optional<int64_t> unfiltered_size = {};
  /// The rows of its sources together.
  std::optional<int64_t> source_size = {};
  Access access = Access::Random;
  /// It runs users' code or reads files, so threads pay.
  bool is_costly = false;
  bool is_batched = false;
  bool is_shuffled = false;
  /// `repeat` has made its elements come more than once.
  bool is_repeated = false;
  /// `split` has drawn elements from between its neighbours.
  bool has_gaps = false;
  /// An element may share source rows with so many of those after it, as windows do. `kEndless` once they are shuffled.
  int64_t overlap = 0;
  /// A filter judges what may be drawn anew in each pass, so an element's place may change too.
  bool has_shifting_places = false;
  /// Present if the order changes from epoch to epoch.
  std::optional<ShuffleOptions> last_shuffle = {};
  std::optional<PrefetchOptions> prefetch = {};
  Dataset::DeviceMap device_map = {};
  /// The stages that draw random numbers. Each one's place here tells its draws from the others'.
  std::vector<const DatasetStage*> drawers = {};
};

/// What holds for any stage that reads both. The sizes are the first's.
Traits merged(Traits traits, const Traits& other);

/// Shared by the threads that work for one reader, or for one stage of it.
struct Progress {
  std::shared_ptr<Progress> outer;
  std::atomic<bool> is_dropped = false;

  /// The outermost, which is the team of all the reader's threads.
  const Progress* root() const { return outer != nullptr ? outer->root() : this; }
  /// Says that the work goes on, and throws if nobody wants it any more.
  void step();
};

/// What a stage needs to know of the pass for which it is opened.
struct Pass {
  /// A pass of its own over `stage`, with no threads.
  Pass(StagePointer stage, uint64_t pass_seed, int64_t pass_epoch);

  /// The key of `stage`'s draws.
  uint64_t key(const DatasetStage* stage) const;
  /// The same for draws that choose the order or the elements.
  uint64_t order_key(const DatasetStage* stage) const;
  /// For a stage that must get the same elements in the same order in every pass.
  Pass with_fixed_order() const;

  StagePointer root;
  uint64_t seed;
  int64_t epoch;
  /// As `epoch`, but counted from the last stage that fixed the order.
  int64_t order_epoch;
  /// Tells apart the parts of a concatenation, which may be one stage.
  uint64_t branch = 0;
  bool has_fixed_order = false;
  bool has_fixed_generators = false;
  /// Two parts are told apart by their places, so a filter must keep the same elements in every pass.
  bool needs_fixed_places = false;
  /// Such a filter judges these elements.
  bool forbids_draws = false;
  /// No shuffle is choosing the indices.
  bool reads_in_order = true;
  PrefetchOptions prefetch = {.workers = 0};
  std::shared_ptr<Progress> progress;
  std::shared_ptr<BlockCache> blocks;
};

}  // namespace trainer::pipeline

namespace trainer {

class DatasetStage {
 public:
  explicit DatasetStage(pipeline::Traits traits);
  virtual ~DatasetStage() = default;
  DatasetStage(const DatasetStage&) = delete;
  DatasetStage& operator=(const DatasetStage&) = delete;

  const pipeline::Traits& traits() const { return traits_; }
  bool is_table() const { return traits_.access != pipeline::Access::StreamOnly; }
  /// Counts the range-for loops.
  int64_t next_epoch() const { return epochs_++; }

  /// Only if `is_table`.
  virtual pipeline::TablePointer open_table(const pipeline::Pass& pass) const;
  /// Any stage, from its element `first` on.
  pipeline::Stream open(const pipeline::Pass& pass, int64_t first = 0) const;
  /// Only for access by block, or at random, which makes one block that costs nothing.
  virtual pipeline::Blocks blocks() const;
  /// The same stage over its shuffled input, if that is as good as shuffling its output. Otherwise null.
  virtual pipeline::StagePointer shuffle_input(const ShuffleOptions& options) const;

 protected:
  /// Only unless `is_table`.
  virtual pipeline::Stream open_stream(const pipeline::Pass& pass) const;

  pipeline::Traits traits_;

 private:
  mutable std::atomic<int64_t> epochs_ = 0;
};

namespace pipeline {

/// A stage with one input, whose elements it passes on unless it says otherwise.
class UnaryStage : public DatasetStage {
 public:
  explicit UnaryStage(StagePointer input) : DatasetStage(input->traits()), input_(std::move(input)) {}

  const StagePointer& input() const { return input_; }
  TablePointer open_table(const Pass& pass) const override { return input_->open_table(pass); }
  Blocks blocks() const override { return input_->blocks(); }
  /// Does to a part of its input what it does to the whole. Empty if that would not give a part of its output.
  virtual Recipe recipe() const { return {}; }

 protected:
  Stream open_stream(const Pass& pass) const override { return input_->open(pass); }

  StagePointer input_;
};

/// The stage of a data set that `operation` goes on from. Throws if nothing may follow it.
const StagePointer& input_for(const char* operation, const Dataset& dataset);

/// Runs a user's function for the element `index`, which came from `rows`, so that no thread or order changes the
/// result.
void call_user(const char* operation, const Pass& pass, uint64_t key, int64_t index, Indices rows,
               FunctionRef<void()> function);

TablePointer table_of(std::function<Item(int64_t index)> get);
/// Its element i is `table`'s element `source_of(i)`.
TablePointer renumbered(TablePointer table, std::function<int64_t(int64_t index)> source_of);
/// A job, to be run once, whose work is done.
Job finished(Item item);

/// The place of the last of the ascending `starts` that is not above `index`.
int64_t run_of(Indices starts, int64_t index);

}  // namespace pipeline
}  // namespace trainer
