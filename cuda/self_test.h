#pragma once

#include <vector>

#include "trainer/tensor.h"

namespace trainer::cuda {

/// A constant of this type adds a kernel family's case to the test that each GPU takes before its first use.
struct SelfTest {
  /// `run` computes something tiny on the current device, and the same every time. It runs once on the CPU and once on
  /// the GPU, and the results must agree: under Determinism::Invariant, in every bit.
  SelfTest(const char* family, std::vector<Tensor> (*run)());
};

/// Fixed values from -1 to 1, made on the host, as a parameter on the current device.
Tensor sample(const Shape& shape);

/// `output`, followed by its gradient for each of `inputs` under fixed weights.
std::vector<Tensor> with_its_gradients(const Tensor& output, TensorList inputs);

/// Throws a DeviceError that names the first family that fails.
void run_self_tests(Device device);

}  // namespace trainer::cuda
