// Trains two GRU layers on several devices or processes: once with `fit`, and once with a step of its own.

#include <trainer/zoo.h>

#include <cstdio>

#include "command_line.h"

using namespace trainer;

namespace {

constexpr int64_t kSteps = 128;
constexpr int64_t kFeatures = 128;

/// Noisy sequences with one label each, made as they are read. A positive has a faint pattern added.
Dataset sequences(int64_t count) {
  const Tensor pattern = RandomStream(1).normal({kFeatures}, 0, 0.2F).to(Device::cpu());
  return Dataset::from_index(count, [pattern](int64_t index) {
    const Tensor label = full({1}, index % 2);
    return Tensors{random_normal({kSteps, kFeatures}) + label * pattern, label};
  });
}

void train_with_fit(const MirroredStrategy& strategy, const Dataset& batches, int64_t epochs) {
  const Model model = zoo::gru_stack();
  model.distribute(strategy);
  model.compile({.optimizer = Adam(), .loss = BinaryCrossentropy(), .metrics = {Accuracy()}});
  model.fit(batches, {.epochs = epochs});
}

void train_with_own_step(const MirroredStrategy& strategy, const Dataset& batches, int64_t epochs) {
  const Model model = zoo::gru_stack();
  const Optimizer optimizer = Adam();
  const Loss loss = BinaryCrossentropy();
  // Written as for one device. `backward` sums the replicas' gradients.
  const CompiledStep step = compile_step([&](TensorList batch) {
    const Tensor value = loss(batch[1], model(batch[0], {.training = true}));
    value.backward();
    optimizer.step(model.trainable_weights());
    return Tensors{value};
  });

  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    const Mean mean_loss;
    for (const Tensors& batch : batches) {
      const Tensor value = strategy.reduce(Reduction::Mean, strategy.run(step, batch))[0];
      mean_loss.add_mean(value, static_cast<double>(batch[0].dim(0)));
    }
    if (process_rank() == 0) std::printf("Own step, epoch %ld  loss %.4f\n", epoch, mean_loss.result());
  }
}

}  // namespace

int main(int argc, char** argv) {
  int64_t epochs = 5;
  int64_t batch_size = 32;
  int64_t rows = 320;
  return run_program(argc, argv, "Trains two GRU layers on every GPU, on --replicas N, or under mpirun.",
                     {{"--epochs", "Passes over the data", nullptr, &epochs},
                      {"--batch-size", "Rows in each step, over all replicas", nullptr, &batch_size},
                      {"--rows", "Sequences in each epoch", nullptr, &rows}},
                     [&] {
                       const MirroredStrategy strategy = chosen_strategy(MirroredStrategy());
                       const Dataset batches = sequences(rows).shuffle().batch(batch_size).prefetch();
                       train_with_fit(strategy, batches, epochs);
                       train_with_own_step(strategy, batches, epochs);
                     });
}
