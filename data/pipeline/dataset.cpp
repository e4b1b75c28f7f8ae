#include "trainer/dataset.h"

#include <algorithm>

#include "core/activity.h"
#include "core/fail.h"
#include "core/keyed_draws.h"
#include "core/recorder.h"
#include "data/pipeline/stage.h"
#include "data/pipeline/workers.h"

namespace trainer {
namespace {

using namespace pipeline;

constexpr int kMostWorkers = 256;

/// The same elements with other traits.
class Marked : public UnaryStage {
 public:
  using Change = std::function<void(Traits&)>;
  Marked(StagePointer input, Change change) : UnaryStage(std::move(input)), change_(std::move(change)) {
    change_(traits_);
  }

  StagePointer shuffle_input(const ShuffleOptions& options) const override {
    const bool is_closed = input_->traits().device_map.function != nullptr;  // Then it is one of these too.
    return std::make_shared<Marked>(
        is_closed ? input_->shuffle_input(options) : Dataset(input_).shuffle(options).stage(), change_);
  }
  Recipe recipe() const override {
    return [change = change_](const Dataset& part) { return Dataset(std::make_shared<Marked>(part.stage(), change)); };
  }

 private:
  Change change_;
};

Dataset marked(const StagePointer& stage, Marked::Change change) {
  return Dataset(std::make_shared<Marked>(stage, std::move(change)));
}

}  // namespace

struct DatasetReader::State {
  StagePointer stage;
  DatasetPosition position;
  std::unique_ptr<Workers> workers;  // Null after the end or an error.
  std::exception_ptr error;
  std::vector<int64_t> rows;

  std::optional<Tensors> advance() {
    std::optional<Item> item = workers->next();
    if (!item) {
      workers = nullptr;
      return {};
    }
    const Traits& traits = stage->traits();
    const Tensor& first = item->tensors[0];
    const int64_t count = traits.is_batched && first.rank() > 0 ? first.dim(0) : 1;
    if (std::ssize(item->rows) == count) rows = std::move(item->rows);
    if (traits.device_map.function) {
      for (Tensor& tensor : item->tensors) tensor = tensor.to(current_device());
      item->tensors = traits.device_map.function(item->tensors);
    }
    ++position.index;
    return std::move(item->tensors);
  }
};

DatasetReader::DatasetReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
DatasetReader::~DatasetReader() = default;
DatasetReader::DatasetReader(DatasetReader&&) noexcept = default;
DatasetReader& DatasetReader::operator=(DatasetReader&&) noexcept = default;

std::optional<Tensors> DatasetReader::next() {
  if (state_ == nullptr) fail<UsageError>("next: the reader has been moved from");
  Recorder::interrupt();
  state_->rows.clear();
  if (state_->error) std::rethrow_exception(state_->error);
  if (state_->workers == nullptr) return {};
  try {
    const Wait wait("waiting for data");
    return state_->advance();
  } catch (...) {
    state_->error = std::current_exception();
    state_->workers = nullptr;
    throw;
  }
}

DatasetPosition DatasetReader::position() const { return state_ != nullptr ? state_->position : DatasetPosition{}; }

std::span<const int64_t> DatasetReader::source_rows() const { return state_ != nullptr ? state_->rows : Indices{}; }

Dataset::Dataset(std::shared_ptr<const DatasetStage> stage) : stage_(std::move(stage)) {}

Dataset Dataset::map_on_device(ElementFunction function, const DeviceMapOptions& options) const {
  if (!function) fail<UsageError>("map_on_device: its function is empty");
  DeviceMap map = stage_->traits().device_map;
  map.replayable &= options.replayable;
  if (map.function) {
    map.function = [first = map.function, second = std::move(function)](TensorList batch) {
      return second(first(batch));
    };
  } else {
    map.function = std::move(function);
  }
  return marked(stage_, [map](Traits& traits) { traits.device_map = map; });
}

Dataset Dataset::as_batches() const {
  return marked(input_for("as_batches", *this), [](Traits& traits) { traits.is_batched = true; });
}

Dataset Dataset::prefetch(const PrefetchOptions& options) const {
  if (const int workers = options.workers.value_or(0); workers < 0 || workers > kMostWorkers)
    fail<UsageError>("prefetch: it takes 0 to {} workers, not {}", kMostWorkers, workers);
  if (const int64_t ahead = options.ahead.value_or(0); ahead < 0 || ahead >= kEndless)
    fail<UsageError>("prefetch: ahead is from 0 to below 2^62, not {}", ahead);
  if (!(options.stall_seconds.value_or(1) > 0))
    fail<UsageError>("prefetch: stall_seconds is above 0, not {}", *options.stall_seconds);
  return marked(stage_, [options](Traits& traits) { traits.prefetch = options; });
}

std::optional<int64_t> Dataset::size() const { return is_endless() ? std::nullopt : stage_->traits().size; }

bool Dataset::is_endless() const { return stage_->traits().size == kEndless; }

DatasetReader Dataset::read(const DatasetPosition& from) const {
  if (from.epoch < 0 || from.index < 0)
    fail<UsageError>("read: a position is not negative, but it has the epoch {} and the index {}", from.epoch,
                     from.index);
  const uint64_t seed = from.seed.value_or(global_seed());
  Pass pass(stage_, seed, from.epoch);
  if (const Traits& traits = stage_->traits(); traits.prefetch) {
    pass.prefetch = *traits.prefetch;
    pass.prefetch.workers = worker_count(traits);
  }
  auto state = std::make_unique<DatasetReader::State>();
  state->stage = stage_;
  state->position = {seed, from.epoch, from.index};
  state->workers = std::make_unique<Workers>(pass, [&](const Pass& own) { return stage_->open(own, from.index); });
  return DatasetReader(std::move(state));
}

Dataset::Iterator Dataset::begin() const { return Iterator(read({.epoch = stage_->next_epoch()})); }

std::pair<Dataset, Dataset::DeviceMap> Dataset::for_model(int64_t batch_size, bool shuffle) const {
  const Traits& traits = stage_->traits();
  Dataset batches = marked(stage_, [](Traits& own) { own.device_map = {}; });
  if (!traits.is_batched) {
    if (shuffle && !traits.is_shuffled) batches = batches.shuffle();
    batches = batches.batch(batch_size);
  }
  return {traits.prefetch ? batches : batches.prefetch(), traits.device_map};
}

}  // namespace trainer
