#include "ops/kernel/strided.h"
#include "ops/reduce/lanes_cpu.h"

// One thread takes each row whole: its maximum, then its sum of exponentials, then its outputs.

TRAINER_KERNELS_BEGIN
namespace {

struct Normalizer {
  float max;
  float sum;
};

/// Also writes each e^(x - max) to `exponentials`, unless that is null.
Normalizer normalizer_of(const float* row, int64_t n, float* exponentials) {
  const float max = reduce_row<Reduce::Kind::Max>(row, n);
  return {max, reduce_row<Reduce::Kind::Sum>(n, [=](int64_t i, int64_t left) {
            const Floats values = exp_of(load(row + i, left, -kInfinity) - max);
            if (exponentials != nullptr) store(values, exponentials + i, left);
            return values;
          })};
}

/// Returns the row's softmax in `to`.
void write_softmax(const float* row, int64_t n, float* to) {
  const float sum = normalizer_of(row, n, to).sum;
  for (int64_t i = 0; i < n; i += kLanes) store(load(to + i, n - i) / sum, to + i, n - i);
}

template <class Body>
void for_each_row(const Call& call, const Body& body) {
  const Shape& shape = call.inputs[0].shape;
  parallel_ranges(call.workers, shape[0], divide_up(kParallelElements / 2, shape[1] + 64),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t row = begin; row < end; ++row)
                      body(row, call.inputs[0].as() + row * shape[1], shape[1]);
                  });
}

void run_softmax(const RowSoftmax& op, const Call& call) {
  for_each_row(call, [&](int64_t row, const float* x, int64_t n) {
    float* to = call.outputs[0].as() + row * n;
    if (!op.log) return write_softmax(x, n, to);
    const Normalizer normalizer = normalizer_of(x, n, nullptr);
    const float log_sum = log_of(normalizer.sum);
    for (int64_t i = 0; i < n; i += kLanes) store(load(x + i, n - i) - normalizer.max - log_sum, to + i, n - i);
  });
}

void run_sparse_crossentropy(const SparseCrossentropy& /*op*/, const Call& call) {
  for_each_row(call, [&](int64_t row, const float* x, int64_t n) {
    const int64_t label = call.inputs[1].as<int64_t>()[row];
    if (call.inputs.size() == 2) {
      const Normalizer normalizer = normalizer_of(x, n, nullptr);
      call.outputs[0].as()[row] = log_of(normalizer.sum) - (x[label] - normalizer.max);
      return;
    }
    float* to = call.outputs[0].as() + row * n;
    write_softmax(x, n, to);
    to[label] -= 1;
    const float gradient = call.inputs[2].as()[row];
    for (int64_t i = 0; i < n; i += kLanes) store(load(to + i, n - i) * gradient, to + i, n - i);
  });
}

const Registration<RowSoftmax, run_softmax, nullptr, kByRow<>> kSoftmax;
const Registration<SparseCrossentropy, run_sparse_crossentropy, nullptr, kByRow<>> kSparseCrossentropy;

}  // namespace
TRAINER_KERNELS_END
