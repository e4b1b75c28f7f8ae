#include "ops/elementwise/launches.h"
#include "ops/kernel/blocks_cpu.h"
#include "ops/kernel/convert.h"

TRAINER_KERNELS_BEGIN
namespace {

template <class T>
void compare_as(Compare op, const Call& call) {
  const Strided left(call.inputs[0]);
  const Strided right(call.inputs[1]);
  for_each_block(call, [&](int64_t begin, int64_t count) {
    std::array<Block<T>, 2> buffers;
    const T* a = left.read(begin, count, buffers[0].data());
    const T* b = right.read(begin, count, buffers[1].data());
    uint8_t* __restrict output = call.outputs[0].as<uint8_t>() + begin;
    const Compare compare = op;
    for (int64_t i = 0; i < count; ++i) output[i] = compare(a[i], b[i]);
  });
}

void run_compare(const Compare& op, const Call& call) {
  if (op.as == DType::Float32) return compare_as<float>(op, call);
  return op.as == DType::Float64 ? compare_as<double>(op, call) : compare_as<int64_t>(op, call);
}

void run_where(const Where& /*op*/, const Call& call) {
  const std::array inputs{Strided(call.inputs[0]), Strided(call.inputs[1]), Strided(call.inputs[2])};
  visit_dtype(call.outputs[0].dtype, [&]<class T>(T) {
    for_each_block(call, [&](int64_t begin, int64_t count) {
      Block<bool> conditions;
      Block<T> buffer;
      // As bytes, which the compiler vectorises.
      const auto* condition = reinterpret_cast<const uint8_t*>(inputs[0].read(begin, count, conditions.data()));
      const T* yes = inputs[1].read(begin, count, buffer.data());
      T* __restrict output = call.outputs[0].as<T>() + begin;
      inputs[2].copy_out(begin, count, output);
      for (int64_t i = 0; i < count; ++i) {
        const T chosen = yes[i];
        const T other = output[i];
        output[i] = condition[i] != 0 ? chosen : other;
      }
    });
  });
}

const Registration<Compare, run_compare, nullptr, kByElement> kCompare;
const Registration<Where, run_where, nullptr, kByElement> kWhere;

}  // namespace
TRAINER_KERNELS_END
