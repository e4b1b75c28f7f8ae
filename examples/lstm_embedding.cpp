// Forecasts a value at each time step from numbers and a category.

#include <trainer/zoo.h>

#include "command_line.h"

using namespace trainer;

namespace {

/// 100 rows of float64, with the ids stored as floats too. The target is one feature plus an effect of the category.
LabelledData generate() {
  const Tensor numbers = random_uniform({100, 10, 18});
  const Tensor ids = random_integers({100, 10}, 0, 12);
  const Tensor target = slice(numbers, 2, {0, 1}) + expand_dims(ids, 2) / 24;
  return {{cast(numbers, DType::Float64), cast(ids, DType::Float64)}, cast(target, DType::Float64)};
}

void train(const Run& run) {
  const LabelledData data = run.data ? *run.data : generate();
  const Tensor& numbers = data.inputs[0];
  if (numbers.rank() != 3)
    throw ShapeError("x0 has the shape " + to_string(numbers.shape()) + ", but needs (rows, steps, features)");
  const int64_t categories =
      std::max(count_of_ids(data.inputs[1]), count_of_ids(run.options.validation_data.value_or(data).inputs[1]));

  const Model model =
      zoo::lstm_embedding({.steps = numbers.dim(1), .features = numbers.dim(2), .categories = categories});
  model.summary();
  model.distribute(chosen_strategy());
  model.compile(
      {.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError(), MeanSquaredError()}});
  model.fit(data.inputs, data.labels, run.options);
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(
      argc, argv,
      {.description = "Trains an LSTM. x0: (rows, steps, features), x1: ids (rows, steps), y: (rows, steps, 1).",
       .inputs = 2,
       .epochs = 5,
       .train = train});
}
