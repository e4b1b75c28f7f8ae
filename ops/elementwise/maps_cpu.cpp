#include "ops/elementwise/maps.h"
#include "ops/kernel/blocks_cpu.h"
#include "ops/kernel/flush_cpu.h"

// A block of each operand is brought to contiguous float32, in the first cache, unless it lies so already. So each
// formula needs only one loop, whatever the layouts and types.

TRAINER_KERNELS_BEGIN
namespace {

constexpr int kMaxOperands = 3;
using Operands = std::array<const float*, kMaxOperands>;

void run_blocks(const Call& call, void (*apply)(Operands, float*, int64_t)) {
  std::array<Strided, kMaxOperands> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) inputs[i] = Strided(call.inputs[i]);
  const size_t used = call.inputs.size();
  parallel_ranges(call.workers, call.outputs[0].shape.elements(), kParallelElements, [&](int64_t first, int64_t end) {
    alignas(64) std::array<Block<float>, kMaxOperands> buffers;
    Operands operands{};
    int64_t filled = 0;  // Of a constant's buffer.
    for (int64_t begin = first, count = 0; begin < end; begin += count, filled = std::max(filled, count)) {
      count = std::min(kBlockElements, end - begin);
      for (size_t i = 0; i < used; ++i) count = std::min(count, inputs[i].left_in_long_run(begin));
      for (size_t i = 0; i < used; ++i) {
        if (count > filled || !inputs[i].is_constant()) operands[i] = inputs[i].read(begin, count, buffers[i].data());
      }
      apply(operands, call.outputs[0].as() + begin, count);
      flush_if_invariant(call, call.outputs[0].as() + begin, count);
    }
  });
}

template <class Map>
struct MapKernel {
  static void apply(Operands operands, float* output, int64_t count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      std::array<Floats, Map::kOperands> values;
      for (int j = 0; j < Map::kOperands; ++j) values[j] = load(operands[j] + i, count - i);
      store(Map::apply(values.data()), output + i, count - i);
    }
  }

  static void run(const Call& call) { run_blocks(call, apply); }
};

const MapRegistration<Target::TRAINER_CPU_TARGET, MapKernel> kMaps{AllMaps()};

}  // namespace
TRAINER_KERNELS_END
