#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>

#include "ops/update/update.h"
#include "tests/support/determinism.h"
#include "tests/support/expect.h"
#include "trainer/trainer.h"

// The library's own kernels give the CPU's very bits. The sizes here reach each of their paths, and make blocks loop.

namespace trainer::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor noise(const Shape& shape, uint64_t seed = 1) {
  const Device device = current_device();
  const DeviceScope host(Device::cpu());
  return RandomStream(seed).normal(shape).to(device);
}

std::array<Tensors, 2> on_gpu_and_cpu(const std::function<Tensors()>& compute) {
  const Tensors on_gpu = compute();
  const DeviceScope host(Device::cpu());
  return {on_gpu, compute()};
}

void expect_the_cpus_bits(const std::function<Tensors()>& compute) {
  const auto [actual, expected] = on_gpu_and_cpu(compute);
  ASSERT_NE(actual.front().device(), Device::cpu());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << "result " << i;
}

TEST(Kernels, MapsOnSpecialValuesInEveryAlignment) {
  expect_the_cpus_bits([] {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const Tensor special({8}, {0, -0.0F, kInfinity, -kInfinity, NAN, 1e-30F, 3e38F, -90});
    const Tensor all = concat({special, noise({1000}) * 5});
    Tensors results;
    for (const Tensor& x : {all, slice(all, 0, {1, 1005}), slice(all, 0, {.step = -1})}) {
      results.insert(results.end(), {exp(x), log(x), tanh(x), sigmoid(x), sin(x), sqrt(x), relu(x), x * x, 3 / x,
                                     pow(x, 2.5), maximum(x, 0.5), x < 1, cast(x, DType::Int32), cast(x, DType::UInt8),
                                     erf(x), gelu(x), selu(x), silu(x), mish(x)});
    }
    return results;
  });
}

TEST(Kernels, Transposes) {
  expect_the_cpus_bits([] {
    return Tensors{transpose(noise({33, 65})).clone(), swap_axes(noise({70, 40, 35})).clone(),
                   transpose(slice(noise({50, 50}), 1, {3, 44})).clone(), transpose(noise({3, 4, 5, 6})).clone()};
  });
}

TEST(Kernels, ReductionsKeepTheOrderOfTheirSums) {
  for (const Shape& shape :
       {Shape{1, 9001, 1}, {300, 600, 1}, {2100, 19, 1}, {2, 700, 21}, {3, 40, 900}, {127, 33, 2}}) {
    SCOPED_TRACE(shape);
    expect_the_cpus_bits([&] {
      const Tensor x = noise(shape);
      return Tensors{sum(x, 1), mean(x, 1), min(x, 1)};
    });
  }
}

TEST(Kernels, ArgmaxTakesTheFirstOfTiesAndOfNans) {
  for (const Shape& shape : {Shape{1, 5000, 1}, {130, 100, 1}, {170, 2100, 1}, {3, 70, 5}, {40, 9, 70}}) {
    SCOPED_TRACE(shape);
    expect_the_cpus_bits([&] {
      const Tensor x = noise(shape);
      const Tensor ties = round(x);
      return Tensors{argmax(x, 1), argmax(ties, 1), argmin(ties, 1), argmax(sqrt(ties + 2), 1)};
    });
  }
}

TEST(Kernels, SoftmaxOfShortAndLongRows) {
  for (const Shape& shape : {Shape{2100, 3}, {5, 511}, {3, 4500}}) {
    SCOPED_TRACE(shape);
    expect_the_cpus_bits([&] {
      const Tensor x = noise(shape).set_requires_grad();
      const Tensor loss = sparse_categorical_crossentropy(full({shape[0]}, 2), x, {.from_logits = true});
      return Tensors{softmax(x), log_softmax(x), loss, gradients(sum(loss), x)[0]};
    });
  }
}

TEST(Kernels, NormalisationKeepsTheOrderOfItsSums) {
  for (const Shape& shape : {Shape{17'011, 16}, {1031, 3}, {300, 45}, {5, 1100}}) {
    SCOPED_TRACE(shape);
    expect_the_cpus_bits([&] {
      const Tensors inputs{(noise(shape) + 50).set_requires_grad(), noise({shape[1]}, 2).set_requires_grad(),
                           noise({shape[1]}, 3).set_requires_grad()};
      const BatchNormResult batch = batch_norm(inputs[0], inputs[1], inputs[2]);
      const Tensor y = shape[0] > 2000 ? batch.output : batch.output + layer_norm(inputs[0], inputs[1], inputs[2]);
      Tensors results = gradients(y, inputs, {.output_gradient = noise(shape, 4)});
      results.insert(results.end(), {y, batch.mean, batch.variance});
      return results;
    });
  }
}

TEST(Kernels, AnEmbeddingsGradientIsSummedInTheOrderOfTheIds) {
  for (const Shape& shape : {Shape{1, 12, 1}, {1, 5000, 20}, {140, 7, 2}}) {
    SCOPED_TRACE(shape);
    expect_the_cpus_bits([&] {
      const Tensor table = noise(shape).set_requires_grad();
      // Padding fills whole blocks of ids, in which the other rows find nothing.
      const Tensor ids = pad(RandomStream(2).integers({520}, 0, shape[1]), {{600, 0}});
      const Tensor rows = gather(table, ids, 1);
      return Tensors{rows, gradients(rows, table, {.output_gradient = noise(rows.shape(), 3)})[0]};
    });
  }
}

TEST(Kernels, RandomDraws) {
  expect_the_cpus_bits([] {
    const RandomStream stream(7);
    return Tensors{
        stream.normal({1001}),     stream.uniform({1002}, -1, 3), stream.integers({1003}, -5, int64_t{1} << 40),
        stream.bernoulli({99}, 1), stream.bernoulli({99}, 0),     dropout(noise({1001}), 0.3, stream)};
  });
}

TEST(Kernels, UpdatesOfMoreTensorsThanOneLaunchHolds) {
  for (const UpdateRule& rule :
       {UpdateRule(SgdUpdate{0.9F, true}), {AdamUpdate{0.9, 0.999, 1e-7F}}, {RmspropUpdate{0.9, 0.5F, 1e-7F, true}}}) {
    expect_the_cpus_bits([&] {
      Tensors gradients;
      Tensors state;
      for (int64_t i = 0; i < 90; ++i) {
        const Shape shape{i == 40 ? 40'000 : i * 7 % 65};
        gradients.push_back(noise(shape, i));
        state.push_back(noise(shape));
        for (int slot = std::visit([](auto update) { return update.slots(); }, rule); slot > 0; --slot) {
          state.push_back(zeros(shape));
        }
      }
      const Tensor steps = zeros({}, DType::Int64);
      for (int step = 0; step < 2; ++step) update_parameters(rule, full({}, 0.01), steps, gradients, state);
      return state;
    });
  }
}

TEST(Kernels, InvariantConvolutionsOfImagesWithBlankParts) {
  const DeterminismScope mode(Determinism::Invariant);
  for (const Activation activation : {Activation::Linear, Activation::Relu, Activation::Tanh}) {
    expect_the_cpus_bits([&] {
      const Tensor x = pad(noise({2, 3, 4, 9}), {{0, 0}, {9, 4}, {5, 8}, {0, 0}});
      const Tensor kernel = noise({3, 3, 9, 8}, 2);
      return Tensors{conv2d(x, kernel, {}, {.activation = activation}),
                     conv2d(x, kernel, noise({8}, 3), {.padding = Padding::Same, .activation = activation})};
    });
  }
}

TEST(Kernels, InvariantProductsAtTheEndsOfTheRange) {
  const DeterminismScope mode(Determinism::Invariant);
  for (const float scale : {1e-19F, 1e-25F, 1e19F}) {
    SCOPED_TRACE(scale);
    expect_the_cpus_bits([&] {
      const Tensors inputs{(noise({2, 6, 7, 9}) * scale).set_requires_grad(),
                           (noise({3, 3, 9, 8}, 2) * scale).set_requires_grad(),
                           (noise({9, 5}, 3) * scale).set_requires_grad()};
      Tensors results;
      for (const Tensor& y : {conv2d(inputs[0], inputs[1]), conv2d(inputs[0], inputs[1], {}, {.strides = 2}),
                              matmul(inputs[0], inputs[2])}) {
        results.push_back(y);
        for (const Tensor& gradient : gradients(y, inputs, {.output_gradient = noise(y.shape(), 4) * scale})) {
          results.push_back(gradient);
        }
      }
      return results;
    });
  }
}

TEST(Kernels, ProductsOfLayoutsThatCublasCannotRead) {
  const auto [actual, expected] = on_gpu_and_cpu([] {
    const Tensor x = noise({12, 12});
    const Tensor stack = noise({2, 3, 12, 12});
    return Tensors{matmul(slice(x, 0, {.step = -1}), slice(x, 1, {.step = 2})),
                   matmul(broadcast_to(select(x, 0, 0), {5, 12}), broadcast_to(slice(x, 1, {0, 1}), {12, 7})),
                   matmul(slice(x, 0, {1, 2}), slice(x, 1, {1, 2})),
                   matmul(swap_axes(slice(x, 1, {1, 2})), swap_axes(slice(x, 0, {1, 2}))),
                   matmul(x, stack),
                   matmul(swap_axes(stack, 0, 1), slice(select(stack, 1, 0), 0, {.step = -1}))};
  });
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_LE(relative_error(Array(actual[i]), Array(expected[i])), 1e-5) << i;
}

}  // namespace
}  // namespace trainer::test
