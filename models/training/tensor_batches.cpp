#include "models/training/tensor_batches.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_state.h"
#include "dist/agreement.h"
#include "trainer/ops/create.h"
#include "trainer/ops/index.h"
#include "trainer/ops/layout.h"

namespace trainer {
namespace {

// Data up to this size is copied to a GPU once, if it leaves most of the memory free. Larger data crosses batch by
// batch.
constexpr int64_t kMostBytesOnDevice = int64_t{256} << 20;

// Of larger data, rows that are spread evenly stand for all in a checksum.
constexpr int64_t kMostBytesSummed = int64_t{64} << 20;

bool fits_on_device(TensorList tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.device() != current_device()) bytes += tensor.elements() * element_size(tensor.dtype());
  }
  if (current_device() == Device::cpu() || bytes == 0) return true;
  return bytes <= kMostBytesOnDevice && bytes <= available_memory() / 4;
}

}  // namespace

Tensors gather_rows(TensorList tensors, const Tensor& rows) {
  Tensors batch;
  for (const Tensor& tensor : tensors) batch.push_back(gather(tensor, rows));
  return batch;
}

TensorBatches::TensorBatches(TensorList tensors, int64_t batch_size) : batch_size_(batch_size) {
  for (const Tensor& tensor : tensors) tensors_.push_back(tensor.detach());
  batch_size_ = std::min(batch_size, rows());
}

void TensorBatches::pick_rows(std::optional<RandomStream> shuffles, const Spread& spread) {
  shuffles_ = std::move(shuffles);
  on_device_ = !spread.has_replicas() && fits_on_device(tensors_);  // Or each replica would mirror all of it.
  const DeviceScope home(on_device_ ? current_device() : Device::cpu());
  for (Tensor& tensor : tensors_) tensor = contiguous(tensor.to(current_device()));
  order_.resize(rows());
  std::iota(order_.begin(), order_.end(), 0);
  full_rows_ = empty({batch_size_}, DType::Int64, Device::cpu());
  last_rows_ = empty({rows() % batch_size_}, DType::Int64, Device::cpu());
}

std::optional<int64_t> TensorBatches::steps() const { return divide_up(rows(), batch_size_); }

StepFunction TensorBatches::around(StepFunction step, bool eagerly) const {
  if (!on_device_) return step;
  return model_step([this, step = std::move(step)](TensorList rows) { return step(gather_rows(tensors_, rows[0])); },
                    eagerly);
}

std::string TensorBatches::describe(std::string_view role) const {
  std::string lines = fmt::format("{} rows of {}\nthe batch size {}\n", rows(), role, batch_size_);
  for (const Tensor& tensor : tensors_) {
    const int64_t bytes = tensor.elements() * element_size(tensor.dtype());
    const HostCopy some(slice(tensor, 0, {.step = 1 + bytes / kMostBytesSummed}));
    lines += fmt::format("{} {} with the checksum {:016x} in the {}\n", to_string(tensor.dtype()),
                         to_string(tensor.shape()), checksum(some.bytes), role);
  }
  return lines;
}

void TensorBatches::keep_state(KeptState state) {
  if (shuffles_) state("shuffles", *shuffles_);  // First, since the order at the position follows from them.
  Batches::keep_state(state);
}

void TensorBatches::start(Position position) {
  step_ = position.step;
  if (shuffles_) order_ = shuffles_->permutation(rows(), position.pass);
}

TensorList TensorBatches::fetch() {
  const int64_t first = step_ * batch_size_;
  if (first >= rows()) return {};
  ++step_;
  const int64_t count = std::min(batch_size_, rows() - first);
  if (order_.empty()) {
    arguments_.clear();
    for (const Tensor& tensor : tensors_) arguments_.push_back(slice(tensor, 0, {first, first + count}));
    return arguments_;
  }
  const Tensor& picked = count == batch_size_ ? full_rows_ : last_rows_;
  picked.assign(std::span<const int64_t>(order_).subspan(first, count));
  if (on_device_) return picked;
  const DeviceScope on_host(Device::cpu());
  return arguments_ = gather_rows(tensors_, picked);
}

std::optional<int64_t> TensorBatches::source_row(int64_t back, int64_t row) const {
  const int64_t position = (step_ - 1 - back) * batch_size_ + row;
  if (back >= step_ || row >= batch_size_ || position >= rows()) return std::nullopt;
  return first_row_number_ + (order_.empty() ? position : order_[position]);
}

}  // namespace trainer
