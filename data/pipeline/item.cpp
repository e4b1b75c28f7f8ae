#include "data/pipeline/item.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/fail.h"
#include "core/primitives.h"
#include "core/tensor_state.h"

namespace trainer::pipeline {
namespace {

int64_t bytes_in(const Tensor& tensor) { return tensor.elements() * element_size(tensor.dtype()); }

Tensor host_copy(const Tensor& tensor) {
  Tensor copy = empty(tensor.shape(), tensor.dtype(), Device::cpu());
  if (tensor.elements() == 0) return copy;
  if (tensor.device() == Device::cpu() && tensor.is_contiguous()) {
    std::memcpy(host_elements(copy), host_elements(tensor), bytes_in(tensor));
  } else {
    copy_into(copy, tensor);
  }
  return copy;
}

/// Such as "float32 (3, 2), int64 ()".
std::string describe(TensorList tensors, int outer_axes) {
  std::string text;
  for (const Tensor& tensor : tensors) {
    text += (text.empty() ? "" : ", ") + to_string(tensor.dtype()) + " " + to_string(tensor.shape().slice(outer_axes));
  }
  return text;
}

std::string name_of(const Item& item) {
  return item.rows.empty() ? "an element" : fmt::format("the element from row {} of the source", item.rows[0]);
}

bool can_hold(DType dtype, double value) {
  if (is_floating(dtype)) return true;
  if (value != std::floor(value)) return false;
  if (dtype == DType::Bool) return value == 0 || value == 1;
  if (dtype == DType::UInt8) return value >= 0 && value <= std::numeric_limits<uint8_t>::max();
  const double limit = dtype == DType::Int32 ? 0x1p31 : 0x1p63;
  return value >= -limit && value < limit;
}

Tensor pad_column(const std::vector<Item>& items, size_t column, double value, bool pad_front) {
  const DType dtype = items[0].tensors[column].dtype();
  Shape longest = items[0].tensors[column].shape();
  bool needs_padding = false;
  for (const Item& item : items) {
    const Shape& shape = item.tensors[column].shape();
    needs_padding |= shape != longest;
    for (int axis = 0; axis < shape.rank(); ++axis) longest[axis] = std::max(longest[axis], shape[axis]);
  }
  Tensor batch = empty(Shape{std::ssize(items)}.append(longest), dtype, Device::cpu());
  if (needs_padding) {
    if (!can_hold(dtype, value))
      fail<UsageError>("padded_batch: tensor {} is {}, which cannot hold the padding {}", column, dtype, value);
    fill(batch, value);
  }
  const Shape strides = contiguous_strides(longest);
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    const Tensor& part = items[row].tensors[column];
    int64_t offset = row * longest.elements();
    for (int axis = 0; pad_front && axis < part.rank(); ++axis)
      offset += (longest[axis] - part.dim(axis)) * strides[axis];
    if (part.elements() > 0) copy_into(strided_view(batch, part.shape(), strides, offset), part);
  }
  return batch;
}

}  // namespace

Tensors take_over(Tensors tensors) {
  if (tensors.empty()) fail<UsageError>("it gave an element with no tensors");
  for (Tensor& tensor : tensors) {
    if (tensor.mask().defined())
      fail<UsageError>("it gave a tensor with a mask, which a data set does not keep. Use a Masking layer.");
    tensor = tensor.detach();
    const std::shared_ptr<Storage>& storage = tensor.state().storage;
    const bool is_alone = storage.use_count() == 1 && !storage->is_borrowed() && storage->bytes() == bytes_in(tensor);
    if (!is_alone || tensor.device() != Device::cpu() || !tensor.is_contiguous()) tensor = host_copy(tensor);
  }
  return tensors;
}

Item copy_of(const Item& item) {
  Item copy = item;
  for (Tensor& tensor : copy.tensors) tensor = host_copy(tensor);
  return copy;
}

int64_t bytes_of(const Item& item) {
  constexpr int64_t kBookkeeping = 640;
  int64_t bytes = 0;
  for (const Tensor& tensor : item.tensors) bytes += kBookkeeping + bytes_in(tensor);
  return bytes;
}

int64_t row_bytes(const Tensor& tensor) { return tensor.shape().slice(1).elements() * element_size(tensor.dtype()); }

Tensors empty_rows(TensorList like, int64_t count) {
  Tensors rows;
  rows.reserve(like.size());
  for (const Tensor& tensor : like) rows.push_back(empty(tensor.shape().with(0, count), tensor.dtype(), Device::cpu()));
  return rows;
}

Tensors reshape_front(TensorList tensors, int axes, const Shape& front) {
  Tensors views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const Shape shape = front.append(tensor.shape().slice(axes));
    views.push_back(strided_view(tensor, shape, contiguous_strides(shape)));
  }
  return views;
}

void Stacker::put(int64_t place, const Item& item) { put_all({&place, 1}, item, 0); }

void Stacker::put_rows(Indices places, const Item& batch) { put_all(places, batch, 1); }

void Stacker::put_all(Indices places, const Item& item, int outer_axes) {
  if (batch_.tensors.empty()) {
    batch_ = {empty_rows(reshape_front(item.tensors, outer_axes, {1}), count_), std::vector<int64_t>(count_)};
  }
  const auto fits = [&](const Tensor& whole, const Tensor& part) {
    return whole.dtype() == part.dtype() && whole.shape().slice(1) == part.shape().slice(outer_axes);
  };
  if (!std::ranges::equal(batch_.tensors, item.tensors, fits)) {
    fail<ShapeError>(
        "{} is {}, and cannot be stacked with others that are {}. Use padded_batch for different lengths, or map them "
        "to one shape and type.",
        name_of(item), describe(item.tensors, outer_axes), describe(batch_.tensors, 1));
  }
  for (size_t column = 0; column < item.tensors.size(); ++column) {
    const int64_t bytes = row_bytes(batch_.tensors[column]);
    std::byte* to = host_elements(batch_.tensors[column]);
    const std::byte* from = host_elements(item.tensors[column]);
    for (size_t i = 0; bytes > 0 && i < places.size(); ++i)
      std::memcpy(to + places[i] * bytes, from + i * bytes, bytes);
  }
  knows_rows_ &= !item.rows.empty();
  for (size_t i = 0; knows_rows_ && i < places.size(); ++i) batch_.rows[places[i]] = item.rows[i];
}

Item Stacker::finish() {
  if (!knows_rows_) batch_.rows.clear();
  return std::move(batch_);
}

Item stack_padded(const std::vector<Item>& items, double value, bool pad_front) {
  const auto fits = [](const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && a.rank() == b.rank(); };
  Item batch;
  for (const Item& item : items) {
    if (!std::ranges::equal(items[0].tensors, item.tensors, fits)) {
      fail<ShapeError>("padded_batch: {} is {}, but another is {}. Their types and numbers of axes must agree.",
                       name_of(item), describe(item.tensors, 0), describe(items[0].tensors, 0));
    }
    if (!item.rows.empty()) batch.rows.push_back(item.rows[0]);
  }
  if (batch.rows.size() != items.size()) batch.rows.clear();
  for (size_t column = 0; column < items[0].tensors.size(); ++column)
    batch.tensors.push_back(pad_column(items, column, value, pad_front));
  return batch;
}

}  // namespace trainer::pipeline
