#include "core/bands.h"

#include <trainer/memory.h>
#include <trainer/ops.h>

#include <random>

#include "core/recorder.h"
#include "tests/support/expect.h"

// Replay takes bands of rows through several launches at once. Plain code never does, and is the reference.

namespace trainer::test {
namespace {

class BandedReplay : public testing::Test {
 protected:
  void SetUp() override {
    if (current_device() != Device::cpu()) GTEST_SKIP() << "Only the CPU works in bands.";
  }
  void TearDown() override { set_thread_count(0); }

  static std::vector<std::string> launches_of(const std::function<Tensor()>& step) {
    Recording recording = Recorder::list([&] { step(); }, [](const Recording&) {}).first;
    fuse_into_bands(recording);
    std::vector<std::string> names;
    for (const Recording::Launch& launch : recording.launches) names.emplace_back(launch.operation->name);
    return names;
  }
};

/// One of the things that a step may do with images, some of which mix their rows. `earlier` has their shape.
Tensor stage(uint32_t kind, const Tensor& x, const Tensor& earlier, const Tensor& weights) {
  const int64_t n = x.dim(-1);
  const Tensor vector = select(select(select(weights, 0, 0), 0, 0), 0, 0);
  const std::vector<std::function<Tensor()>> stages{
      [&] { return tanh(x); },
      [&] { return x * earlier + 0.5; },
      [&] { return leaky_relu(x - vector, 0.1F); },
      [&] { return where(x > earlier, x, 0); },
      [&] { return dense(x, select(select(weights, 0, 1), 0, 1), vector, Activation::Tanh); },
      [&] { return conv2d(x, weights, vector, {.padding = Padding::Same, .activation = Activation::Tanh}); },
      [&] { return max_pool2d(x, 2, {.strides = 1, .padding = Padding::Same}); },
      [&] { return batch_norm(x, vector, vector).output; },
      [&] { return layer_norm(x, vector, vector); },
      [&] { return softmax(x); },
      [&] {
        return x - mean(x, {1, 2}, {.keepdims = true});
      },
      [&] { return x - mean(x, 0); },
      [&] { return x + select(x, 0, x.dim(0) - 1); },
      [&] { return x + reshape(swap_axes(x, 0, 1), x.shape()); },
      [&] {
        return concat({slice(x, 0, {1}), slice(earlier, 0, {0, 1})}, 0);
      },
      [&] {
        return concat({slice(x, -1, {n / 2}), slice(earlier, -1, {0, n / 2})}, -1);
      },
      [&] { return gather(x, x.dim(0) - 1 - arange(x.dim(0))); },
      [&] { return dropout(x, 0.25, RandomStream(7)); }};
  return stages[kind % stages.size()]();
}

TEST_F(BandedReplay, GivesTheBitsOfPlainCodeForRandomSteps) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    const auto between = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low)); };
    const int64_t channels = between(5, 12);
    const Tensor images = RandomStream(seed).normal({between(2, 9), between(20, 24), between(20, 24), channels});
    const Tensor weights = RandomStream(seed + 1).normal({3, 3, channels, channels}).set_requires_grad();
    const std::vector<uint64_t> kinds{random(), random(), random(), random(), random(), 2};
    const auto step = [&](TensorList arguments) {
      Tensors values{arguments[0], arguments[0] * sum(weights)};
      for (const uint64_t kind : kinds)
        values.push_back(stage(kind, values.back(), values[values.size() - 2], weights));
      return Tensors{values.back(), values[3], gradients(mean(square(values.back())), weights)[0]};
    };
    const Tensors expected = step(images);
    set_thread_count(1 + static_cast<int>(seed % 4));
    const CompiledStep compiled = compile_step(step);
    for (int call = 0; call < 2; ++call) EXPECT_TRUE(same_bits(compiled(images), expected)) << "seed " << seed;
  }
}

TEST_F(BandedReplay, JoinsLayersAcrossLaunchesThatDoNotDependOnThem) {
  set_thread_count(2);
  const Tensor images = ones({8, 40, 40, 8});
  const Tensor kernel = ones({3, 3, 8, 8});
  const Tensor rows = ones({1, 300, 300});
  EXPECT_EQ(launches_of([&] { return max_pool2d(leaky_relu(conv2d(images, kernel), 0.1F)) * 2; }),
            (std::vector<std::string>{"fill", "fill", "bands"}));
  EXPECT_EQ(launches_of([&] { return exp(tanh(rows)); }), std::vector<std::string>{"bands"});
  EXPECT_EQ(launches_of([&] { return exp(select(tanh(images), 0, 0)); }), (std::vector<std::string>{"tanh", "exp"}));
}

TEST_F(BandedReplay, KeepsTheOrderOfWhatOutlastsTheStep) {
  const Tensor x = ones({10000});
  Tensor kept;
  const CompiledStep faulty = compile_step([&](TensorList ids) {
    kept = x * 2;
    return Tensors{gather(x, ids[0])};
  });
  EXPECT_THROW(faulty(full({1}, -1)), Error);
  EXPECT_EQ(sum(kept).item(), 20000);

  std::vector<float> memory(10000, 1);
  const Tensor read = Tensor::borrow_while_alive({10000}, std::span(memory));
  const Tensor written = Tensor::borrow_while_alive({10000}, std::span(memory));
  const CompiledStep overwriting = compile_step([&](TensorList /*none*/) {
    const Tensor doubled = read * 2;
    written.assign(zeros({}));
    return Tensors{sum(doubled)};
  });
  EXPECT_EQ(overwriting()[0].item(), 20000);
}

TEST_F(BandedReplay, KeepsNoWholeTensorBetweenItsMembers) {
  set_thread_count(2);
  const Tensor x = ones({1000, 1000});
  const CompiledStep compiled = compile_step([&](TensorList /*none*/) { return Tensors{sum(exp(tanh(x) * x), 1)}; });
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  compiled();
  EXPECT_LT(memory_use().peak - before, x.elements());  // A quarter of its bytes.
}

}  // namespace
}  // namespace trainer::test
