#include "cuda/kernels/conv/cudnn_calls.h"

#include <array>
#include <cstdint>

#include "cuda/context.h"

namespace trainer::cuda {
namespace {

// The best-ranked algorithm may want gigabytes, which would then be missing for the model.
constexpr size_t kMostRankedBytes = size_t{512} << 20U;

/// For channels-last filters each pass has two algorithms. Backward, the other one adds with atomics.
std::vector<int> deterministic_algorithms(Pass pass) {
  if (pass == Pass::X) return {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  if (pass == Pass::Kernel) return {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  return {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
}

/// False if cuDNN declines these sizes. A fault of the installation or the card is an error, not a reason to go slowly.
bool accepted(cudnnStatus_t status, const char* call) {
  for (const cudnnStatus_t refusal :
       {CUDNN_STATUS_NOT_SUPPORTED, CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
        CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, CUDNN_STATUS_NOT_SUPPORTED_PADDING,
        CUDNN_STATUS_NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT, CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM}) {
    if (status == refusal) return false;
  }
  check(status, call);
  return true;
}

/// The usable algorithms in the list that one of the cudnnGetConvolution*Algorithm_v7 gives, best first.
template <class Estimate, class Ask, class... Descriptors>
std::vector<int> usable_algorithms(Ask ask, Descriptors... descriptors) {
  constexpr int kRoom = 32;  // An algorithm is listed once for each kind of arithmetic.
  std::array<Estimate, kRoom> estimates{};
  int count = 0;
  std::vector<int> algorithms;
  if (!accepted(ask(descriptors..., kRoom, &count, estimates.data()), "ranking cuDNN's algorithms")) return algorithms;
  for (int i = 0; i < count; ++i) {
    if (estimates.at(i).status == CUDNN_STATUS_SUCCESS) algorithms.push_back(estimates.at(i).algo);
  }
  return algorithms;
}

int narrow(int64_t size) { return static_cast<int>(size); }

}  // namespace

template <class Struct>
CudnnPass::Owned<Struct> CudnnPass::create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* descriptor = nullptr;
  check(make(&descriptor), "creating a cuDNN descriptor");
  return {descriptor, destroy};
}

CudnnPass::Owned<cudnnTensorStruct> CudnnPass::describe(const Shape& images) {
  auto tensor =
      create(TRAINER_CUDNN_FUNCTION(cudnnCreateTensorDescriptor), TRAINER_CUDNN_FUNCTION(cudnnDestroyTensorDescriptor));
  TRAINER_CUDNN(cudnnSetTensor4dDescriptor, tensor.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, narrow(images[0]),
                narrow(images[3]), narrow(images[1]), narrow(images[2]));
  return tensor;
}

CudnnPass::CudnnPass(Pass pass, const ConvSizes& sizes)
    : pass_(pass),
      handle_(context().cudnn.on(context().stream)),
      x_(describe(sizes.x())),
      y_(describe(sizes.y())),
      kernel_(create(TRAINER_CUDNN_FUNCTION(cudnnCreateFilterDescriptor),
                     TRAINER_CUDNN_FUNCTION(cudnnDestroyFilterDescriptor))),
      convolution_(create(TRAINER_CUDNN_FUNCTION(cudnnCreateConvolutionDescriptor),
                          TRAINER_CUDNN_FUNCTION(cudnnDestroyConvolutionDescriptor))) {
  const auto& [rows, columns] = sizes.window;
  TRAINER_CUDNN(cudnnSetFilter4dDescriptor, kernel_.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, narrow(sizes.filters),
                narrow(sizes.channels), narrow(rows.size), narrow(columns.size));
  TRAINER_CUDNN(cudnnSetConvolution2dDescriptor, convolution_.get(), narrow(rows.margin), narrow(columns.margin),
                narrow(rows.stride), narrow(columns.stride), narrow(rows.dilation), narrow(columns.dilation),
                CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  // The default allows TF32. Going further, to ALLOW_CONVERSION, would allow float16, whose range gradients leave.
  const bool is_fast = sizes.determinism == Determinism::Fast;
  TRAINER_CUDNN(cudnnSetConvolutionMathType, convolution_.get(), is_fast ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
  if (!is_fast || !choose(ranking(sizes), kMostRankedBytes)) choose(deterministic_algorithms(pass), SIZE_MAX);
}

bool CudnnPass::choose(const std::vector<int>& algorithms, size_t most_bytes) {
  for (const int algorithm : algorithms) {
    algorithm_ = algorithm;
    size_t bytes = 0;
    if (!accepted(ask_workspace(&bytes), "sizing cuDNN's workspace") || bytes > most_bytes) continue;
    workspace_bytes_ = static_cast<int64_t>(bytes);
    return true;
  }
  return false;
}

const std::vector<int>& CudnnPass::ranking(const ConvSizes& sizes) const {
  std::vector<int64_t> key{static_cast<int64_t>(pass_), sizes.batch, sizes.channels, sizes.filters};
  for (const WindowAxis& axis : {sizes.window.rows, sizes.window.columns}) {
    key.insert(key.end(), {axis.inputs, axis.size, axis.stride, axis.dilation, axis.margin});
  }
  std::vector<int>& known = context().cudnn.ranking(key);
  if (known.empty()) known = ask_ranking();
  return known;
}

std::vector<int> CudnnPass::ask_ranking() const {
  if (pass_ == Pass::Y) {
    return usable_algorithms<cudnnConvolutionFwdAlgoPerfStruct>(
        TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionForwardAlgorithm_v7), handle_, x_.get(), kernel_.get(),
        convolution_.get(), y_.get());
  }
  if (pass_ == Pass::X) {
    return usable_algorithms<cudnnConvolutionBwdDataAlgoPerfStruct>(
        TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionBackwardDataAlgorithm_v7), handle_, kernel_.get(), y_.get(),
        convolution_.get(), x_.get());
  }
  return usable_algorithms<cudnnConvolutionBwdFilterAlgoPerfStruct>(
      TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionBackwardFilterAlgorithm_v7), handle_, x_.get(), y_.get(),
      convolution_.get(), kernel_.get());
}

cudnnStatus_t CudnnPass::ask_workspace(size_t* bytes) const {
  if (pass_ == Pass::Y) {
    return TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize)(
        handle_, x_.get(), kernel_.get(), convolution_.get(), y_.get(),
        static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), bytes);
  }
  if (pass_ == Pass::X) {
    return TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionBackwardDataWorkspaceSize)(
        handle_, kernel_.get(), y_.get(), convolution_.get(), x_.get(),
        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_), bytes);
  }
  return TRAINER_CUDNN_FUNCTION(cudnnGetConvolutionBackwardFilterWorkspaceSize)(
      handle_, x_.get(), y_.get(), convolution_.get(), kernel_.get(),
      static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), bytes);
}

bool CudnnPass::run(const ConvOperands& operands, bool accumulate, void* workspace) const {
  if (!workspace_bytes_) return false;
  const auto& [x, kernel, y] = operands;
  const float alpha = 1;
  const float beta = accumulate ? 1 : 0;
  if (pass_ == Pass::Y) {
    return accepted(TRAINER_CUDNN_FUNCTION(cudnnConvolutionForward)(handle_, &alpha, x_.get(), x, kernel_.get(), kernel,
                                                                    convolution_.get(),
                                                                    static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_),
                                                                    workspace, *workspace_bytes_, &beta, y_.get(), y),
                    "cudnnConvolutionForward");
  }
  if (pass_ == Pass::X) {
    return accepted(
        TRAINER_CUDNN_FUNCTION(cudnnConvolutionBackwardData)(
            handle_, &alpha, kernel_.get(), kernel, y_.get(), y, convolution_.get(),
            static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_), workspace, *workspace_bytes_, &beta, x_.get(), x),
        "cudnnConvolutionBackwardData");
  }
  return accepted(TRAINER_CUDNN_FUNCTION(cudnnConvolutionBackwardFilter)(
                      handle_, &alpha, x_.get(), x, y_.get(), y, convolution_.get(),
                      static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), workspace, *workspace_bytes_, &beta,
                      kernel_.get(), kernel),
                  "cudnnConvolutionBackwardFilter");
}

}  // namespace trainer::cuda
