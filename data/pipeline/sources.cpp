#include <cstring>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/parallel.h"
#include "core/tensor_state.h"
#include "data/pipeline/stage.h"

namespace trainer {
namespace {

using namespace pipeline;

constexpr int64_t kBytesPerTask = int64_t{64} << 10;

/// Rows that are each contiguous, and `stride` bytes apart.
struct Column {
  const std::byte* first;
  int64_t stride;
  int64_t bytes;
};

template <int64_t kBytes>
void copy_values(const Column& column, Indices rows, std::byte* to) {
  const std::byte* first = column.first;
  const int64_t stride = column.stride;
  for (size_t i = 0; i < rows.size(); ++i) std::memcpy(to + i * kBytes, first + rows[i] * stride, kBytes);
}

void copy_rows(const Column& column, Indices rows, std::byte* to) {
  if (column.bytes == 0) return;
  if (column.bytes == 4) return copy_values<4>(column, rows, to);
  if (column.bytes == 8) return copy_values<8>(column, rows, to);
  const bool is_dense = column.stride == column.bytes;
  for (size_t i = 0, end = 1; i < rows.size(); i = end++) {
    while (is_dense && end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
    std::memcpy(to + i * column.bytes, column.first + rows[i] * column.stride, (end - i) * column.bytes);
  }
}

class TensorTable : public Table {
 public:
  explicit TensorTable(Tensors tensors) : tensors_(std::move(tensors)) {}

  Item get(int64_t index) const override {
    Item item{{}, {index}};
    for (const Tensor& tensor : tensors_)
      item.tensors.push_back(empty(tensor.shape().slice(1), tensor.dtype(), Device::cpu()));
    fill(item);
    return item;
  }

  Item gather(Indices indices) const override {
    Item batch{empty_rows(tensors_, std::ssize(indices)), {indices.begin(), indices.end()}};
    fill(batch);
    return batch;
  }

 private:
  void fill(const Item& item) const {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const Tensor& tensor = tensors_[i];
      const Column column{host_elements(tensor), tensor.strides()[0] * element_size(tensor.dtype()), row_bytes(tensor)};
      std::byte* to = host_elements(item.tensors[i]);
      const int64_t grain = divide_up(kBytesPerTask, std::max<int64_t>(column.bytes, 1));
      parallel_ranges(OwnThreads::workers(), std::ssize(item.rows), grain, [&](int64_t begin, int64_t end) {
        copy_rows(column, Indices(item.rows).subspan(begin, end - begin), to + begin * column.bytes);
      });
    }
  }

  Tensors tensors_;
};

class TensorSource : public DatasetStage {
 public:
  explicit TensorSource(const Tensors& tensors)
      : DatasetStage({.size = tensors[0].dim(0), .source_size = tensors[0].dim(0)}),
        table_(std::make_shared<TensorTable>(tensors)) {}

  TablePointer open_table(const Pass& /*pass*/) const override { return table_; }

 private:
  TablePointer table_;
};

class IndexSource : public DatasetStage {
 public:
  IndexSource(int64_t size, std::function<Tensors(int64_t)> get)
      : DatasetStage({.size = size, .source_size = size, .is_costly = true, .drawers = {this}}), get_(std::move(get)) {}

  TablePointer open_table(const Pass& pass) const override {
    return table_of([this, pass, key = pass.key(this)](int64_t index) {
      Item item{{}, {index}};
      call_user("from_index", pass, key, index, {}, [&] { item.tensors = take_over(get_(index)); });
      return item;
    });
  }

 private:
  std::function<Tensors(int64_t)> get_;
};

class GeneratorSource : public DatasetStage {
 public:
  explicit GeneratorSource(std::function<Generator(int64_t)> start)
      : DatasetStage({.access = Access::StreamOnly, .is_costly = true, .drawers = {this}}), start_(std::move(start)) {}

 private:
  Stream open_stream(const Pass& pass) const override {
    const int64_t epoch = pass.has_fixed_generators ? pass.order_epoch : pass.epoch;
    const uint64_t key = pass.has_fixed_generators ? pass.order_key(this) : pass.key(this);
    Pass own = pass;
    own.forbids_draws = false;  // Its draws are held with its epoch.
    return [this, own, epoch, key, generator = Generator(), index = int64_t{0}]() mutable {
      Job job;
      call_user("from_generator", own, key, index, {}, [&] {
        if (!generator) generator = start_(epoch);
        if (!generator) fail<UsageError>("its function returned an empty generator");
        if (std::optional<Tensors> element = generator()) job = finished({take_over(std::move(*element)), {index}});
      });
      ++index;
      return job;
    };
  }

  std::function<Generator(int64_t)> start_;
};

}  // namespace

Dataset Dataset::from_tensors(TensorList tensors) {
  if (tensors.empty()) fail<UsageError>("from_tensors: it needs at least one tensor");
  const DeviceScope on_host(Device::cpu());
  Tensors columns;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0) fail<ShapeError>("from_tensors: tensor {} is a scalar, which has no rows", columns.size());
    if (tensor.dim(0) != tensors[0].dim(0)) {
      fail<ShapeError>("from_tensors: tensor {} has the shape {} and the first has {}. All need as many rows.",
                       columns.size(), tensor.shape(), tensors[0].shape());
    }
    if (tensor.mask().defined())
      fail<UsageError>("from_tensors: a tensor has a mask, which a data set does not keep. Use a Masking layer.");
    const Tensor column = tensor.detach().to(Device::cpu());
    const Tensor row = strided_view(column, column.shape().slice(1), column.strides().slice(1));
    columns.push_back(row.is_contiguous() ? column : column.clone());
  }
  return Dataset(std::make_shared<TensorSource>(columns));
}

Dataset Dataset::from_index(int64_t size, std::function<Tensors(int64_t index)> get) {
  if (size < 0 || size >= kEndless) fail<UsageError>("from_index: the size is from 0 to below 2^62, not {}", size);
  if (!get) fail<UsageError>("from_index: its function is empty");
  return Dataset(std::make_shared<IndexSource>(size, std::move(get)));
}

Dataset Dataset::from_generator(std::function<Generator(int64_t epoch)> start) {
  if (!start) fail<UsageError>("from_generator: its function is empty");
  return Dataset(std::make_shared<GeneratorSource>(std::move(start)));
}

}  // namespace trainer
