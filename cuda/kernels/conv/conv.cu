#include <utility>

#include "core/warning.h"
#include "cuda/kernels/conv/passes.h"
#include "cuda/kernels/epilogue.h"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/products.h"
#include "cuda/kernels/sum_rows.h"
#include "cuda/kernels/workspace.h"
#include "ops/conv/launches.h"
#include "ops/kernel/math.h"

// Under Determinism::Invariant our own kernels convolve, in the order of ops/conv/order.h. Otherwise cuDNN does, in an
// order that follows from the shapes, its version and the card. Bias and activation are a second pass, because cuDNN's
// fused ReLU makes no promise to keep a NaN.

namespace trainer::cuda {
namespace {

__global__ void undo_activation(Activation activation, const float* __restrict__ y, const float* __restrict__ gradient,
                                float* __restrict__ result, int64_t count) {
#pragma unroll 4
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    result[i] = scalar::activation_gradient(activation, gradient[i], y[i]);
  }
}

ConvSizes sizes_of(const Convolution& op, const Call& call) {
  const Shape& kernel = call.inputs[1].shape;
  return {{op.window, call.inputs[0].shape[0], kernel[2], kernel[3]}, call.determinism};
}

bool is_invariant(const ConvSizes& sizes) { return sizes.determinism == Determinism::Invariant; }
bool takes_winograd(const ConvSizes& sizes) { return is_invariant(sizes) && suits_winograd(sizes); }

int64_t scratch_for(Pass pass, const ConvSizes& sizes) {
  return std::max(is_invariant(sizes) ? 0 : cudnn_scratch(pass, sizes), unfolded_scratch(pass, sizes));
}

void convolve(Pass pass, const ConvSizes& sizes, const ConvOperands& operands, float* scratch) {
  if (!is_invariant(sizes) && convolve_on_cudnn(pass, sizes, operands, scratch)) return;
  if (!is_invariant(sizes) && sizes.x().elements() > 0 && sizes.y().elements() > 0) {
    warn_once("cuDNN does not take " + std::string(pass == Pass::Y ? "the" : "a gradient of the") +
              " convolution with the kernel " + to_string(sizes.kernel()) + ", so it runs on slower kernels.");
  }
  convolve_unfolded(pass, sizes, operands, scratch);
}

int64_t forward_workspace(const Conv2DForward& op, const Call& call) {
  const ConvSizes sizes = sizes_of(op, call);
  return takes_winograd(sizes) ? winograd_forward_bytes(sizes) : scratch_for(Pass::Y, sizes) * int64_t{sizeof(float)};
}

void forward(const Conv2DForward& op, const Call& call) {
  const ConvSizes sizes = sizes_of(op, call);
  const ConvOperands operands{call.inputs[0].as(), call.inputs[1].as(), call.outputs[0].as()};
  const float* bias = call.inputs[2].as();
  if (takes_winograd(sizes)) return winograd_forward(sizes, operands, bias, op.activation, call.workspace);
  float* const scratch = reinterpret_cast<float*>(call.workspace);
  if (is_invariant(sizes) && suits_few_channels(sizes)) {
    convolve_unfolded(Pass::Y, sizes, operands, scratch, std::exchange(bias, nullptr));
  } else {
    convolve(Pass::Y, sizes, operands, scratch);
  }
  add_bias_and_activate(operands.y, sizes.pixels(), sizes.filters, bias, op.activation);
}

int64_t bias_gradient_scratch(const ConvSizes& sizes) {
  return is_invariant(sizes) ? pixel_chunks(sizes).count() * sizes.filters
                             : sum_rows_scratch(sizes.pixels(), sizes.filters);
}

void bias_gradient(const ConvSizes& sizes, const float* gradient, float* result, float* scratch) {
  if (is_invariant(sizes)) return sum_rows_in_chunks(gradient, pixel_chunks(sizes), sizes.filters, result, scratch);
  sum_rows(gradient, sizes.pixels(), sizes.filters, result, scratch);
}

/// The gradient before the activation, unless that is linear. The stages' scratch memory follows it.
float* take_gradient(const Convolution& op, const ConvSizes& sizes, Workspace& parts) {
  return parts.take(op.activation == Activation::Linear ? 0 : sizes.y().elements());
}

int64_t backward_workspace(const Conv2DBackward& op, const Call& call) {
  const ConvSizes sizes = sizes_of(op, call);
  Workspace parts(nullptr);
  take_gradient(op, sizes, parts);
  if (takes_winograd(sizes)) return parts.bytes() + winograd_backward_bytes(sizes);
  parts.take(std::max({call.outputs[0].present ? scratch_for(Pass::X, sizes) : 0,
                       call.outputs[1].present ? scratch_for(Pass::Kernel, sizes) : 0, bias_gradient_scratch(sizes)}));
  return parts.bytes();
}

void backward(const Conv2DBackward& op, const Call& call) {
  const ConvSizes sizes = sizes_of(op, call);
  Workspace parts(call.workspace);
  float* gradient = call.inputs[3].as();
  if (float* const before = take_gradient(op, sizes, parts)) {
    const int64_t count = sizes.y().elements();
    launch(undo_activation, threads_for(count), op.activation, call.inputs[2].as(), gradient, before, count);
    gradient = before;
  }
  const std::span<const View> results = call.outputs;
  if (takes_winograd(sizes)) {
    return winograd_backward(sizes, {call.inputs[0].as(), call.inputs[1].as(), gradient},
                             {results[0].as(), results[1].as(), results[2].as()}, call.workspace + parts.bytes());
  }
  float* const scratch = reinterpret_cast<float*>(call.workspace + parts.bytes());
  if (results[2].present) bias_gradient(sizes, gradient, results[2].as(), scratch);
  if (results[1].present) convolve(Pass::Kernel, sizes, {call.inputs[0].as(), results[1].as(), gradient}, scratch);
  if (results[0].present) convolve(Pass::X, sizes, {results[0].as(), call.inputs[1].as(), gradient}, scratch);
}

const Registration<Conv2DForward, forward, forward_workspace> kForward;
const Registration<Conv2DBackward, backward, backward_workspace> kBackward;

}  // namespace
}  // namespace trainer::cuda
