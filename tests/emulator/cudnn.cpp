// The stand-in for cuDNN: two-dimensional convolutions of packed NHWC float32 tensors. Descriptors need no GPU, so
// they are the real library's, and it rejects bad arguments itself.
#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/emulator/arithmetic.h"
#include "tests/emulator/vendor.h"

using namespace emulator::detail;

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  int device = current_device();
  cudaStream_t stream = nullptr;
};

namespace {

using Contexts = Handles<cudnnContext>;

void* real_symbol(const char* name) {
  static void* const library = dlopen(REAL_CUDNN_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) {
    std::fprintf(stderr, "CUDA emulator: cannot load %s from %s\n", name, REAL_CUDNN_LIBRARY);
    std::abort();
  }
  return symbol;
}

#define REAL(name) reinterpret_cast<decltype(&(name))>(real_symbol(#name))

void expect_success(cudnnStatus_t status) { expect(status == CUDNN_STATUS_SUCCESS, status); }
void expect_valid(bool condition) { expect(condition, CUDNN_STATUS_BAD_PARAM); }
void expect_supported(bool condition) { expect(condition, CUDNN_STATUS_NOT_SUPPORTED); }

cudnnStatus_t with_handle(cudnnHandle_t handle, const std::function<void()>& body) {
  if (handle == nullptr) return CUDNN_STATUS_BAD_PARAM;
  return vendor_api(CUDNN_STATUS_EXECUTION_FAILED, [&] {
    Contexts::checked(handle);
    body();
  });
}

cudnnStatus_t sublibrary_status() {
  return emulator::settings().cudnn_sublibrary_missing != 0 ? CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
                                                            : CUDNN_STATUS_SUCCESS;
}

struct Extents {
  int n = 0, c = 0, h = 0, w = 0;
  bool operator==(const Extents&) const = default;
};

Extents extents_of(cudnnTensorDescriptor_t tensor) {
  Extents size;
  Extents stride;
  cudnnDataType_t type{};
  expect_success(REAL(cudnnGetTensor4dDescriptor)(tensor, &type, &size.n, &size.c, &size.h, &size.w, &stride.n,
                                                  &stride.c, &stride.h, &stride.w));
  expect_valid(size.n > 0);
  expect_supported(type == CUDNN_DATA_FLOAT && stride == Extents{size.h * size.w * size.c, 1, size.w * size.c, size.c});
  return size;
}

Extents extents_of(cudnnFilterDescriptor_t filter) {
  Extents size;
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  expect_success(REAL(cudnnGetFilter4dDescriptor)(filter, &type, &format, &size.n, &size.c, &size.h, &size.w));
  expect_valid(size.n > 0);
  expect_supported(type == CUDNN_DATA_FLOAT && format == CUDNN_TENSOR_NHWC);
  return size;
}

struct Request {
  Pass pass;
  int algorithm;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnTensorDescriptor_t y;
  cudnnConvolutionDescriptor_t convolution;
};

Convolution shape_of(const Request& request) {
  expect(state().settings.cudnn_sublibrary_missing == 0, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE);
  expect_valid(request.x != nullptr && request.w != nullptr && request.y != nullptr && request.convolution != nullptr);
  const Extents x = extents_of(request.x);
  const Extents w = extents_of(request.w);
  const Extents y = extents_of(request.y);
  Convolution shape{x.n, x.c, y.c, 1, {x.h, w.h, y.h, 0, 0, 0}, {x.w, w.w, y.w, 0, 0, 0}, false};
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t type{};
  expect_success(REAL(cudnnGetConvolution2dDescriptor)(request.convolution, &shape.height.padding, &shape.width.padding,
                                                       &shape.height.stride, &shape.width.stride,
                                                       &shape.height.dilation, &shape.width.dilation, &mode, &type));
  expect_success(REAL(cudnnGetConvolutionGroupCount)(request.convolution, &shape.groups));
  shape.flipped = mode == CUDNN_CONVOLUTION;
  expect_valid(y.n == x.n && y.c == w.n && x.c == w.c * shape.groups && y.c % shape.groups == 0);
  for (const Axis& axis : {shape.height, shape.width}) {
    const int room = axis.input + 2 * axis.padding - ((axis.filter - 1) * axis.dilation + 1);
    expect_valid(axis.stride > 0 && room >= 0 && axis.output == room / axis.stride + 1);
  }
  // What real cuDNN supports depends on version, shape, layout and card, so a caller must cope with any refusal. Here
  // algorithms 0 and 1 of each pass take every shape.
  expect_supported(emulator::detail::state().settings.cudnn_refuses == 0 && type == CUDNN_DATA_FLOAT &&
                   (request.algorithm == 0 || request.algorithm == 1));
  return shape;
}

// Never zero, and different for each pass, algorithm and shape, so that another call's answer will not do.
std::size_t workspace_bytes(const Request& request, const Convolution& shape) {
  return shape.y_size() + shape.w_size() +
         std::size_t{256} * (1 + 2 * static_cast<int>(request.pass) + request.algorithm);
}

cudnnStatus_t query_workspace(cudnnHandle_t handle, const Request& request, std::size_t* bytes) {
  return with_handle(handle, [&] {
    expect_valid(bytes != nullptr);
    *bytes = workspace_bytes(request, shape_of(request));
  });
}

/// The list is sorted by speed with the refusals last. Here the fastest is algorithm 0, which backward adds with
/// atomics.
template <class Estimate>
cudnnStatus_t rank_algorithms(cudnnHandle_t handle, Request request, int room, int* count, Estimate* estimates) {
  return with_handle(handle, [&] {
    expect_valid(room > 0 && count != nullptr && estimates != nullptr);
    const Convolution shape = shape_of(request);
    *count = std::min(room, 3);
    for (request.algorithm = 0; request.algorithm < *count; ++request.algorithm) {
      Estimate& estimate = estimates[request.algorithm] = {};
      estimate.algo = static_cast<decltype(estimate.algo)>(request.algorithm);
      estimate.status = request.algorithm < 2 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
      estimate.memory = workspace_bytes(request, shape);
    }
  });
}

struct Operands {
  const void *alpha, *beta, *x, *w, *y;
  void* workspace;
  std::size_t workspace_bytes;
};

cudnnStatus_t queue_convolution(cudnnHandle_t handle, const Request& request, const Operands& data) {
  return with_handle(handle, [&] {
    cudaStream_t stream = Contexts::ready(handle).stream;
    const Convolution shape = shape_of(request);
    for (const void* pointer : {data.alpha, data.beta, data.x, data.w, data.y}) expect_valid(pointer != nullptr);
    expect_valid(data.workspace != nullptr && data.workspace_bytes >= workspace_bytes(request, shape));
    const void* output = std::array{data.y, data.x, data.w}[static_cast<int>(request.pass)];
    if ((output == data.x) + (output == data.w) + (output == data.y) > 1)
      fail("a convolution writes over its own input");
    cudnnMathType_t math{};
    expect_success(REAL(cudnnGetConvolutionMathType)(request.convolution, &math));

    Work work;
    add_operand(work, data.x, shape.x_size() * sizeof(float), 16, "a convolution's x");
    add_operand(work, data.w, shape.w_size() * sizeof(float), 16, "a convolution's filter");
    add_operand(work, data.y, shape.y_size() * sizeof(float), 16, "a convolution's y");
    add_operand(work, data.workspace, data.workspace_bytes, 256, "a convolution's workspace");
    const auto floats = [](const void* pointer) { return static_cast<float*>(const_cast<void*>(pointer)); };
    work.run = [=, pass = request.pass, alpha = *floats(data.alpha), beta = *floats(data.beta)](bool /*corrupt*/) {
      scribble(data.workspace, data.workspace_bytes);
      convolve(shape, pass, alpha, beta, floats(data.x), floats(data.w), floats(data.y));
    };
    enqueue(stream, std::move(work));
    emulator::Counters& counters = state().counters;
    ++counters.cudnn_calls;
    if (math != CUDNN_FMA_MATH) ++counters.reduced_precision_calls;
    if (request.pass != Pass::Forward && request.algorithm == 0) ++counters.nondeterministic_calls;
  });
}

}  // namespace

std::size_t cudnnGetCudartVersion() {
  const std::int64_t version = emulator::settings().cudnn_cuda_version;
  return version < 0 ? CUDART_VERSION : version;
}

std::size_t cudnnGetVersion() {
  const std::int64_t version = emulator::settings().cudnn_version;
  return version < 0 ? CUDNN_VERSION : version;
}

cudnnStatus_t cudnnGraphVersionCheck() { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnOpsVersionCheck() { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnCnnVersionCheck() { return sublibrary_status(); }
cudnnStatus_t cudnnAdvVersionCheck() { return sublibrary_status(); }

const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return vendor_api(CUDNN_STATUS_NOT_INITIALIZED, [&] {
    expect_valid(handle != nullptr);
    *handle = Contexts::create();
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return with_handle(handle, [&] { Contexts::destroy(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return with_handle(handle, [&] {
    expect(stream_device(stream) == handle->device, CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH);
    handle->stream = stream;
  });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return REAL(cudnnCreateTensorDescriptor)(tensor);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return REAL(cudnnDestroyTensorDescriptor)(tensor);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return REAL(cudnnSetTensor4dDescriptor)(tensor, format, type, n, c, h, w);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  return REAL(cudnnCreateFilterDescriptor)(filter);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return REAL(cudnnDestroyFilterDescriptor)(filter);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return REAL(cudnnSetFilter4dDescriptor)(filter, type, format, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convolution) {
  return REAL(cudnnCreateConvolutionDescriptor)(convolution);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) {
  return REAL(cudnnDestroyConvolutionDescriptor)(convolution);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w,
                                              int stride_h, int stride_w, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  return REAL(cudnnSetConvolution2dDescriptor)(convolution, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w,
                                               mode, type);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  return REAL(cudnnSetConvolutionMathType)(convolution, math);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  return REAL(cudnnSetConvolutionGroupCount)(convolution, groups);
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
                                                    cudnnFilterDescriptor_t filter, int* n, int* c, int* h, int* w) {
  return REAL(cudnnGetConvolution2dForwardOutputDim)(convolution, x, filter, n, c, h, w);
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t convolution,
                                                     cudnnTensorDescriptor_t y, int room, int* count,
                                                     cudnnConvolutionFwdAlgoPerfStruct* estimates) {
  return rank_algorithms(handle, {Pass::Forward, 0, x, w, y, convolution}, room, count, estimates);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                          cudnnTensorDescriptor_t dy,
                                                          cudnnConvolutionDescriptor_t convolution,
                                                          cudnnTensorDescriptor_t dx, int room, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerfStruct* estimates) {
  return rank_algorithms(handle, {Pass::Data, 0, dx, w, dy, convolution}, room, count, estimates);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                            cudnnTensorDescriptor_t dy,
                                                            cudnnConvolutionDescriptor_t convolution,
                                                            cudnnFilterDescriptor_t dw, int room, int* count,
                                                            cudnnConvolutionBwdFilterAlgoPerfStruct* estimates) {
  return rank_algorithms(handle, {Pass::Filter, 0, x, dw, dy, convolution}, room, count, estimates);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algorithm,
                                                      std::size_t* bytes) {
  return query_workspace(handle, {Pass::Forward, algorithm, x, w, y, convolution}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t dy,
                                                           cudnnConvolutionDescriptor_t convolution,
                                                           cudnnTensorDescriptor_t dx,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           std::size_t* bytes) {
  return query_workspace(handle, {Pass::Data, algorithm, dx, w, dy, convolution}, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t dy,
                                                             cudnnConvolutionDescriptor_t convolution,
                                                             cudnnFilterDescriptor_t dw,
                                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                                             std::size_t* bytes) {
  return query_workspace(handle, {Pass::Filter, algorithm, x, dw, dy, convolution}, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape,
                                      const void* x, cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, std::size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_shape, void* y) {
  return queue_convolution(handle, {Pass::Forward, algorithm, x_shape, w_shape, y_shape, convolution},
                           {alpha, beta, x, w, y, workspace, bytes});
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w_shape,
                                           const void* w, cudnnTensorDescriptor_t y_shape, const void* dy,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace, std::size_t bytes,
                                           const void* beta, cudnnTensorDescriptor_t x_shape, void* dx) {
  return queue_convolution(handle, {Pass::Data, algorithm, x_shape, w_shape, y_shape, convolution},
                           {alpha, beta, dx, w, dy, workspace, bytes});
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape,
                                             const void* x, cudnnTensorDescriptor_t y_shape, const void* dy,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
                                             std::size_t bytes, const void* beta, cudnnFilterDescriptor_t w_shape,
                                             void* dw) {
  return queue_convolution(handle, {Pass::Filter, algorithm, x_shape, w_shape, y_shape, convolution},
                           {alpha, beta, x, dw, dy, workspace, bytes});
}
