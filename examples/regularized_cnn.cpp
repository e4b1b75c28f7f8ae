// Classifies images with BatchNormalization, and with penalties on the kernels and on the activity.

#include <trainer/zoo.h>

#include "command_line.h"

using namespace trainer;

namespace {

/// 320 noisy spectrograms of 256x64. The class, out of ten, is how closely their stripes follow each other.
LabelledData generate() {
  const Shape each{320, 1, 1, 1};
  const Tensor labels = random_integers(each, 0, 10);
  const Tensor stripes = sin(reshape(arange(256), {256, 1, 1}) * (labels + 1) * 0.25 + random_uniform(each, 0, 6.28F));
  return {stripes + random_normal({320, 256, 64, 1}), reshape(labels, {320})};
}

void train(const Run& run) {
  const LabelledData data = run.data ? *run.data : generate();
  const Tensor images = data.inputs[0].rank() == 3 ? expand_dims(data.inputs[0], 3) : data.inputs[0];
  const int64_t classes = std::max<int64_t>(count_of_ids(data.labels[0]), 2);

  const Model model =
      zoo::regularized_cnn({.image = images.shape().slice(1), .classes = classes, .activity_penalty = 1e-4});
  model.summary();
  model.distribute(chosen_strategy());
  model.compile({.optimizer = Adam(), .loss = SparseCategoricalCrossentropy(), .metrics = {Accuracy()}});
  model.fit(images, data.labels, run.options);
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(
      argc, argv,
      {.description = "Trains a regularised CNN. x0: (rows, height, width, channels), y: classes from 0, (rows).",
       .inputs = 1,
       .epochs = 5,
       .train = train});
}
