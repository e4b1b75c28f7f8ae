#include "cuda/self_test.h"
#include "ops/update/update.h"
#include "trainer/determinism.h"
#include "trainer/ops.h"

namespace trainer::cuda {
namespace {

using Tensors = std::vector<Tensor>;

const SelfTest kLayout("the layout kernels", [] {
  const Tensor x = sample({17, 33});
  return Tensors{transpose(x).clone(), full({5}, 3, DType::Int32), cast(x, DType::Float64)};
});

const SelfTest kElementwise("the element-wise kernels", [] {
  const Tensor x = sample({3, 8});
  const Tensor y = sample({8});
  return with_its_gradients(where(x > 0, tanh(x), x * y), {x});
});

const SelfTest kReduce("the reduction kernels", [] {
  const Tensor x = sample({3, 600});
  return Tensors{sum(x, 1), max(x, 0), argmax(x, 1), softmax(x), softmax(sample({3, 5}))};
});

const SelfTest kNorm("the normalisation kernels", [] {
  const Tensor x = sample({35, 16});
  const Tensor gamma = sample({16});
  return with_its_gradients(batch_norm(x, gamma, {}).output + layer_norm(x, gamma, {}), {x, gamma});
});

const SelfTest kIndex("the embedding kernels", [] {
  const Tensor table = sample({5, 3});
  return with_its_gradients(embedding(Tensor({4}, {4, 0, 4, 2}), table), table);
});

const SelfTest kRandom("the random kernels", [] {
  const RandomStream stream(1);
  return Tensors{stream.normal({9}), dropout(sample({9}), 0.5, stream)};
});

const SelfTest kMatmul("matrix products", [] {
  const Tensor x = sample({5, 16});
  const Tensor kernel = sample({16, 8});
  return with_its_gradients(dense(x, kernel, sample({8}), Activation::Tanh), {x, kernel});
});

const SelfTest kRecurrent("the recurrent kernels", [] {
  const Tensor x = sample({2, 3, 4});
  const RecurrentWeights four{sample({4, 20}), sample({5, 20}), sample({20})};
  const RecurrentWeights three{sample({5, 9}), sample({3, 9}), sample({2, 9})};
  const Tensor y = gru(lstm(x, four, {.return_sequences = true}).output, three).output;
  return with_its_gradients(y, {x, four.recurrent_kernel, three.kernel, three.bias});
});

const SelfTest kConv("convolutions", [] {
  const Tensor x = sample({2, 5, 6, 4});
  const Tensor kernel = sample({3, 2, 4, 8});
  const Tensor bias = sample({8});
  return with_its_gradients(conv2d(x, kernel, bias, {.padding = Padding::Same}), {x, kernel, bias});
});

const SelfTest kOwnConv("convolutions of few channels and by Winograd's method", [] {
  if (determinism() != Determinism::Invariant) return Tensors{};  // cuDNN would take these too.
  const Tensor x = sample({2, 7, 9, 1});
  const Tensor first = sample({3, 3, 1, 8});
  const Tensor second = sample({3, 3, 8, 8});
  const Tensor bias = sample({8});
  return with_its_gradients(conv2d(conv2d(x, first, bias), second, bias), {x, first, second, bias});
});

const SelfTest kPool("the pooling kernels", [] {
  const Tensor x = sample({2, 5, 4, 4});
  return with_its_gradients(average_pool2d(max_pool2d(x, 2, {.strides = 1})), x);
});

const SelfTest kUpdate("the update kernels", [] {
  Tensors state{sample({7}).detach(), zeros({7}), zeros({7})};
  update_parameters(AdamUpdate{0.9, 0.999, 1e-7F}, full({}, 0.1), zeros({}, DType::Int64), sample({7}), state);
  return state;
});

}  // namespace
}  // namespace trainer::cuda
