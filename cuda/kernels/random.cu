#include "cuda/kernels/launch.cuh"
#include "ops/random/philox.h"

// A thread computes one block of the generator and writes the two or four elements that it gives.

namespace trainer::cuda {
namespace {

constexpr int elements_per_block(const Draw& op) { return op.kind == Draw::Kind::Integers ? 2 : 4; }

__global__ void draw(Draw op, const int64_t* draws, void* output, int64_t count) {
  const int each = elements_per_block(op);
  for (int64_t block = first_index(); block * each < count; block += grid_threads()) {
    const philox4x32_ctr_t words = scalar::random_block(op.key, *draws, op.skipped / each + block);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int64_t i = block * each + j;
      if (j >= each || i >= count) break;
      if (op.kind == Draw::Kind::Uniform) {
        static_cast<float*>(output)[i] = scalar::uniform_value(op, words.v[j]);
      } else if (op.kind == Draw::Kind::Normal) {
        static_cast<float*>(output)[i] = scalar::normal_value(
            op, scalar::unit_float(words.v[j & 2]), scalar::unit_float(words.v[j | 1]), static_cast<float>(j % 2));
      } else if (op.kind == Draw::Kind::Integers) {
        static_cast<uint64_t*>(output)[i] =
            op.lowest + scalar::below(op.range, words.v[2 * j % 4], words.v[2 * j % 4 + 1]);
      } else {
        static_cast<bool*>(output)[i] = words.v[j] < op.range;
      }
    }
  }
}

void run_draw(const Draw& op, const Call& call) {
  const int64_t count = call.outputs[0].shape.elements();
  launch(draw, threads_for(divide_up(count, elements_per_block(op))), op, call.inputs[0].as<int64_t>(),
         call.outputs[0].data, count);
}

__global__ void keep_scaled(const float* __restrict__ x, const bool* __restrict__ keep, float scale,
                            float* __restrict__ y, int64_t count) {
  for (int64_t i = first_index(); i < count; i += grid_threads()) y[i] = scalar::select(keep[i], x[i] * scale, 0.0F);
}

void run_keep_scaled(const KeepScaled& op, const Call& call) {
  const int64_t count = call.outputs[0].shape.elements();
  launch(keep_scaled, threads_for(count), call.inputs[0].as(), call.inputs[1].as<bool>(), op.scale,
         call.outputs[0].as(), count);
}

const Registration<Draw, run_draw> kDraw;
const Registration<KeepScaled, run_keep_scaled> kKeepScaled;

}  // namespace
}  // namespace trainer::cuda
