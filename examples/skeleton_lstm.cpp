// Recognises movements from the tracks of a skeleton's joints, with a cell and a training loop written by hand.

#include <cmath>
#include <cstdio>

#include "command_line.h"

using namespace trainer;

namespace {

constexpr int64_t kJoints = 15;
constexpr int64_t kSteps = 20;
constexpr int64_t kClasses = 5;

/// Two LSTMs: one runs at every joint, with a state for each, and one over the whole body. Each sees the other.
class SkeletonCell : public CellDefinition {
 public:
  SkeletonCell(int64_t joint_units, int64_t body_units)
      : CellDefinition("SkeletonCell"),
        joint_units_(joint_units),
        body_units_(body_units),
        joint_gates_(add_layer("joint_gates", Dense(4 * joint_units))),
        body_to_joints_(add_layer("body_to_joints", Dense(4 * joint_units, {.use_bias = false}))),
        body_gates_(add_layer("body_gates", Dense(4 * body_units))) {}

  std::vector<Shape> state_shapes() const override {
    return {{kJoints, joint_units_}, {kJoints, joint_units_}, {body_units_}, {body_units_}};
  }
  bool replayable() const override { return true; }

  /// inputs: the joints' places [batch, joints, 3], then h and c of the joints and of the body.
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const Tensor places = where(isnan(inputs[0]), 0, inputs[0]);  // The camera loses a joint now and then.
    const Tensor own = joint_gates_(concat({places, inputs[1]}, -1));
    const auto [joint_h, joint_c] = advance(own + expand_dims(body_to_joints_(inputs[3]), 1), inputs[2]);
    const Tensor all_joints = reshape(joint_h, {joint_h.dim(0), kAny});
    const auto [body_h, body_c] = advance(body_gates_(concat({all_joints, inputs[3]}, -1)), inputs[4]);
    return {body_h, joint_h, joint_c, body_h, body_c};
  }

 private:
  static std::pair<Tensor, Tensor> advance(const Tensor& sums, const Tensor& memory) {
    const Tensors gates = split(sums, 4, -1);
    const Tensor c = sigmoid(gates[1] + 1) * memory + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(c), c};
  }

  int64_t joint_units_;
  int64_t body_units_;
  Layer joint_gates_;
  Layer body_to_joints_;
  Layer body_gates_;
};

/// Tracks [rows, steps, joints, 3] with NaN for a tenth of the joints, and one-hot labels. In each class of movement,
/// three joints of its own swing.
Tensors generate(int64_t rows) {
  const Shape each{rows, 1, 1, 1};
  const Tensor classes = random_integers(each, 0, kClasses);
  const Tensor swings = equal(floor(reshape(arange(kJoints), {kJoints, 1}) / 3), classes);
  const Tensor swing = sin(reshape(arange(kSteps), {kSteps, 1, 1}) * 0.6 + random_uniform(each, 0, 6.28F));
  const Tensor tracks = swings * swing + random_normal({rows, kSteps, kJoints, 3}, 0, 0.3F);
  const Tensor lost = random_uniform({rows, kSteps, kJoints, 1}) < 0.1;
  return {where(lost, NAN, tracks), one_hot(reshape(classes, {rows}), kClasses)};
}

/// Walks through the rows in batches. Each `restart` draws a new order.
class BatchIterator {
 public:
  BatchIterator(Tensors data, int64_t batch_size) : data_(std::move(data)), batch_size_(batch_size) {}

  void restart() {
    order_ = Tensor({data_[0].dim(0)}, shuffles_.permutation(data_[0].dim(0), passes_++));
    done_ = 0;
  }

  /// Empty at the end.
  Tensors next() {
    const int64_t rows = std::min(batch_size_, order_.dim(0) - done_);
    if (rows == 0) return {};
    const Tensor chosen = slice(order_, 0, {done_, done_ + rows});
    done_ += rows;
    return {gather(data_[0], chosen), gather(data_[1], chosen)};
  }

 private:
  Tensors data_;
  int64_t batch_size_;
  RandomStream shuffles_;
  int64_t passes_ = 0;
  Tensor order_;
  int64_t done_ = 0;
};

void train(int64_t epochs, int64_t batch_size) {
  const Sequential model(
      Input({kSteps, kJoints, 3}),
      {RNN(make_layer<SkeletonCell>(8, 32)),
       Dense(kClasses, {.activation = Activation::Softmax, .kernel_initializer = TruncatedNormal(0, 0.1F)})});
  model.summary();
  const Optimizer optimizer = Adam({.learning_rate = 0.01, .global_clipnorm = 5});
  const Loss loss = CategoricalCrossentropy();
  const Metric train_loss = loss;
  const Metric test_accuracy = CategoricalAccuracy();

  const CompiledStep train_step = compile_step([&](TensorList batch) {
    const Tensor probabilities = model(batch[0], {.training = true});
    train_loss.update(batch[1], probabilities);
    loss(batch[1], probabilities).backward();
    optimizer.step(model.trainable_weights());
    return Tensors{};
  });

  const MirroredStrategy strategy = chosen_strategy();
  BatchIterator training(generate(500), batch_size);
  BatchIterator test(generate(200), batch_size);
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    training.restart();
    train_loss.reset();
    for (Tensors batch = training.next(); !batch.empty(); batch = training.next()) strategy.run(train_step, batch);

    const NoGrad no_grad;
    test.restart();
    test_accuracy.reset();
    for (Tensors batch = test.next(); !batch.empty(); batch = test.next())
      test_accuracy.update(batch[1], model(batch[0]));
    if (process_rank() != 0) continue;
    std::printf("Epoch %ld  loss %.4f  test accuracy %.4f\n", epoch, train_loss.result(), test_accuracy.result());
  }
}

}  // namespace

int main(int argc, char** argv) {
  int64_t epochs = 10;
  int64_t batch_size = 32;
  return run_program(argc, argv, "Trains a cell of its own in a loop of its own, on generated movements.",
                     {{"--epochs", "Passes over the data", nullptr, &epochs},
                      {"--batch-size", "Rows in each step", nullptr, &batch_size}},
                     [&] { train(epochs, batch_size); });
}
