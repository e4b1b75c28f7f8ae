#include <atomic>

#include "ops/index/launches.h"
#include "ops/kernel/blocks_cpu.h"

TRAINER_KERNELS_BEGIN
namespace {

void run_check_range(const CheckRange& op, const Call& call) {
  const Strided input(call.inputs[0]);
  const View& output = call.outputs[0];
  std::atomic<int64_t> first_bad = output.shape.elements();
  for_each_block(call, [&](int64_t begin, int64_t count) {
    Block<double> buffer;
    const double* values = input.read(begin, count, buffer.data());
    for (int64_t i = 0; i < count; ++i) {
      const bool allowed = op.allows(values[i]);
      const double value = allowed ? values[i] : 0;
      if (op.ids) {
        output.as<int64_t>()[begin + i] = static_cast<int64_t>(value);
      } else {
        output.as()[begin + i] = static_cast<float>(value);
      }
      if (allowed) continue;
      for (int64_t known = first_bad; begin + i < known && !first_bad.compare_exchange_weak(known, begin + i);) {
      }
    }
  });
  if (first_bad == output.shape.elements()) return;
  *call.fault = op.fault;
  call.fault->row = first_bad / op.row_elements;
  input.copy_out(first_bad, 1, &call.fault->value);
}

void run_gather(const Gather& /*op*/, const Call& call) {
  const View& x = call.inputs[0];
  const int64_t* ids = call.inputs[1].as<int64_t>();
  const int64_t count = call.inputs[1].shape.elements();
  const int64_t bytes = x.shape[2] * element_size(x.dtype);
  if (bytes == 0) return;
  parallel_ranges(call.workers, x.shape[0] * count, divide_up(kParallelElements / 4, x.shape[2]),
                  [&](int64_t begin, int64_t end) {
                    const std::byte* from = x.as<std::byte>() + begin / count * x.shape[1] * bytes;
                    std::byte* to = call.outputs[0].as<std::byte>() + begin * bytes;
                    for (int64_t i = begin % count, left = end - begin; left > 0; --left, to += bytes) {
                      if (bytes == sizeof(float)) {
                        std::memcpy(to, from + ids[i] * bytes, sizeof(float));  // A fixed size needs no call.
                      } else {
                        std::memcpy(to, from + ids[i] * bytes, bytes);
                      }
                      if (++i < count) continue;
                      i = 0;
                      from += x.shape[1] * bytes;
                    }
                  });
}

// Each thread owns a range of the output's rows, and picks those out of all the ids.
void run_scatter_add(const ScatterAdd& /*op*/, const Call& call) {
  const int64_t* ids = call.inputs[1].as<int64_t>();
  const int64_t count = call.inputs[1].shape.elements();
  const int64_t n = call.outputs[0].shape[1];
  const int64_t inner = call.outputs[0].shape[2];
  const int64_t rows = call.outputs[0].shape[0] * n;
  const int64_t work = call.outputs[0].shape.elements() + call.inputs[0].shape.elements();
  const int64_t grain = work < 2 * kParallelElements ? rows : divide_up(rows, call.workers);
  parallel_ranges(call.workers, rows, grain, [&](int64_t begin, int64_t end) {
    float* output = call.outputs[0].as();
    std::fill(output + begin * inner, output + end * inner, 0.0F);
    for (int64_t outer = begin / n; outer * n < end; ++outer) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t row = outer * n + ids[i];
        if (row < begin || row >= end) continue;
        const float* __restrict from = call.inputs[0].as() + (outer * count + i) * inner;
        float* __restrict to = output + row * inner;
        for (int64_t j = 0; j < inner; ++j) to[j] += from[j];
      }
    }
  });
}

RowCut cut_gather(const Gather& /*op*/, const Call& call) {
  return call.inputs[0].shape[0] == 1 ? kByRow<0> : RowCut();
}

const Registration<CheckRange, run_check_range> kCheckRange;
const Registration<Gather, run_gather, nullptr, cut_gather> kGather;
const Registration<ScatterAdd, run_scatter_add> kScatterAdd;

}  // namespace
TRAINER_KERNELS_END
