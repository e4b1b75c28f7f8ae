#include "cuda/cublas.h"

#include <cublas_v2.h>

#include "cuda/examination.h"

#define TRAINER_CUBLAS_FUNCTION(function) TRAINER_FUNCTION_OF(cublas_library(), function)
#define TRAINER_CUBLAS(function, ...) check(TRAINER_CUBLAS_FUNCTION(function)(__VA_ARGS__), #function)

namespace trainer::cuda {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) fail_call(call, TRAINER_CUBLAS_FUNCTION(cublasGetStatusString)(status));
}

cublasHandle_t create_handle() {
  cublasHandle_t handle = nullptr;
  TRAINER_CUBLAS(cublasCreate, &handle);
  return handle;
}

// Only when a later start-up check has failed, whose error is the one to report.
void destroy_handle(cublasHandle_t handle) { TRAINER_CUBLAS_FUNCTION(cublasDestroy)(handle); }

/// How cuBLAS, whose matrices lie column by column, is told to read the transpose of a matrix.
struct Transposed {
  cublasOperation_t operation;
  int64_t leading;  // 0 if it cannot.
};

Transposed transposed(const Matrices& matrices, int64_t rows, int64_t columns) {
  // The stride of an axis of one element means nothing, but cuBLAS checks it.
  const int64_t row = rows == 1 ? columns : matrices.row;
  const int64_t column = columns == 1 ? rows : matrices.column;
  if ((columns == 1 || column == 1) && row >= columns) return {CUBLAS_OP_N, row};
  return {CUBLAS_OP_T, (rows == 1 || row == 1) && column >= rows ? column : 0};
}

}  // namespace

const Library& cublas_library() {
  static const Library opened("cuBLAS", "cublas", CUBLAS_VER_MAJOR);
  return opened;
}

bool Matrices::suits_cublas(int64_t rows, int64_t columns) const {
  return stack >= 0 && transposed(*this, rows, columns).leading > 0;
}

Cublas::Cublas(int compute_capability)
    : workspace_bytes_(int64_t{compute_capability >= 90 ? 32 : 4} << 20),  // As NVIDIA recommends.
      workspace_(allocate(workspace_bytes_)),
      handle_(create_handle(), destroy_handle) {
  TRAINER_CUBLAS(cublasSetMathMode, handle_.get(), CUBLAS_DEFAULT_MATH);
  TRAINER_CUBLAS(cublasSetAtomicsMode, handle_.get(), CUBLAS_ATOMICS_NOT_ALLOWED);
}

void Cublas::multiply(const Gemm& gemm, Determinism determinism, cudaStream_t stream) {
  if (const bool is_fast = determinism == Determinism::Fast; is_fast != allows_tf32_) {
    TRAINER_CUBLAS(cublasSetMathMode, handle_.get(), is_fast ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    allows_tf32_ = is_fast;
  }
  if (stream != stream_) {
    // Setting the stream discards the workspace, and without one cuBLAS would allocate inside a graph.
    TRAINER_CUBLAS(cublasSetStream, handle_.get(), stream);
    TRAINER_CUBLAS(cublasSetWorkspace, handle_.get(), workspace_.get(), workspace_bytes_);
    stream_ = stream;
  }
  // Rows of c are the columns of its transpose, which is the transpose of b times that of a.
  const Transposed a = transposed(gemm.a, gemm.rows, gemm.depth);
  const Transposed b = transposed(gemm.b, gemm.depth, gemm.columns);
  const float alpha = 1;
  const float beta = gemm.accumulate ? 1 : 0;
  if (gemm.count == 1) {
    TRAINER_CUBLAS(cublasSgemm_64, handle_.get(), b.operation, a.operation, gemm.columns, gemm.rows, gemm.depth, &alpha,
                   gemm.b.data, b.leading, gemm.a.data, a.leading, &beta, gemm.c, gemm.c_row);
  } else {
    TRAINER_CUBLAS(cublasSgemmStridedBatched_64, handle_.get(), b.operation, a.operation, gemm.columns, gemm.rows,
                   gemm.depth, &alpha, gemm.b.data, b.leading, gemm.b.stack, gemm.a.data, a.leading, gemm.a.stack,
                   &beta, gemm.c, gemm.c_row, gemm.c_stack, gemm.count);
  }
}

}  // namespace trainer::cuda
