#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"

// All operands are contiguous, and float32 but for the mask. `gates`, `values` and the states are those of the cell in
// formulas.h, and the operands of a state that it lacks are absent. A step counts in the order of computing and a
// position along the time axis of x and the mask: they differ with `go_backwards`. Any size may be 0.

namespace trainer {

enum class CellKind : uint8_t { Lstm, Gru };

inline constexpr int kMostStates = 2;

/// The floats from one saved value to the next, so that each starts on a cache line.
constexpr int64_t saved_pitch(int64_t units) { return round_up(units, 16); }

/// At each step, a cell's `input` is x * kernel + bias and its `recurrent` is h * recurrent_kernel, plus the second
/// bias if it has one. Each product is one chain of fused multiply-adds from 0 in ascending order, and the bias is
/// added after it. A step at which the mask is 0 keeps every state, whatever x holds there.
struct RecurrentForward {
  static constexpr const char* kName = "recurrent_forward";
  enum Input : size_t {
    kX,                ///< [batch, time, features]
    kKernel,           ///< [features, gates * units]
    kRecurrentKernel,  ///< [units, gates * units]
    kMask,             ///< bool [batch, time], or absent.
    kBias,             ///< [gates * units] for each of the cell's biases, or absent.
    kInitialStates,    ///< kMostStates of [batch, units]. All are absent for zeros.
  };
  enum Output : size_t {
    kSequence,  ///< [batch, time, units]: h after each step, masked or not. Or absent.
    /// [time + 1, batch, values, saved_pitch(units)], or absent. Entry s + 1 has the cell's values of step s. Entry 0
    /// and those of masked steps have only the values that are states. The rest, and the padding, is unspecified.
    kSaved,
    kFinalStates,  ///< kMostStates of [batch, units].
  };

  CellKind cell;
  bool go_backwards;
};

/// From the last step to the first: the sequence's gradient is added to that of h, the cell turns the states' gradients
/// into those of `input`, `recurrent` and the previous states, and a chain over the columns of the recurrent kernel
/// goes on from the previous h's. A masked step has gate gradients of 0, and its x counts as 0.
///
/// The gradient of x is a chain over the columns of the kernel. Those of the weights and biases are a chain over each
/// stretch of `sample_chunk` samples, which are numbered row * time + position, and those are added to 0 in order.
struct RecurrentBackward {
  static constexpr const char* kName = "recurrent_backward";
  /// The first four are those of RecurrentForward. An absent gradient stands for zeros.
  enum Input : size_t { kX, kKernel, kRecurrentKernel, kMask, kSaved, kSequenceGradient, kFinalStateGradients };
  /// Each is absent unless it is needed.
  enum Output : size_t { kXGradient, kKernelGradient, kRecurrentKernelGradient, kBiasGradient, kInitialStateGradients };

  CellKind cell;
  bool go_backwards;
  int64_t sample_chunk;  ///< At least 1.
};

}  // namespace trainer
