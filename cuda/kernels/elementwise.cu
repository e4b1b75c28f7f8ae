#include "cuda/kernels/strided.cuh"
#include "ops/elementwise/launches.h"
#include "ops/elementwise/maps.h"
#include "ops/kernel/flush.h"

// Neighbouring threads write neighbouring outputs. Where every operand of a map is contiguous float32 or a single
// value, each thread moves 16 bytes at a time. Otherwise it finds one element in each operand's layout and converts it.

namespace trainer::cuda {
namespace {

constexpr int kMaxOperands = 3;
constexpr int kPack = 4;

struct Operands {
  Strided each[kMaxOperands];
};

struct PackedOperands {
  const float* data[kMaxOperands];
  bool is_single[kMaxOperands];
};

struct alignas(sizeof(float) * kPack) Pack {
  float values[kPack];
};

Operands operands_of(const Call& call) {
  Operands operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) operands.each[i] = Strided(call.inputs[i]);
  return operands;
}

template <class Map>
__global__ void map_elements(Operands operands, float* __restrict__ output, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    float values[Map::kOperands];
#pragma unroll
    for (int j = 0; j < Map::kOperands; ++j) values[j] = read<float>(operands.each[j], i);
    output[i] = scalar::flushed(Map::apply(values));
  }
}

template <class Map>
__global__ void map_packs(PackedOperands operands, Pack* __restrict__ output, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    Pack packs[Map::kOperands];
#pragma unroll
    for (int j = 0; j < Map::kOperands; ++j) {
      const float* data = operands.data[j];
      packs[j] = operands.is_single[j] ? Pack{{*data, *data, *data, *data}} : reinterpret_cast<const Pack*>(data)[i];
    }
    Pack result;
#pragma unroll
    for (int lane = 0; lane < kPack; ++lane) {
      float values[Map::kOperands];
#pragma unroll
      for (int j = 0; j < Map::kOperands; ++j) values[j] = packs[j].values[lane];
      result.values[lane] = scalar::flushed(Map::apply(values));
    }
    output[i] = result;
  }
}

void run_map(const Call& call, void (*by_element)(Operands, float*, int64_t),
             void (*by_pack)(PackedOperands, Pack*, int64_t)) {
  const View& output = call.outputs[0];
  const int64_t count = output.shape.elements();
  const Operands operands = operands_of(call);
  PackedOperands packed{};
  bool can_pack = count % kPack == 0 && is_aligned(output.data, sizeof(Pack));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Strided& operand = operands.each[i];
    packed.data[i] = static_cast<const float*>(operand.data);
    packed.is_single[i] = operand.rank == 1 && operand.strides[0] == 0;
    can_pack = can_pack && operand.dtype == DType::Float32 &&
               (packed.is_single[i] || (operand.is_contiguous() && is_aligned(operand.data, sizeof(Pack))));
  }
  if (can_pack) return launch(by_pack, threads_for(count / kPack), packed, output.as<Pack>(), count / kPack);
  launch(by_element, threads_for(count), operands, output.as(), count);
}

template <class Map>
struct MapKernel {
  static void run(const Call& call) { run_map(call, map_elements<Map>, map_packs<Map>); }
};

template <class T>
__global__ void compare(Compare op, Operands operands, bool* __restrict__ output, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    output[i] = op(read<T>(operands.each[0], i), read<T>(operands.each[1], i));
  }
}

void run_compare(const Compare& op, const Call& call) {
  const int64_t count = call.outputs[0].shape.elements();
  auto* kernel = &compare<int64_t>;
  if (op.as == DType::Float32) kernel = compare<float>;
  if (op.as == DType::Float64) kernel = compare<double>;
  launch(kernel, threads_for(count), op, operands_of(call), call.outputs[0].as<bool>(), count);
}

template <class T>
__global__ void choose(Operands operands, T* __restrict__ output, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) {
    output[i] = read<bool>(operands.each[0], i) ? read<T>(operands.each[1], i) : read<T>(operands.each[2], i);
  }
}

void run_where(const Where& /*op*/, const Call& call) {
  const int64_t count = call.outputs[0].shape.elements();
  visit_dtype(call.outputs[0].dtype, [&](auto zero) {
    using T = decltype(zero);
    launch(choose<T>, threads_for(count), operands_of(call), call.outputs[0].as<T>(), count);
  });
}

const MapRegistration<Target::Cuda, MapKernel> kMaps{scalar::AllMaps()};
const Registration<Compare, run_compare> kCompare;
const Registration<Where, run_where> kWhere;

}  // namespace
}  // namespace trainer::cuda
