// Classifies each time step of a sequence with two GRU layers.

#include <trainer/zoo.h>

#include "command_line.h"

using namespace trainer;

namespace {

/// 160 noisy sequences with one label each, which then applies to all 128 steps. A positive has a faint pattern added.
LabelledData generate() {
  const Tensor labels = cast(random_integers({160, 1}, 0, 2), DType::Float32);
  return {{random_normal({160, 128, 128}) + expand_dims(labels, 2) * random_normal({128}, 0, 0.2F)}, labels};
}

void train(const Run& run) {
  const LabelledData data = run.data ? *run.data : generate();
  const Tensor& x = data.inputs[0];
  if (x.rank() != 3)
    throw ShapeError("x0 has the shape " + to_string(x.shape()) + ", but needs (rows, steps, features)");

  const Model model = zoo::gru_stack({.steps = x.dim(1), .features = x.dim(2)});
  model.summary();
  model.distribute(chosen_strategy());
  model.compile({.optimizer = Adam(), .loss = BinaryCrossentropy(), .metrics = {Accuracy()}});
  model.fit(x, data.labels, run.options);
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(
      argc, argv,
      {.description = "Trains two GRU layers. x0: (rows, steps, features), y: 0 or 1, (rows, steps, 1) or (rows, 1).",
       .inputs = 1,
       .epochs = 300,
       .train = train});
}
