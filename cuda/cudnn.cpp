#include "cuda/cudnn.h"

#include <algorithm>

#include "core/fail.h"
#include "cuda/examination.h"
#include "cuda/status.h"

namespace trainer::cuda {
namespace {

void check_card(int compute_capability) {
  const auto [major, minor, patch] = cudnn_version();
  if (major == CUDNN_MAJOR && compute_capability < 75 && std::max<size_t>(minor, CUDNN_MINOR) > 10) {
    fail<DeviceError>("cuDNN 9.11 and later do not support this card: build and run with cuDNN 9.10.");
  }
}

void check_version() {
  const auto [major, minor, patch] = cudnn_version();
  if (major != CUDNN_MAJOR || minor < CUDNN_MINOR) {
    fail<DeviceError>("cuDNN {0}.{1} was found: install {2}.{3} or a later {2}.x, and put it first in LD_LIBRARY_PATH.",
                      major, minor, CUDNN_MAJOR, CUDNN_MINOR);
  }
  // The builds for each CUDA have one file name, and end the process when they miss their own cuBLAS.
  if (const size_t cuda = TRAINER_CUDNN_FUNCTION(cudnnGetCudartVersion)() / 1000; cuda != CUDART_VERSION / 1000) {
    fail<DeviceError>("the installed cuDNN is for CUDA {}: install cuDNN {} for CUDA {}.", cuda, CUDNN_MAJOR,
                      CUDART_VERSION / 1000);
  }
}

/// cuDNN loads its parts on first use, and may end the process if one is missing then.
void check_sublibraries() {
  for (const char* stem : {"cudnn_graph", "cudnn_ops", "cudnn_cnn", "cudnn_heuristic", "cudnn_engines_precompiled",
                           "cudnn_engines_runtime_compiled"}) {
    const Library part("cuDNN", stem, CUDNN_MAJOR);
  }
  for (const auto version_check :
       {TRAINER_CUDNN_FUNCTION(cudnnGraphVersionCheck), TRAINER_CUDNN_FUNCTION(cudnnOpsVersionCheck),
        TRAINER_CUDNN_FUNCTION(cudnnCnnVersionCheck)}) {
    if (version_check() != CUDNN_STATUS_SUCCESS) {
      fail<DeviceError>(
          "cuDNN's libraries are incomplete or of mixed versions: keep one whole cuDNN {} on the library "
          "path.",
          CUDNN_MAJOR);
    }
  }
}

cudnnHandle_t create_handle(int compute_capability) {
  check_card(compute_capability);
  check_cudnn();
  cudnnHandle_t handle = nullptr;
  const cudnnStatus_t status = TRAINER_CUDNN_FUNCTION(cudnnCreate)(&handle);
  if (status == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH) {
    fail<DeviceError>("the installed cuDNN does not support this card: install a cuDNN {} that does.", CUDNN_MAJOR);
  }
  check(status, "cudnnCreate");
  return handle;
}

// Only when a later start-up check has failed, whose error is the one to report.
void destroy_handle(cudnnHandle_t handle) { TRAINER_CUDNN_FUNCTION(cudnnDestroy)(handle); }

}  // namespace

const Library& cudnn_library() {
  static const Library opened("cuDNN", "cudnn", CUDNN_MAJOR);
  return opened;
}

std::array<size_t, 3> cudnn_version() {
  const size_t version = TRAINER_CUDNN_FUNCTION(cudnnGetVersion)();
  // Before version 9 the major number counted thousands.
  const size_t unit = version < 10000 ? 1000 : 10000;
  return {version / unit, version % unit / 100, version % 100};
}

void check_cudnn() {
  check_version();
  check_sublibraries();
}

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) fail_call(call, TRAINER_CUDNN_FUNCTION(cudnnGetErrorString)(status));
}

Cudnn::Cudnn(int compute_capability) : handle_(create_handle(compute_capability), destroy_handle) {}

cudnnHandle_t Cudnn::on(cudaStream_t stream) {
  if (stream != stream_) TRAINER_CUDNN(cudnnSetStream, handle_.get(), stream);
  stream_ = stream;
  return handle_.get();
}

}  // namespace trainer::cuda
