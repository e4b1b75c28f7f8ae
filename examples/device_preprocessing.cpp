// Sends raw 52x52 frames to the training device, where they become the 52x52x3 images that the model takes. With uint8
// frames that is a twelfth of the bytes.

#include <trainer/layers/images.h>

#include "command_line.h"

using namespace trainer;

namespace {

/// 640 uint8 frames, each a noisy spot at a random place: long and thin for a positive, else round.
LabelledData generate() {
  const DeviceScope host(Device::cpu());
  const Shape each{640, 1, 1};
  const Tensor labels = random_integers(each, 0, 2);
  const Tensor down = reshape(arange(52), {52, 1}) - random_uniform(each, 18, 34);
  const Tensor across = arange(52) - random_uniform(each, 18, 34);
  const Tensor spot = exp(-square(down / where(labels, 2.5, 5.0)) - square(across / where(labels, 10.0, 5.0)));
  return {{cast(200 * spot + random_normal(spot.shape(), 30, 10), DType::UInt8)}, reshape(labels, {640, 1})};
}

/// Frames [batch, 52, 52] of any type and range -> [batch, 52, 52, 3]: as they are, and with faint or bright parts
/// stressed.
Tensors colour(TensorList batch) {
  const Tensor above = batch[0] - min(batch[0], {1, 2}, {.keepdims = true});
  const Tensor linear = above / maximum(max(above, {1, 2}, {.keepdims = true}), 1e-30);
  return {stack({linear, sqrt(linear), square(linear)}, 3), batch[1]};
}

Dataset coloured(const LabelledData& data) {
  return Dataset::from_tensors({data.inputs[0], data.labels[0]}).map_on_device(colour, {.replayable = true});
}

void train(const Run& run) {
  const LabelledData data = run.data ? *run.data : generate();
  if (data.inputs[0].rank() != 3)
    throw ShapeError("x0 has the shape " + to_string(data.inputs[0].shape()) + ", but needs (rows, height, width)");

  const Symbol image = Input({data.inputs[0].dim(1), data.inputs[0].dim(2), 3});
  Symbol x = RandomCrop(48, 48)(RandomFlip(FlipMode::Horizontal)(image));
  for (const int64_t filters : {8, 16}) x = MaxPooling2D(2)(Conv2D(filters, 3, {.activation = Activation::Relu})(x));
  const Model model(image, Dense(1, {.activation = Activation::Sigmoid})(Flatten()(x)));
  model.summary();
  model.distribute(chosen_strategy());
  model.compile({.optimizer = Adam({.learning_rate = 0.005}), .loss = BinaryCrossentropy(), .metrics = {Accuracy()}});

  FitOptions options = run.options;
  if (options.validation_data) options.validation_dataset = coloured(*options.validation_data);
  options.validation_data.reset();
  model.fit(coloured(data), options);
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv,
                     {.description = "Preprocesses on the training device. x0: (rows, 52, 52), y: 0 or 1, (rows, 1).",
                      .inputs = 1,
                      .epochs = 5,
                      .train = train});
}
