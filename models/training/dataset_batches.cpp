#include "models/training/dataset_batches.h"

#include <chrono>

#include "core/fail.h"
#include "core/warning.h"
#include "dist/agreement.h"
#include "trainer/autograd.h"

namespace trainer {
namespace {

// More than the steps that the host runs ahead of a GPU, which may report a bad row in any of them.
constexpr size_t kBatchesRemembered = 128;

std::string summary_of(TensorList batch) {
  std::string text;
  for (const Tensor& tensor : batch) {
    text += fmt::format("{}{} with the checksum {:016x}", text.empty() ? "" : " and ", to_string(tensor.shape()),
                        checksum(HostCopy(tensor).bytes));
  }
  return text;
}

}  // namespace

DatasetBatches::DatasetBatches(const Dataset& data, int64_t batch_size, bool shuffle, std::optional<uint64_t> seed,
                               ElementFunction arrange)
    : source_(data.for_model(batch_size, shuffle)),
      elements_(data.size()),
      batch_size_(batch_size),
      seed_(seed),
      arrange_(std::move(arrange)) {}

StepFunction DatasetBatches::around(StepFunction step, bool eagerly) const {
  const Dataset::DeviceMap& map = source_.second;
  if (!map.function) return step;
  const auto mapped = [&map](TensorList raw) {
    const NoGrad no_grad;
    Tensors on_device;
    for (const Tensor& tensor : raw) on_device.push_back(tensor.to(current_device()));
    try {
      return map.function(on_device);
    } catch (Error& error) {
      error.add_context("map_on_device");
      throw;
    }
  };
  return model_step([this, mapped, step = std::move(step)](TensorList raw) { return step(arrange_(mapped(raw))); },
                    eagerly || !map.replayable);
}

void DatasetBatches::start(Position position) {
  reader_.reset();
  reader_ = source_.first.read({.seed = seed_, .epoch = position.pass, .index = position.step});
}

TensorList DatasetBatches::fetch() {
  const auto asked = std::chrono::steady_clock::now();
  std::optional<Tensors> element = reader_->next();
  seconds_waited_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - asked).count();
  if (!element) {
    const DatasetPosition end = reader_->position();
    reader_.reset();
    if (end.index > 0) return {};
    fail<ShapeError>("the data set is empty{}", end.epoch > 0 ? ". A generator must start afresh for each epoch." : "");
  }
  if (element->empty()) fail<UsageError>("an element of the data set has no tensor");
  arguments_at_ = *position();
  if (source_rows_.size() == kBatchesRemembered) source_rows_.pop_back();
  source_rows_.emplace_front(reader_->source_rows().begin(), reader_->source_rows().end());
  for (Tensor& tensor : *element) tensor = tensor.requires_grad() ? tensor.detach() : tensor;
  return arguments_ = source_.second.function ? std::move(*element) : arrange_(*element);
}

std::string DatasetBatches::describe(std::string_view role) const {
  return fmt::format("a data set of {} elements as {}\nthe batch size {}\n",
                     elements_ ? std::to_string(*elements_) : "uncounted", role, batch_size_);
}

void DatasetBatches::keep_state(KeptState state) {
  auto seed = static_cast<int64_t>(seed_.value_or(0));
  std::string batch = summary_of(arguments_);
  state("seed", seed);
  state("last/batch", batch);
  state("last/pass", arguments_at_.pass);
  state("last/step", arguments_at_.step);
  if (seed_) seed_ = static_cast<uint64_t>(seed);
  if (state.reading() && !batch.empty()) check_again(batch);
  Batches::keep_state(state);
}

void DatasetBatches::check_again(const std::string& batch) {
  const auto read = [&, place = arguments_at_] {
    seek(place);
    return summary_of(next());
  };
  const std::string found = read();
  if (found == batch) return;
  if (read() == found) {
    fail<FileError>(
        "it is of other training data: its last batch was {}, where this data set gives {}. Change that back, or start "
        "afresh with an empty checkpoint folder.",
        batch, found.empty() ? "nothing" : found);
  }
  warn("the data set gives other values each time that it is read, so the run will not resume with the same bits.");
}

std::optional<int64_t> DatasetBatches::source_row(int64_t back, int64_t row) const {
  if (back >= std::ssize(source_rows_) || row >= std::ssize(source_rows_[back])) return std::nullopt;
  return source_rows_[back][row];
}

}  // namespace trainer
