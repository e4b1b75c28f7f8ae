#include <gtest/gtest.h>

#include "tests/emulator/control.h"
#include "tests/support/determinism.h"
#include "tests/support/expect.h"
#include "trainer/ops.h"

// What the recurrent and convolution kernels queue, on cards of several kinds.

namespace trainer::test {
namespace {

using emulator::counters;
using Tensors = std::vector<Tensor>;

// A card's properties are read when it is first used, so each kind has a number that no other test uses.
constexpr Device kUsual = Device::cuda(0);
constexpr Device kWithDisplay = Device::cuda(6);
constexpr Device kMaxwell = Device::cuda(7);

class Cards : public testing::Test {
 protected:
  Cards() { emulator::configure({.devices = 8}); }
  ~Cards() override { emulator::configure({.devices = 8}); }
};

struct Trained {
  Tensors results;
  emulator::Counters queued;
};

/// A layer with every option, forward and backward.
Trained train(Device device, int64_t gates, int64_t batch, int64_t time, int64_t units) {
  const DeviceScope scope(device);
  set_seed(1);
  const auto parameter = [](const Shape& shape) { return random_uniform(shape, -0.3F, 0.3F).set_requires_grad(); };
  const int64_t width = gates * units;
  Tensors inputs{parameter({batch, time, 2}), parameter({2, width}), parameter({units, width}),
                 parameter(gates == 4 ? Shape{width} : Shape{2, width}), parameter({batch, units})};
  if (gates == 4) inputs.push_back(parameter({batch, units}));
  const RecurrentOptions options{.return_sequences = true,
                                 .go_backwards = true,
                                 .mask = random_uniform({batch, time}) < 0.8F,
                                 .initial_state = {inputs.begin() + 4, inputs.end()}};
  const Tensor gradient = random_uniform({batch, time, units});
  emulator::reset_counters();
  const RecurrentResult layer = (gates == 4 ? lstm : gru)(inputs[0], {inputs[1], inputs[2], inputs[3]}, options);
  Trained trained{gradients(layer.output, inputs, {.output_gradient = gradient}), counters()};
  trained.results.insert(trained.results.end(), {layer.output, layer.state.back()});
  for (Tensor& result : trained.results) result = result.detach().to(Device::cpu());
  return trained;
}

TEST_F(Cards, ASequenceTakesAsManyLaunchesAsOneStep) {
  for (const int64_t gates : {3, 4}) {
    const emulator::Counters one = train(kUsual, gates, 2, 1, 128).queued;
    const emulator::Counters several = train(kUsual, gates, 2, 9, 128).queued;
    EXPECT_EQ(several.kernel_launches, one.kernel_launches);
    EXPECT_EQ(several.cublas_calls, 4);
  }
}

TEST_F(Cards, ACardWithATimeOutSplitsTheSequenceAndGivesTheSameBits) {
  for (const int64_t gates : {3, 4}) {
    const Trained whole = train(kUsual, gates, 35, 32, 3);
    emulator::configure({.devices = 8, .multiprocessors = 1, .kernel_timeout = 1});
    const Trained split = train(kWithDisplay, gates, 35, 32, 3);
    EXPECT_EQ(split.queued.kernel_launches, whole.queued.kernel_launches + 2) << "one more launch each way";
    EXPECT_TRUE(same_bits(split.results, whole.results));
  }
}

TEST_F(Cards, ACardWithLittleSharedMemoryKeepsWhatFitsAndStepsThroughTheRest) {
  const Trained usual = train(kUsual, 4, 2, 3, 104);
  const Trained expected = train(Device::cpu(), 4, 2, 3, 105);
  emulator::configure({.devices = 8, .shared_memory = 48 << 10});
  EXPECT_TRUE(same_bits(train(kMaxwell, 4, 2, 3, 104).results, usual.results));
  EXPECT_EQ(train(kMaxwell, 3, 2, 3, 128).queued.cublas_calls, 4);
  const Trained stepped = train(kMaxwell, 4, 2, 3, 105);
  EXPECT_EQ(stepped.queued.cublas_calls, 4 + 2 * 3);
  for (size_t i = 0; i < expected.results.size(); ++i) {
    EXPECT_LE(relative_error(Array(stepped.results[i]), Array(expected.results[i])), 1e-5) << "result " << i;
  }
}

TEST_F(Cards, TheInvariantModeGivesTheCpusBitsOnEveryCard) {
  const DeterminismScope mode(Determinism::Invariant);
  for (const int64_t gates : {3, 4}) {
    const Trained usual = train(kUsual, gates, 2, 3, 70);
    EXPECT_TRUE(same_bits(usual.results, train(Device::cpu(), gates, 2, 3, 70).results));
    EXPECT_EQ(usual.queued.kernel_launches, train(kUsual, gates, 2, 1, 70).queued.kernel_launches);
    emulator::configure({.devices = 8, .shared_memory = 48 << 10});
    const Trained stepped = train(kMaxwell, gates, 2, 3, 70);
    EXPECT_GT(stepped.queued.kernel_launches, usual.queued.kernel_launches);
    EXPECT_TRUE(same_bits(stepped.results, usual.results));
    emulator::configure({.devices = 8, .multiprocessors = 1, .kernel_timeout = 1});
    EXPECT_TRUE(
        same_bits(train(kWithDisplay, gates, 35, 32, 3).results, train(Device::cpu(), gates, 35, 32, 3).results));
    emulator::configure({.devices = 8});
  }
}

TEST_F(Cards, OnlyTheFastModeAllowsTf32AndAtomicsAndAChangeOfModeTakesEffectAtOnce) {
  const Tensors weights{ones({2, 3, 3, 4}).set_requires_grad(), ones({4, 5}).set_requires_grad()};
  const auto compute = [&](TensorList x) {
    const Tensors inputs{x[0].detach().set_requires_grad(), weights[0], weights[1]};
    return gradients(sum(dense(conv2d(inputs[0], inputs[1], {}, {.strides = 2, .padding = Padding::Same}), inputs[2])),
                     inputs);
  };
  const CompiledStep step = compile_step(compute);
  const Tensor x = ones({2, 6, 7, 3});
  const Tensors expected = compute(x);
  using enum Determinism;
  for (const Determinism mode : {Reproducible, Fast, Reproducible, Invariant, Fast, Invariant, Reproducible}) {
    const DeterminismScope scope(mode);
    for (const bool is_compiled : {false, true}) {
      SCOPED_TRACE(to_string(mode) + (is_compiled ? ", compiled" : ", eager"));
      emulator::reset_counters();
      EXPECT_TRUE(same_bits(is_compiled ? step(x) : compute(x), expected));  // Small whole numbers are exact.
      EXPECT_EQ(counters().cudnn_calls, mode == Invariant ? 0 : 3);
      EXPECT_EQ(counters().cublas_calls, mode == Invariant ? 0 : 3);
      EXPECT_EQ(counters().reduced_precision_calls, mode == Fast ? 6 : 0);
      EXPECT_EQ(counters().nondeterministic_calls, mode == Fast ? 2 : 0);
    }
    for (int replay = 0; replay < 2; ++replay) EXPECT_TRUE(same_bits(step(x), expected));  // This makes a graph.
  }
}

TEST_F(Cards, AnUnalignedImageAndGradientGoToCudnnToo) {
  const Tensor x = slice(random_uniform({3, 3, 3, 1}), 0, {.start = 1});
  const Tensor gradient = slice(random_uniform({3, 1, 1, 3}), 0, {.start = 1});
  const Tensor kernel = random_uniform({3, 3, 1, 3}).set_requires_grad();
  const auto results = [&](const Tensor& images, const Tensor& arriving) {
    const Tensor y = conv2d(images, kernel);
    return Tensors{y, gradients(y, kernel, {.output_gradient = arriving})[0]};
  };
  emulator::reset_counters();
  EXPECT_TRUE(same_bits(results(x, gradient), results(x.clone(), gradient.clone())));
  EXPECT_EQ(counters().cudnn_calls, 4);
}

}  // namespace
}  // namespace trainer::test
