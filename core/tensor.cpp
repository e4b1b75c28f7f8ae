#include "trainer/tensor.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "core/primitives.h"
#include "core/recorder.h"
#include "core/replica.h"
#include "core/tape.h"
#include "core/tensor_state.h"

namespace trainer {
namespace {

// Beyond any machine, and far enough from 2^63 that no offset or rounded size overflows.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

int64_t checked_bytes(const Shape& shape, DType dtype) {
  int64_t bytes = element_size(dtype);
  for (const int64_t size : shape) {
    if (size < 0) fail<ShapeError>("a tensor cannot have the shape {}: sizes are 0 or more", shape);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) || bytes > kMaxBytes) {
      fail<ShapeError>("a {} tensor of shape {} is larger than any memory", dtype, shape);
    }
  }
  return shape.elements() * element_size(dtype);
}

std::shared_ptr<TensorState> made_here(std::shared_ptr<TensorState> state = std::make_shared<TensorState>()) {
  state->maker = Replica::current() != nullptr ? Replica::current()->id : 0;
  return state;
}

Tensor over(std::shared_ptr<Storage> storage, const Shape& shape, DType dtype) {
  auto state = made_here();
  state->storage = std::move(storage);
  state->shape = shape;
  state->strides = contiguous_strides(shape);
  state->dtype = dtype;
  return Tensor(std::move(state));
}

void check_count(const Shape& shape, DType dtype, int64_t count) {
  if (checked_bytes(shape, dtype) != count * element_size(dtype)) {
    fail<ShapeError>("a tensor of shape {} has {} elements, not {}", shape, shape.elements(), count);
  }
}

std::byte* first_element(const TensorState& state) {
  return state.storage->data() + state.offset * element_size(state.dtype);
}

void check_writable(const TensorState& state) {
  if (state.node != nullptr && !state.node->is_parameter) {
    fail<UsageError>("assign: the tensor is a result on the tape. Make a new tensor, or assign to its detach().");
  }
  for (int axis = 0; axis < state.shape.rank(); ++axis) {
    if (state.shape[axis] > 1 && state.strides[axis] == 0 && state.shape.elements() > 0) {
      fail<UsageError>("assign: the tensor is a broadcast view, whose elements share memory. Assign to its clone().");
    }
  }
}

void pass_gradient(Backward& backward) { backward.set(0, backward.gradient()); }

}  // namespace

std::string to_string(DType dtype) {
  return std::array{"float32", "float64", "int32", "int64", "uint8", "bool"}.at(static_cast<int>(dtype));
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  auto storage = std::make_shared<Storage>(device, checked_bytes(shape, dtype));
  if (Recorder* recorder = Recorder::current()) {
    recorder->add_made(storage);
  } else {
    storage->allocate();
  }
  return over(std::move(storage), shape, dtype);
}

Tensor strided_view(const Tensor& base, const Shape& shape, const Shape& strides, int64_t offset) {
  checked_bytes(shape, base.dtype());
  auto state = made_here();
  state->storage = base.state().storage;
  state->offset = shape.elements() == 0 ? 0 : base.state().offset + offset;
  state->shape = shape;
  state->strides = strides;
  state->dtype = base.dtype();
  return Tensor(std::move(state));
}

std::byte* host_elements(const Tensor& tensor) {
  Recorder::interrupt();
  return first_element(tensor.state());
}

Tensor transfer(const Tensor& tensor, Device device) {
  Recorder::interrupt();
  if (tensor.elements() == 0) return empty(tensor.shape(), tensor.dtype(), device);
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach = (tensor.dim(axis) - 1) * tensor.strides()[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  const int64_t count = highest - lowest + 1;
  const int64_t bytes = count * element_size(tensor.dtype());
  Tensor span = strided_view(tensor, {count}, {1}, lowest);
  if (span.device() != Device::cpu()) {
    const Tensor on_host = empty({count}, tensor.dtype(), Device::cpu());
    backend(span.device()).download(first_element(on_host.state()), first_element(span.state()), bytes);
    span = on_host;
  }
  if (device != Device::cpu()) {
    const Tensor on_device = empty({count}, tensor.dtype(), device);
    backend(device).upload(first_element(on_device.state()), first_element(span.state()), bytes);
    span = on_device;
  }
  return strided_view(span, tensor.shape(), tensor.strides(), -lowest);
}

Tensor::Tensor(const Shape& shape, DType dtype, const void* values, int64_t count) {
  check_count(shape, dtype, count);
  *this = empty(shape, dtype);
  Storage& storage = *state_->storage;
  if (!storage.has_memory()) storage.allocate();  // A recording keeps it as a constant.
  backend(device()).upload(storage.data(), values, storage.bytes());
}

Tensor Tensor::borrow(const Shape& shape, DType dtype, void* values, int64_t count) {
  check_count(shape, dtype, count);
  Recorder::interrupt();  // A recorded launch would read the memory later, when it may be gone.
  return over(std::make_shared<Storage>(values, count * element_size(dtype)), shape, dtype);
}

TensorState& Tensor::state() const {
  if (state_ == nullptr)
    fail<UsageError>("a tensor is undefined: it was never given a value, or is an absent gradient");
  Replica* replica = Replica::current();
  return replica == nullptr || state_->maker == replica->id ? *state_ : replica->mirror(state_);
}

const Shape& Tensor::shape() const { return state().shape; }
const Shape& Tensor::strides() const { return state().strides; }
DType Tensor::dtype() const { return state().dtype; }
Device Tensor::device() const { return state().storage->device(); }
std::string Tensor::name() const { return state().name; }

const Tensor& Tensor::set_name(std::string_view name) const {
  state().name = intern(name);
  return *this;
}

Tensor Tensor::mask() const { return state().mask; }

Tensor Tensor::with_mask(const Tensor& mask) const {
  if (mask.is(state().mask)) return *this;
  if (mask.defined() && (mask.dtype() != DType::Bool || mask.shape() != shape().slice(0, mask.rank()))) {
    fail<ShapeError>("a mask is bool and has the first axes of its tensor, {}, but it is {} {}", shape(), mask.dtype(),
                     mask.shape());
  }
  auto masked = made_here(std::make_shared<TensorState>(state()));
  masked->mask = mask;
  return Tensor(std::move(masked));
}

bool Tensor::is_contiguous() const {
  const TensorState& self = state();
  int64_t stride = 1;
  for (int axis = self.shape.rank() - 1; axis >= 0; --axis) {
    if (self.shape[axis] != 1 && self.strides[axis] != stride) return self.shape.elements() == 0;
    stride *= self.shape[axis];
  }
  return true;
}

void Tensor::read(void* values, DType type, int64_t count) const {
  check_count(shape(), type, count);
  Recorder::interrupt();
  Tensor plain = *this;
  if (type != dtype() || !is_contiguous()) {
    plain = empty(shape(), type, device());
    copy_into(plain, *this);
  }
  backend(device()).download(values, first_element(plain.state()), count * element_size(type));
}

void Tensor::write(const void* values, DType type, int64_t count) const {
  if (type != dtype() || !is_contiguous() || Recorder::current() != nullptr || Replica::current() != nullptr) {
    return assign(Tensor(shape(), type, values, count));
  }
  check_count(shape(), type, count);
  check_writable(state());
  ++state().storage->version;
  backend(device()).upload(first_element(state()), values, count * element_size(type));
}

void Tensor::assign(const Tensor& value) const {
  check_writable(state());
  if (value.shape() != shape() && value.rank() != 0) {
    fail<ShapeError>("assign: a value of shape {} does not fit a tensor of shape {}", value.shape(), shape());
  }
  if (!requires_grad() && needs_gradient(value)) {
    fail<UsageError>(
        "assign: no gradient would flow back to the value. Build the result with concat, stack or where, or assign "
        "the value's detach().");
  }
  const bool may_overlap = value.state().storage == state().storage;
  copy_into(*this, may_overlap ? value.detach().clone() : value);
}

const Tensor& TensorList::operator[](size_t index) const {
  if (index >= size()) fail<UsageError>("it needs at least {} tensors, but got {}", index + 1, size());
  return data()[index];
}

Tensor Tensor::clone() const {
  Tensor copy = empty(shape(), dtype());
  copy_into(copy, *this);
  return with_gradient("clone", std::move(copy), *this, {}, pass_gradient);
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  return with_gradient("to", transfer(*this, device), *this, {}, pass_gradient);
}

Tensor Tensor::detach() const { return strided_view(*this, shape(), strides()); }

}  // namespace trainer
