#include <algorithm>
#include <exception>

#include "core/fail.h"
#include "core/recorder.h"
#include "models/layers/layer_runner.h"
#include "trainer/autograd.h"
#include "trainer/ops/create.h"

namespace trainer {
namespace {

using Outputs = std::vector<LayerCall::Output>;

/// The sizes that stand in for kAny in one trial.
struct Trial {
  int64_t batch;
  int64_t other;

  Shape filled(Shape shape) const {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kAny) shape[axis] = axis == 0 ? batch : other;
    }
    return shape;
  }
};

Outputs try_layer(const Layer& layer, const Symbols& inputs, const Trial& trial) {
  Outputs outputs;
  const auto call = [&] {
    const NoGrad no_grad;
    const DeferredUpdates discarded;
    const Penalties not_counted(layer);
    Tensors made_up;
    for (const Symbol& input : inputs) {
      const LayerCall::Output& source = input.call().outputs[input.index()];
      const Tensor mask = source.mask ? ones(trial.filled(*source.mask), DType::Bool) : Tensor();
      made_up.push_back(zeros(trial.filled(source.shape), source.dtype).with_mask(mask));
    }
    for (const Tensor& output : LayerRunner::run(layer.definition(), made_up, {})) {
      outputs.push_back({output.shape(), output.dtype(),
                         output.mask().defined() ? std::optional(output.mask().shape()) : std::nullopt});
    }
  };
  // An error that left the rehearsal would make it run what came before, on made-up inputs that may be huge.
  std::exception_ptr error;
  Recorder::rehearse([&] {
    try {
      call();
    } catch (...) {
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
  return outputs;
}

/// What may stand in for a size that is not fixed: multiples of any likely product of strides, then sizes that suit
/// long windows and odd reshapes, then the other inputs' own.
std::vector<int64_t> sizes_to_try(const Symbols& inputs) {
  std::vector<int64_t> sizes{192, 384, 25200, 50400};
  bool any_free = false;
  for (const Symbol& input : inputs) {
    for (const int64_t size : input.shape().slice(1)) size == kAny ? void(any_free = true) : sizes.push_back(size);
  }
  return any_free ? sizes : std::vector<int64_t>{0};
}

/// Tries `sizes` from `next` on, and leaves `next` at the first that the layer takes. Throws the first error if none
/// is.
Outputs first_that_fits(const Layer& layer, const Symbols& inputs, int64_t batch, const std::vector<int64_t>& sizes,
                        size_t& next) {
  std::optional<ShapeError> first_error;
  for (; next < sizes.size(); ++next) {
    try {
      return try_layer(layer, inputs, {batch, sizes[next]});
    } catch (ShapeError& error) {
      error.add_context(
          fmt::format("while checking shapes with a batch of {}{}", batch,
                      sizes[next] == 0 ? "" : fmt::format(", and {} for a size that varies", sizes[next])));
      if (!first_error) first_error = error;
    }
  }
  throw ShapeError(*first_error);
}

void free_sizes_that_differ(Shape& shape, const Shape& other) {
  for (int axis = 0; axis < std::min(shape.rank(), other.rank()); ++axis) {
    if (shape[axis] != other[axis]) shape[axis] = kAny;
  }
}

}  // namespace

const Shape& Symbol::shape() const { return call_->outputs[index_].shape; }
DType Symbol::dtype() const { return call_->outputs[index_].dtype; }

const std::string& Symbol::name() const { return call_->name; }

Symbol Input(const Shape& shape, const InputOptions& options) {
  const Shape whole = Shape{options.batch_size}.append(shape);
  if (std::any_of(whole.begin(), whole.end(), [](int64_t size) { return size < 1 && size != kAny; })) {
    fail<ShapeError>("Input: the shape is {}, but each size must be 1 or more, or kAny", whole);
  }
  const std::string name = options.name.empty() ? unique_name("InputLayer") : options.name;
  return {std::make_shared<LayerCall>(LayerCall{{}, {}, name, {{whole, options.dtype, {}}}}), 0};
}

Symbols Layer::outputs(const Symbols& inputs) const {
  std::vector<Shape> shapes;
  int64_t fixed_batch = 0;
  for (const Symbol& input : inputs) {
    shapes.push_back(input.shape());
    if (input.shape().rank() > 0) fixed_batch = std::max(fixed_batch, input.shape()[0]);
  }
  LayerRunner::build_once(*definition_, shapes);

  // An output size that differs between two trials is not fixed.
  std::vector<int64_t> sizes = sizes_to_try(inputs);
  size_t next = 0;
  Outputs found = first_that_fits(*this, inputs, fixed_batch > 0 ? fixed_batch : 2, sizes, next);
  sizes.push_back(sizes[next]);  // In case no other size will do.
  const Outputs again = first_that_fits(*this, inputs, fixed_batch > 0 ? fixed_batch : 3, sizes, ++next);
  definition_->in_graph_ = true;
  for (size_t i = 0; i < std::min(found.size(), again.size()); ++i) {
    free_sizes_that_differ(found[i].shape, again[i].shape);
    if (found[i].mask && again[i].mask) free_sizes_that_differ(*found[i].mask, *again[i].mask);
  }
  const auto call = std::make_shared<LayerCall>(LayerCall{*this, inputs, name(), std::move(found)});
  Symbols symbols;
  for (size_t i = 0; i < call->outputs.size(); ++i) symbols.emplace_back(call, i);
  return symbols;
}

}  // namespace trainer
