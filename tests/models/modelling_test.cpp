#include <trainer/trainer.h>
#include <trainer/zoo.h>

#include <cmath>
#include <limits>

#include "tests/support/expect.h"

// What the comparison with Keras in tests/keras cannot show: randomness, the user's own code, and errors.

namespace trainer::test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST(Recurrent, AUsersCellMatchesTheFusedLstm) {
  const Tensor mask = Tensor({2, 4}, {0, 1, 1, 0, 1, 1, 1, 1}) > 0;
  const Tensor x = where(expand_dims(mask, 2), random_normal({2, 4, 3}), kNan).with_mask(mask);
  const Tensors inputs{x, random_normal({2, 5}), random_normal({2, 5})};
  const LSTM fused(5, {.return_sequences = true, .return_state = true, .go_backwards = true});
  const RNN own(zoo::plain_lstm_cell(5), {.return_sequences = true, .return_state = true, .go_backwards = true});
  const auto results = [&](const Layer& layer) {
    Tensors all = layer.outputs(inputs);
    for (const Tensor& gradient : gradients(sum(square(all[0])) + sum(all[2]), layer.weights()))
      all.push_back(gradient);
    return all;
  };
  const Tensors expected = results(fused);
  own.outputs(inputs);
  own.set_weights(fused.weights());
  const Tensors actual = results(own);
  ASSERT_EQ(actual.size(), 6U);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(all(isfinite(actual[i])).item<bool>());
    EXPECT_LE(relative_error(Array(actual[i]), Array(expected[i])), 1e-5) << i;
  }
}

/// Keeps a running sum and a count, and outputs the mean, which is neither.
struct RunningMean : CellDefinition {
  RunningMean() : CellDefinition("RunningMean") {}
  std::vector<Shape> state_shapes() const override { return {{2, 1}, {1, 1}}; }
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const Tensor total = inputs[1] + inputs[0];
    const Tensor count = inputs[2] + 1;
    return {total / count, total, count};
  }
};

TEST(Recurrent, ACellMayHaveStatesOfAnyShape) {
  const Tensor x = Tensor({1, 4, 2, 1}, {9, 9, 2, 4, 9, 9, 4, 8}).with_mask(Tensor({1, 4}, {0, 1, 0, 1}) > 0);
  EXPECT_TRUE(has_values(RNN(make_layer<RunningMean>(), {.return_sequences = true})(x), {0, 0, 2, 4, 2, 4, 3, 6}));
}

TEST(Layers, AFaultInAFirstCompiledStepLeavesNoWeightWithoutValues) {
  const Layer table = Embedding(4, 3);
  const Layer dense = Dense(2, {.kernel_initializer = Constant(5)});
  const CompiledStep step = compile_step([&](TensorList ids) { return Tensors{dense(table(ids[0]))}; });
  EXPECT_THROW(step(full({1}, 9))[0].to_vector(), Error);
  step(full({1}, 1));
  EXPECT_TRUE(has_values(dense.weights()[0], {5, 5, 5, 5, 5, 5}));
}

TEST(Recurrent, FindingItsShapesDoesNotListEveryStep) {
  const Symbol steps = Masking()(Input({100'000'000, 2}));
  EXPECT_EQ(SimpleRNN(3, {.return_sequences = true})(steps).shape(), (Shape{kAny, 100'000'000, 3}));
}

TEST(Recurrent, PaddingChangesNothing) {
  const Tensor real = random_normal({1, 3, 2});
  const Tensor padded =
      concat({pad(real, {{}, {2, 0}, {}}, kNan), pad(real, {{}, {0, 2}, {}}, kNan), full({1, 5, 2}, kNan)});
  for (const Layer& layer : std::vector<Layer>{GRU(3, {.reset_after = false}), SimpleRNN(3), Bidirectional(LSTM(3))}) {
    const Sequential model(Input({kAny, 2}), {Masking(kNan), layer});
    const Tensor expected = model.predict(real);
    EXPECT_LE(relative_error(Array(model.predict(padded)), Array(concat({expected, expected, expected * 0}))), 1e-6)
        << layer.name();
  }
}

TEST(Recurrent, AStatefulLayerGoesOnFromTheLastBatch) {
  const Sequential model(Input({kAny, 2}, {.batch_size = 3}), {LSTM(4, {.stateful = true})});
  const Tensor x = random_normal({3, 6, 2});
  const Tensor whole = model.predict(x);
  model.reset_states();
  const Tensor parts = model.predict(concat(split(x, 3, 1)), {3});
  EXPECT_LE(relative_error(Array(slice(parts, 0, {-3})), Array(whole)), 1e-6);
  EXPECT_TRUE(throws<ShapeError>([&] { model.predict(zeros({4, 1, 2}), {3}); }, {"stateful", "4 rows"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.predict(zeros({2, 1, 2})); }, {"stateful", "3 rows"}));
  EXPECT_TRUE(throws<ShapeError>([] { GRU(1, {.stateful = true})(Input({2, 2})); }, {"batch_size"}));
}

TEST(Recurrent, DropoutKeepsOneMaskForAllSteps) {
  const SimpleRNN inputs_only(1, {.activation = Activation::Linear,
                                  .kernel_initializer = Ones(),
                                  .recurrent_initializer = Zeros(),
                                  .dropout = 0.5,
                                  .return_sequences = true});
  const Tensor y = inputs_only(ones({400, 3, 1}), {.training = true});
  EXPECT_TRUE(same_bits(max(y, 1), min(y, 1)));
  EXPECT_NEAR(mean(equal(y, 0)).item(), 0.5, 0.1);

  const SimpleRNN state_only(1, {.activation = Activation::Linear,
                                 .kernel_initializer = Ones(),
                                 .recurrent_initializer = Ones(),
                                 .recurrent_dropout = 0.5});
  const Tensor last = state_only(ones({400, 3, 1}), {.training = true});
  EXPECT_TRUE(all(logical_or(equal(last, 1), equal(last, 7))).item<bool>());
  EXPECT_NEAR(mean(equal(last, 1)).item(), 0.5, 0.1);
  EXPECT_EQ(state_only(ones({1, 3, 1})).item(), 3);

  const GRU fused(2, {.dropout = 0.5});
  const Tensor x = ones({8, 2, 8});
  EXPECT_FALSE(same_bits(fused(x), fused(x, {.training = true})));
}

TEST(Recurrent, RefusesWrongStatesAndCells) {
  const Symbol x = Input({4, 2});
  EXPECT_TRUE(throws<UsageError>([&] { LSTM(3)({x, Input({3})}); }, {"2 initial states"}));
  EXPECT_TRUE(throws<ShapeError>([&] { GRU(3)({x, Input({4})}); }, {"(None, 4)", "(None, 3)"}));
  EXPECT_TRUE(throws<UsageError>([&] { LSTM(3, {.return_state = true})(x); }, {"3 outputs", "outputs()"}));
  EXPECT_TRUE(throws<UsageError>([] { RNN{Dense(1)}; }, {"CellDefinition"}));
  EXPECT_TRUE(throws<UsageError>([] { Bidirectional(RNN(make_layer<RunningMean>())); }, {"backward_layer"}));
}

TEST(Layers, SpatialDropoutDropsWholeChannels) {
  const Tensor y =
      SpatialDropout2D(0.25, {.data_format = DataFormat::ChannelsFirst})(ones({20, 50, 2, 3}), {.training = true});
  EXPECT_TRUE(same_bits(max(y, {2, 3}), min(y, {2, 3})));
  EXPECT_NEAR(mean(equal(y, 0)).item(), 0.25, 0.05);
}

TEST(Layers, NormalizationAdaptsToData) {
  const Tensor data = random_normal({500, 4, 2}) * Tensor({2}, {0.5, 20}) + Tensor({2}, {1000, -3});
  const Normalization layer;
  layer.adapt(data);
  EXPECT_LT(max(abs(mean(layer(data), {0, 1}))).item(), 1e-3);
  EXPECT_TRUE(has_values(variance(layer(data), {0, 1}), {1, 1}, 1e-4));
  EXPECT_TRUE(throws<NonFiniteError>([&] { layer.adapt(full({1, 4, 2}, kNan)); }, {"adapt"}));
  EXPECT_TRUE(throws<ShapeError>([&] { layer(zeros({1, 4, 1})); }, {"(1, 4, 1)"}));
}

TEST(Layers, TruncatedInitializersHaveTheirVariance) {
  const Tensor he = HeNormal()({50, 400});
  EXPECT_NEAR(variance(he).item(), 2.0 / 50, 2e-3);
  EXPECT_LE(max(abs(TruncatedNormal(0, 1)({20000}))).item(), 2);
  EXPECT_NEAR(variance(VarianceScaling({.scale = 4, .mode = VarianceScalingOptions::Mode::FanOut})({50, 400})).item(),
              0.01, 5e-4);
}

TEST(Layers, ADroppedMaskIsReported) {
  testing::internal::CaptureStderr();
  Conv1D(1, 1, {.name = "forgetful"})(Masking()(Input({3, 2})));
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "warning: Conv1D 'forgetful' drops its input's mask, so later layers, losses and metrics count the padding "
            "too.\n");
}

TEST(Models, FreezingTakesEffectAtOnce) {
  const Sequential model(Input({2}), {BatchNormalization({.center = false, .scale = false}), Dense(1)});
  model.compile({.loss = MeanSquaredError()});
  const auto moving_mean_changes = [&] {
    const Tensor before = model.weights()[0].clone();
    model.train_on_batch(random_normal({4, 2}), zeros({4}));
    return !same_bits(before, model.weights()[0]);
  };
  for (const bool trainable : {true, true, false, true}) {
    model.layers()[0].set_trainable(trainable);
    EXPECT_EQ(moving_mean_changes(), trainable);
  }
}

TEST(Models, ARefusedStepLeavesStatisticsAlone) {
  const Sequential model(Input({1}), {BatchNormalization(), Dense(1)});
  model.compile({.loss = MeanSquaredError()});
  EXPECT_TRUE(throws<NonFiniteError>([&] { model.train_on_batch(ones({2}), full({2}, kNan)); }, {"loss"}));
  // Finite inputs whose variance is not.
  EXPECT_THROW(model.train_on_batch(Tensor({2}, {-1e30F, 1e30F}), ones({2})), NonFiniteError);
  EXPECT_EQ(model.weights()[2].item(), 0);
  EXPECT_EQ(model.weights()[3].item(), 1);
}

TEST(Models, PenaltiesReachAHandWrittenLoop) {
  const Dense layer(2, {.kernel_initializer = Ones(), .kernel_regularizer = L2(0.5), .activity_regularizer = L1(1)});
  const Penalties penalties(layer);
  layer(Tensor({2, 1}, {1, -3}));
  EXPECT_EQ(penalties.total().item(), 0.5 * 2 + 8.0 / 2);
}

TEST(Models, SizesThatVaryNeedNotSuitAnyOneTrial) {
  EXPECT_EQ(Reshape({kAny, 10})(Input({kAny})).shape(), (Shape{kAny, kAny, 10}));
  EXPECT_EQ(Conv1D(2, 251)(Input({kAny, 1})).shape(), (Shape{kAny, kAny, 2}));
  EXPECT_EQ(Add()({Input({kAny, 3}), Input({11, 3})}).shape(), (Shape{kAny, 11, 3}));
}

TEST(Models, AMaskOnTheDataIsNeverLostSilently) {
  const Sequential model(Input({2, 1}), {GlobalAveragePooling1D()});
  const Tensor x = Tensor({1, 2}, {3, 9}).with_mask(Tensor({1, 2}, {1, 0}) > 0);
  EXPECT_EQ(model(x).item(), 3);
  EXPECT_TRUE(throws<UsageError>([&] { model.predict(x); }, {"mask", "Masking"}));
}

TEST(Models, TwoOfOneNameCanBeRenamedToJoinAThird) {
  const Sequential a(Input({1}), {Dense(1)}, "net");
  const Sequential b(Input({1}), {Dense(1)}, "net");
  const Symbol x = Input({1});
  const Model both(x, Average()({a(x), b.set_name("other")(x)}));
  EXPECT_EQ(Model(both.layer("other")).count_params(), 2);
  EXPECT_THROW(a.set_name("late"), UsageError);
  EXPECT_TRUE(throws<UsageError>([&] { Model{a.layers()[0]}; }, {"not a model"}));
}

/// Multiplies by a number that it reads from the host, through memory that is gone when it returns.
struct HostFactor : LayerDefinition {
  HostFactor(const float* source, bool borrowing) : LayerDefinition("HostFactor"), factor(source), borrows(borrowing) {}
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    std::vector<float> local(1, *factor);
    return borrows ? inputs[0] * Tensor::borrow_while_alive({1}, std::span(local)) : inputs[0] * *factor;
  }
  const float* factor;
  bool borrows;
};

TEST(UserCode, IsNotReplayedUnlessItSaysSo) {
  float factor = 0;
  const Loss loss("host", [&](const Tensor&, const Tensor& p) { return p * factor; });
  const std::vector<Layer> layers{make_layer<HostFactor>(&factor, false), make_layer<HostFactor>(&factor, true)};
  std::vector<CompiledStep> steps;
  steps.push_back(compile_step([&](TensorList x) { return Tensors{loss(x[0], x[0])}; }));
  for (const Layer& layer : layers) steps.push_back(compile_step([&](TensorList x) { return layer.outputs(x); }));
  for (int call = 1; call <= 5; ++call) {
    factor = static_cast<float>(call);
    for (const CompiledStep& step : steps) EXPECT_EQ(step(ones({1, 1}))[0].item(), factor);
  }
  EXPECT_TRUE(throws<UsageError>([&] { layers[0](TensorList()); }, {"HostFactor", "got 0"}));
}

TEST(UserCode, ALossGetsLabelsThatPairRowByRow) {
  const Sequential model(Input({1}), {Dense(1, {.kernel_initializer = Ones()})});
  const Tensor x({3}, {9, 11, 15});
  for (const Axes& axes : {Axes(-1), Axes()}) {
    model.compile({.loss = Loss("own", [=](const Tensor& y, const Tensor& p) { return mean(abs(y - p), axes); })});
    EXPECT_DOUBLE_EQ(model.evaluate(x, Tensor({3}, {1, 2, 3}), {2})["loss"], 29.0 / 3);
  }
}

TEST(Models, AForgottenSigmoidIsReported) {
  testing::internal::CaptureStderr();
  const Sequential model(Input({1}), {Dense(1, {.name = "bare"})});
  model.compile({.loss = BinaryCrossentropy({.from_logits = true}), .metrics = {AUC({.from_logits = true})}});
  model.compile({.loss = BinaryCrossentropy()});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "warning: BinaryCrossentropy needs probabilities, but 'bare' has no activation. Give it a sigmoid or a "
            "softmax, or set from_logits.\n");
}

TEST(Models, SeveralOutputsHaveLogsOfTheirOwn) {
  const Symbol x = Input({1});
  const Model model(x, {Rescaling(2, 0, {.name = "a"})(x), Rescaling(3, 0, {.name = "b"})(x)});
  model.compile({.loss = {MeanSquaredError(), MeanAbsoluteError()},
                 .loss_weights = {1, 10},
                 .metrics = {{}, {MeanSquaredError(), Huber()}}});
  const Logs logs = model.evaluate(ones({1}), {zeros({1}), zeros({1})});
  EXPECT_EQ(to_string(logs),
            "loss 34.0000  a_loss 4.0000  b_loss 3.0000  b_mean_squared_error 9.0000  b_huber_loss 2.5000");
  EXPECT_TRUE(throws<UsageError>([&] { model.predict(ones({1})); }, {"predict_outputs"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.evaluate(ones({1}), ones({1})); }, {"2 outputs", "labels for 1"}));
  EXPECT_TRUE(throws<ShapeError>(
      [&] {
        model.evaluate(ones({1}), {ones({1}), ones({1, 2})});
      },
      {"output 'b'", "(1, 2)"}));
}

}  // namespace
}  // namespace trainer::test
