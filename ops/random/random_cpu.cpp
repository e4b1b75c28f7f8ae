#include "ops/kernel/blocks_cpu.h"
#include "ops/random/philox.h"

TRAINER_KERNELS_BEGIN
namespace {

/// The draw's words from `first`, a multiple of 4, on. The compiler turns the loop into vector code.
void fill_words(uint64_t key, uint64_t draw, int64_t first, int64_t count, uint32_t* __restrict words) {
  for (int64_t block = 0; block < divide_up(count, 4); ++block) {
    const philox4x32_ctr_t random = random_block(key, draw, first / 4 + block);
    for (int i = 0; i < 4; ++i) words[4 * block + i] = random.v[i];
  }
}

void write_normal(const Draw& op, const uint32_t* words, int64_t count, float* output) {
  const int64_t pairs = divide_up(count, 2);
  std::array<std::array<float, kBlockElements / 2>, 2> halves;
  for (int64_t i = 0; i < 2 * pairs; ++i) halves[i % 2][i / 2] = unit_float(words[i]);
  for (int64_t i = 0; i < pairs; i += kLanes) {
    const Floats even = load(&halves[0][i], pairs - i);
    const Floats odd = load(&halves[1][i], pairs - i);
    store(normal_value(op, even, odd, 0), &halves[0][i]);
    store(normal_value(op, even, odd, 1), &halves[1][i]);
  }
  for (int64_t i = 0; i < count; ++i) output[i] = halves[i % 2][i / 2];
}

void run_draw(const Draw& attributes, const Call& call) {
  const auto draw = static_cast<uint64_t>(*call.inputs[0].as<int64_t>());
  const View& output = call.outputs[0];
  for_each_block(call, [&](int64_t begin, int64_t count) {
    const Draw op = attributes;
    const int64_t words_each = op.kind == Draw::Kind::Integers ? 2 : 1;
    std::array<uint32_t, 2 * kBlockElements> words;
    fill_words(op.key, draw, (op.skipped + begin) * words_each, count * words_each, words.data());
    if (op.kind == Draw::Kind::Uniform) {
      float* values = output.as() + begin;
      for (int64_t i = 0; i < count; ++i) values[i] = uniform_value(op, words[i]);
    } else if (op.kind == Draw::Kind::Normal) {
      write_normal(op, words.data(), count, output.as() + begin);
    } else if (op.kind == Draw::Kind::Integers) {
      uint64_t* values = output.as<uint64_t>() + begin;
      for (int64_t i = 0; i < count; ++i) values[i] = op.lowest + below(op.range, words[2 * i], words[2 * i + 1]);
    } else {
      uint8_t* __restrict values = output.as<uint8_t>() + begin;
      const auto highest = static_cast<uint32_t>(op.range - 1);
      for (int64_t i = 0; i < count; ++i) values[i] = static_cast<uint8_t>(op.range != 0 && words[i] <= highest);
    }
  });
}

void run_keep_scaled(const KeepScaled& op, const Call& call) {
  for_each_block(call, [&](int64_t begin, int64_t count) {
    const float* x = call.inputs[0].as() + begin;
    const uint8_t* keep = call.inputs[1].as<uint8_t>() + begin;
    float* __restrict y = call.outputs[0].as() + begin;
    const float scale = op.scale;
    for (int64_t i = 0; i < count; ++i) {
      const float scaled = x[i] * scale;
      y[i] = keep[i] != 0 ? scaled : 0;
    }
  });
}

const Registration<Draw, run_draw> kDraw;
const Registration<KeepScaled, run_keep_scaled, nullptr, kByElement> kKeepScaled;

}  // namespace
TRAINER_KERNELS_END
