#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

#include "cuda/library.h"

namespace trainer::cuda {

const Library& cudnn_library();

void check(cudnnStatus_t status, const char* call);

/// A device's cuDNN handle.
class Cudnn {
 public:
  /// Loads cuDNN and its sub-libraries, or throws a DeviceError that says what is wrong with them.
  explicit Cudnn(int compute_capability);

  /// The handle, set to queue its work on `stream`.
  cudnnHandle_t on(cudaStream_t stream);

  /// cuDNN's ranking of the algorithms for the pass that `key` describes, or an empty list for the caller to fill. It
  /// is kept because asking is slow, and so that a pass runs with the algorithm that its workspace was sized for.
  std::vector<int>& ranking(const std::vector<int64_t>& key) { return rankings_[key]; }

 private:
  std::unique_ptr<cudnnContext, void (*)(cudnnContext*)> handle_;
  cudaStream_t stream_ = nullptr;
  std::map<std::vector<int64_t>, std::vector<int>> rankings_;
};

}  // namespace trainer::cuda

/// A function of cuDNN, for a call whose status the caller looks at.
#define TRAINER_CUDNN_FUNCTION(function) TRAINER_FUNCTION_OF(::trainer::cuda::cudnn_library(), function)
/// Calls a function of cuDNN, and throws if it fails.
#define TRAINER_CUDNN(function, ...) ::trainer::cuda::check(TRAINER_CUDNN_FUNCTION(function)(__VA_ARGS__), #function)
