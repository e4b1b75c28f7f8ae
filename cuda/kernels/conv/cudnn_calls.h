#pragma once

#include <optional>

#include "cuda/cudnn.h"
#include "cuda/kernels/conv/passes.h"

namespace trainer::cuda {

/// One pass as cuDNN sees it: every size fits an int and none is 0, both margins of an axis are equal, the kernel is
/// [filters, height, width, channels] and the operands are aligned to 16 bytes. The algorithm is the first of a fixed
/// list of deterministic ones that cuDNN accepts, with no TF32. Determinism::Fast allows TF32, and first tries all
/// algorithms in the order of cuDNN's own estimate of their speed.
class CudnnPass {
 public:
  CudnnPass(Pass pass, const ConvSizes& sizes);

  /// Nothing if cuDNN has no such algorithm for these sizes.
  std::optional<int64_t> workspace_bytes() const { return workspace_bytes_; }

  /// Overwrites the result, or adds to it. False if cuDNN refuses after all.
  bool run(const ConvOperands& operands, bool accumulate, void* workspace) const;

 private:
  template <class Struct>
  using Owned = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

  template <class Struct>
  static Owned<Struct> create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*));
  static Owned<cudnnTensorStruct> describe(const Shape& images);
  std::vector<int> ask_ranking() const;
  const std::vector<int>& ranking(const ConvSizes& sizes) const;
  cudnnStatus_t ask_workspace(size_t* bytes) const;
  bool choose(const std::vector<int>& algorithms, size_t most_bytes);

  Pass pass_;
  cudnnHandle_t handle_;
  Owned<cudnnTensorStruct> x_;
  Owned<cudnnTensorStruct> y_;
  Owned<cudnnFilterStruct> kernel_;
  Owned<cudnnConvolutionStruct> convolution_;
  int algorithm_ = 0;  ///< Of the enumeration for the pass.
  std::optional<int64_t> workspace_bytes_;
};

}  // namespace trainer::cuda
