// Says what an MNIST-sized network will need before it runs, then trains it and compares that with the measured peak.

#include <iostream>

#include "command_line.h"

using namespace trainer;

namespace {

void print_use(const char* moment) {
  const MemoryUse use = memory_use();
  std::cout << moment << ": " << use.in_use << " bytes in use, " << use.reserved << " reserved, " << use.peak
            << " at the peak\n";
}

/// Runs `action`, and prints what it took beside what was foreseen.
void measure(const char* name, const MemoryNeed& need, const std::function<void()>& action) {
  reset_peak_memory();
  const int64_t before = memory_use().in_use;
  action();
  std::cout << name << ": " << need.total() << " bytes reported, " << memory_use().peak - before + need.held
            << " measured\n";
}

void run(int64_t batch_size, int64_t steps) {
  print_use("At the start");
  const Sequential model(Input({28, 28, 1}), {Conv2D(32, 3, {.activation = Activation::Relu}), MaxPooling2D(2),
                                              Conv2D(64, 3, {.activation = Activation::Relu}), MaxPooling2D(2),
                                              Flatten(), Dropout(0.5), Dense(10, {.activation = Activation::Softmax})});
  model.compile({.optimizer = Adam(), .loss = SparseCategoricalCrossentropy(), .metrics = {Accuracy()}});
  const MemoryReport report = model.memory_report(batch_size);
  std::cout << '\n' << report << '\n';

  const Tensor images = random_uniform({steps * batch_size, 28, 28, 1});
  const Tensor digits = cast(random_integers({steps * batch_size}, 0, 10), DType::Int32);
  print_use("With the model and the data");
  measure("Training", *report.training, [&] { model.fit(images, digits, {.batch_size = batch_size}); });
  measure("Inference", report.inference, [&] {
    model.predict(slice(images, 0, {0, batch_size}), {.batch_size = batch_size});
  });
  print_use("At the end");
}

}  // namespace

int main(int argc, char** argv) {
  int64_t batch_size = 128;
  int64_t steps = 4;
  return run_program(argc, argv, "Reports a network's need for memory, and then measures it.",
                     {{"--batch-size", "Rows in each step", nullptr, &batch_size, 1, 1 << 30},
                      {"--steps", "Batches of generated images", nullptr, &steps, 1, 1 << 20}},
                     [&] { run(batch_size, steps); });
}
