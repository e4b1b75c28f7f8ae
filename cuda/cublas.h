#pragma once

#include <cstdint>
#include <memory>

#include "cuda/resources.h"
#include "trainer/determinism.h"

struct cublasContext;

namespace trainer::cuda {

/// A matrix, or a stack of them, whose element (i, j) of matrix s is data[s * stack + i * row + j * column].
struct Matrices {
  const float* data = nullptr;
  int64_t row = 0;
  int64_t column = 1;
  int64_t stack = 0;

  /// Whether cuBLAS can read it in this size: rows or columns are contiguous, and neither overlap nor run backwards.
  bool suits_cublas(int64_t rows, int64_t columns) const;
};

/// c = a b, or c += a b, for each of `count` matrices. a: [rows, depth] and b: [depth, columns] suit cuBLAS. c has
/// contiguous rows. No size is 0, and neither is the stride of a stack of several.
struct Gemm {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices a;
  Matrices b;
  float* c;
  int64_t c_row;
  int64_t c_stack = 0;
  int64_t count = 1;
  bool accumulate = false;
};

/// A device's cuBLAS handle and its workspace, which is safe to share because all the device's work is one queue.
class Cublas {
 public:
  /// Loads cuBLAS, or throws a DeviceError that says what is wrong with it.
  explicit Cublas(int compute_capability);

  /// Without atomics, and in float32 throughout unless Fast allows TF32.
  void multiply(const Gemm& gemm, Determinism determinism, cudaStream_t stream);

 private:
  int64_t workspace_bytes_;
  DeviceBytes workspace_;
  std::unique_ptr<cublasContext, void (*)(cublasContext*)> handle_;
  cudaStream_t stream_ = nullptr;
  bool allows_tf32_ = false;
};

}  // namespace trainer::cuda
