#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "trainer/tensor.h"

namespace trainer {

class DatasetStage;

/// A place in a data set. It is all that must be saved in order to go on from there.
struct DatasetPosition {
  /// Keys every shuffle that has no seed of its own. By default it is that of `set_seed`.
  std::optional<uint64_t> seed = {};
  int64_t epoch = 0;
  /// The elements of this epoch that have been handed out.
  int64_t index = 0;
};

/// Gives an epoch's next element, or nothing at its end.
using Generator = std::function<std::optional<Tensors>()>;
using ElementFunction = std::function<Tensors(TensorList element)>;

struct ShuffleOptions {
  std::optional<uint64_t> seed = {};
  /// The most that it holds, where elements cannot be read in any order.
  int64_t buffer_bytes = int64_t{128} << 20;
};

struct BatchOptions {
  /// Leaves out a short last batch.
  bool drop_remainder = false;
};

struct PaddedBatchOptions {
  double value = 0;
  /// Puts the padding before the values.
  bool pad_front = false;
  bool drop_remainder = false;
};

struct WindowOptions {
  /// From the start of one window to that of the next.
  int64_t shift = 1;
};

struct SplitOptions {
  /// Draws the second part from all over the data, the same in every epoch. Otherwise it is the end.
  bool shuffle = true;
  uint64_t seed = 0;
  /// Files that hold more than this are split in runs of whole chunks, so that neither part must read them all.
  int64_t by_element_bytes = int64_t{128} << 20;
};

struct PrefetchOptions {
  /// Threads that read and map ahead. With 0 the caller does all the work. The order never depends on it.
  std::optional<int> workers = {};
  /// How many finished elements may wait. By default, as many as fit in 4 MiB, from 2 to 64.
  std::optional<int64_t> ahead = {};
  /// Workers that get nowhere for this long are reported by a StallError, and left behind. By default,
  /// `default_time_limit()`.
  std::optional<double> stall_seconds = {};
};

struct DeviceMapOptions {
  /// As `LayerDefinition::replayable`: it does nothing but tensor operations, the same ones for the same shapes.
  bool replayable = false;
};

/// One pass over a data set. Its threads end with it.
class DatasetReader {
 public:
  ~DatasetReader();
  DatasetReader(DatasetReader&&) noexcept;
  DatasetReader& operator=(DatasetReader&&) noexcept;

  /// Nothing at the end of the epoch. An error in a worker is thrown here, in its element's turn.
  std::optional<Tensors> next();
  DatasetPosition position() const;
  /// Where each row of the last element lay in the source, counted from 0. Empty if that is not known.
  std::span<const int64_t> source_rows() const;

 private:
  friend class Dataset;
  struct State;
  explicit DatasetReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A recipe for a sequence of elements, each a list of tensors. For a model that is its inputs, then its labels, and
/// then any sample weights. Every method leaves this data set as it is and returns another. The order follows from the
/// seed and the epoch alone.
class Dataset {
 public:
  class Iterator;

  /// An element for each row of the first axis.
  static Dataset from_tensors(TensorList tensors);
  /// `get` may be called for any index below `size`, by several threads at once.
  static Dataset from_index(int64_t size, std::function<Tensors(int64_t index)> get);
  /// `start` is called for each pass. One thread at a time calls what it returns.
  static Dataset from_generator(std::function<Generator(int64_t epoch)> start);

  /// `function` runs on the CPU, in several threads at once.
  Dataset map(ElementFunction function) const;
  /// `function` gets whole batches on the training device, inside the step. Only `prefetch` may follow.
  Dataset map_on_device(ElementFunction function, const DeviceMapOptions& options = {}) const;
  Dataset filter(std::function<bool(TensorList element)> keep) const;
  /// A new order for each epoch.
  Dataset shuffle(const ShuffleOptions& options = {}) const;
  /// Stacks elements along a new first axis.
  Dataset batch(int64_t size, const BatchOptions& options = {}) const;
  /// The same, with each axis padded to its longest in the batch.
  Dataset padded_batch(int64_t size, const PaddedBatchOptions& options = {}) const;
  /// Says that the elements are batches already, as those of a generator may be.
  Dataset as_batches() const;
  /// Stacks each run of `size` neighbours into one element, [size, ...].
  Dataset window(int64_t size, const WindowOptions& options = {}) const;
  /// Each element's tensors followed by those of its partner in `other`, which must be as long, or endless.
  Dataset zip(const Dataset& other) const;
  Dataset concatenate(const Dataset& other) const;
  /// After `shuffle` these two keep the same elements in every epoch, in a new order, so they never share any.
  Dataset take(int64_t count) const;
  Dataset skip(int64_t count) const;
  /// Two parts with no element in common. The second has the share `fraction`.
  std::pair<Dataset, Dataset> split(double fraction, const SplitOptions& options = {}) const;
  /// That many passes as one epoch, or with no count an endless one.
  Dataset repeat(std::optional<int64_t> count = {}) const;
  /// Keeps the first epoch's elements in memory. If they were shuffled, they still come in a new order each time.
  Dataset cache() const;
  /// Every `count`-th element, from `index` on.
  Dataset shard(int64_t count, int64_t index) const;
  /// Gives the whole data set its workers, wherever in the chain it stands.
  Dataset prefetch(const PrefetchOptions& options = {}) const;

  /// The elements of an epoch, if that is known without reading them.
  std::optional<int64_t> size() const;

  DatasetReader read(const DatasetPosition& from = {}) const;
  /// For a range-for loop. Each call starts the next epoch.
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

  // For the library's own use.

  struct DeviceMap {
    ElementFunction function;  ///< Empty if there is none.
    bool replayable = true;
  };
  explicit Dataset(std::shared_ptr<const DatasetStage> stage);
  const std::shared_ptr<const DatasetStage>& stage() const { return stage_; }
  /// As `fit` and its like read it. Single rows are shuffled, if that is asked for and was not done, and then batched.
  /// Workers are added unless the user chose them. What `map_on_device` asked for is left to the caller.
  std::pair<Dataset, DeviceMap> for_model(int64_t batch_size, bool shuffle) const;
  bool is_endless() const;

 private:
  std::shared_ptr<const DatasetStage> stage_;
};

class Dataset::Iterator {
 public:
  using value_type = Tensors;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(DatasetReader reader) : reader_(std::move(reader)), element_(reader_.next()) {}

  const Tensors& operator*() const { return *element_; }
  Iterator& operator++() {
    element_ = reader_.next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !element_; }

 private:
  DatasetReader reader_;
  std::optional<Tensors> element_;
};

}  // namespace trainer
