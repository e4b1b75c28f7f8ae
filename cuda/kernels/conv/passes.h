#pragma once

#include "ops/conv/order.h"
#include "trainer/determinism.h"
#include "trainer/ops/activation.h"

// The three products of a convolution, each in three ways. All operands are contiguous.

namespace trainer::cuda {

/// Which operand is computed from the other two. Going backward, `y` and the result are gradients.
enum class Pass : uint8_t { Y, X, Kernel };

struct ConvSizes : scalar::ConvShape {
  Determinism determinism;

  Shape x() const { return {batch, window.rows.inputs, window.columns.inputs, channels}; }
  Shape kernel() const { return {window.rows.size, window.columns.size, channels, filters}; }
  Shape y() const { return windowed_shape(window, batch, filters); }
};

struct ConvOperands {
  float* x;
  float* kernel;
  float* y;
};

/// Our own kernels for any sizes, in the order that order.h gives unless `suits_winograd`. They need this many floats
/// of scratch memory. Pass::Y starts each filter's chains from its `starts`, unless that is null.
int64_t unfolded_scratch(Pass pass, const ConvSizes& sizes);
void convolve_unfolded(Pass pass, const ConvSizes& sizes, const ConvOperands& operands, float* scratch,
                       const float* starts = nullptr);

/// Our own kernels for `suits_winograd`, in the order of winograd_formulas.h. `bias` may be null.
int64_t winograd_forward_bytes(const ConvSizes& sizes);
void winograd_forward(const ConvSizes& sizes, const ConvOperands& operands, const float* bias, Activation activation,
                      std::byte* scratch);
/// Each that is null is not wanted.
struct ConvGradients {
  float* x;
  float* kernel;
  float* bias;
};
/// `operands.y` is the gradient before the activation.
int64_t winograd_backward_bytes(const ConvSizes& sizes);
void winograd_backward(const ConvSizes& sizes, const ConvOperands& operands, const ConvGradients& gradients,
                       std::byte* scratch);

/// cuDNN, which takes the usual ones. The result is aligned to 16 bytes, and the scratch memory to 256.
int64_t cudnn_scratch(Pass pass, const ConvSizes& sizes);
/// False if cuDNN cannot do it, and then the result is unspecified.
bool convolve_on_cudnn(Pass pass, const ConvSizes& sizes, const ConvOperands& operands, float* scratch);

}  // namespace trainer::cuda
