#include <trainer/trainer.h>

#include <cmath>

#include "tests/support/expect.h"

namespace trainer::test {
namespace {

class Applies : public LayerDefinition {
 public:
  explicit Applies(std::function<Tensor(const Tensor&)> function)
      : LayerDefinition("Applies", "mine"), function_(std::move(function)) {}
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override { return function_(inputs[0]); }
  bool replayable() const override { return true; }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

class NanGuard : public testing::TestWithParam<double> {
 protected:
  static Model model_with(const Layer& middle) {
    set_seed(1);
    Model model = Sequential(Input({3}, {.name = "x"}), {Dense(4, {.use_bias = false, .name = "first"}), middle,
                                                         BatchNormalization(), Dropout(0.25), Dense(1)});
    model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}});
    return model;
  }

  /// Whether `fit` says these things in its third step, after which the model trains on as one that did the first two.
  testing::AssertionResult stops_at_step_3(const Layer& middle, std::initializer_list<std::string_view> parts) const {
    const Model spoilt = model_with(middle);
    auto said = throws<NonFiniteError>([&] { spoilt.fit(x_, y_, in_order_); }, parts);
    if (!said) return said;
    const Model clean = model_with(middle);
    const auto two_steps = [&](const Model& model) {
      model.fit(slice(x_, 0, {0, 8}), slice(y_, 0, {0, 8}), in_order_);
    };
    for (const Model& model : {clean, clean, spoilt}) two_steps(model);
    return same_bits(spoilt.weights(), clean.weights()) ? said : testing::AssertionFailure() << "the model was changed";
  }

  static void spoil(const Tensor& data, int64_t row) { select(data, 0, row).assign(full({}, GetParam())); }
  static const char* word() { return std::isnan(GetParam()) ? "NaN in" : "infinity in"; }

  Tensor x_ = random_uniform({24, 3}, 1, 2);
  Tensor y_ = random_normal({24});
  FitOptions in_order_{.batch_size = 4, .shuffle = false, .verbose = false};
};
TEST(LargeGradients, AreRefusedWhenTheirFactorsAreNotModerate) {
  const Tensor table = zeros({200, 200}).set_requires_grad();
  const Tensor kernel = zeros({200, 200}).set_requires_grad();
  const Optimizer optimizer = Adam();
  const CompiledStep step = compile_step([&](TensorList given) {
    const Tensor loss = sum(dense(given[0], kernel) * given[1]) + sum(embedding(arange(2), table) * given[2]);
    optimizer.apply({kernel, table}, gradients(loss, {kernel, table}));
    return Tensors();
  });
  const auto run = [&](float input, float arriving, float looked_up) {
    step({full({2, 200}, input), full({2, 200}, arriving), full({2, 200}, looked_up)});
    return optimizer.iterations().item<int64_t>();
  };
  EXPECT_EQ(run(1, 1, 1), 1);
  EXPECT_EQ(run(1e10, 1, 1e10), 2);
  EXPECT_TRUE(throws<NonFiniteError>([&] { run(1e10, 1e10, 1); }, {"parameter 0", "overflow"}));
  EXPECT_TRUE(throws<NonFiniteError>([&] { run(NAN, 0, 1); }, {"parameter 0", "NaN"}));
  EXPECT_TRUE(throws<NonFiniteError>([&] { run(1, 1, INFINITY); }, {"parameter 1", "inf"}));
  optimizer.set_learning_rate(1e19);  // Even moderate factors are then too large.
  EXPECT_TRUE(throws<NonFiniteError>([&] { run(1e3, 1e3, 1); }, {"parameter 0", "overflow"}));
  EXPECT_EQ(optimizer.iterations().item<int64_t>(), 2);
}

INSTANTIATE_TEST_SUITE_P(Of, NanGuard, testing::Values(NAN, INFINITY));

TEST_P(NanGuard, NamesTheRowsOfAnInput) {
  spoil(x_, 9);
  spoil(x_, 11);
  EXPECT_TRUE(stops_at_step_3(LeakyReLU(0.1), {"epoch 1, step 3", word(), "the input 'x', rows 9, 11 of the data"}));
}

TEST_P(NanGuard, NamesTheRowOfALabelInShuffledData) {
  spoil(y_, 10);
  EXPECT_TRUE(stops_at_step_3(ReLU(), {"step 3", word(), "the labels, row 10 of the data"}));
  const FitOptions shuffled{.batch_size = 4, .verbose = false};
  EXPECT_TRUE(throws<NonFiniteError>([&] { model_with(ReLU()).fit(x_, y_, shuffled); }, {"row 10 of the data"}));
  EXPECT_TRUE(throws<NonFiniteError>(
      [&] {
        model_with(ReLU()).fit(Dataset::from_tensors({x_, y_}), shuffled);
      },
      {"row 10 of the data"}));
  EXPECT_TRUE(throws<NonFiniteError>([&] { model_with(ReLU()).train_on_batch(x_, y_); }, {"the labels, row 10"}));
}

TEST_P(NanGuard, NamesAWeight) {
  const Model model = model_with(ReLU());
  spoil(model.weights()[0].detach(), 1);
  EXPECT_TRUE(
      throws<NonFiniteError>([&] { model.fit(x_, y_, in_order_); }, {"step 1", "first/kernel", "Dense 'first'"}));
}

TEST_P(NanGuard, NamesTheLayerAndOperationOfAnActivationOrAGradient) {
  select(x_, 0, 9).assign(zeros({}));
  const bool nan = std::isnan(GetParam());
  const Layer forward = make_layer<Applies>([=](const Tensor& x) { return nan ? x / x : log(abs(x)); });
  EXPECT_TRUE(
      stops_at_step_3(forward, {"step 3", nan ? "NaN that the operation 'divide'" : "infinity that the operation 'log'",
                                "forward pass of Applies 'mine'"}));
  const Layer backward = make_layer<Applies>([](const Tensor& x) { return sqrt(abs(x)); });
  EXPECT_TRUE(
      stops_at_step_3(backward, {"step 3", "the gradient of first/kernel", "sqrt", "backward pass of Applies 'mine'"}));
}

TEST_P(NanGuard, LetsAModelCleanItsOwnInputAndDoesNotBlameThat) {
  spoil(x_, 9);
  const Sequential model(Input({3}),
                         {make_layer<Applies>([](const Tensor& x) { return where(isfinite(x), x, 0); }), Dense(1)});
  model.compile({.optimizer = SGD(), .loss = MeanSquaredError()});
  EXPECT_TRUE(std::isfinite(model.fit(x_, y_, in_order_)[0].logs["loss"]));
  spoil(y_, 10);
  EXPECT_TRUE(throws<NonFiniteError>([&] { model.fit(x_, y_, in_order_); }, {"the labels, row 10"}));
}

TEST_P(NanGuard, SkipsBatchesAsIfTheyWereNotThere) {
  spoil(x_, 9);
  spoil(y_, 21);
  const auto without = [](const Tensor& data) { return concat({slice(data, 0, {0, 8}), slice(data, 0, {12, 20})}, 0); };
  in_order_.epochs = 2;
  const Model clean = model_with(ReLU());
  const History expected = clean.fit(without(x_), without(y_), in_order_);
  in_order_.max_skipped_batches = 2;
  const Model model = model_with(ReLU());
  const History history = model.fit(x_, y_, in_order_);
  EXPECT_EQ(history[1].skipped, 2);
  EXPECT_EQ(history[1].logs.entries, expected[1].logs.entries);
  EXPECT_TRUE(same_bits(model.weights(), clean.weights()));

  in_order_.max_skipped_batches = 1;
  EXPECT_TRUE(throws<NonFiniteError>([&] { model.fit(x_, y_, in_order_); }, {"epoch 1, step 6", "row 21"}));
  in_order_.max_skipped_batches = 100;
  EXPECT_TRUE(throws<NonFiniteError>([&] { model.fit(x_ * GetParam(), y_, in_order_); }, {"every batch"}));
}

TEST_P(NanGuard, PredictAndEvaluateReportTheSource) {
  spoil(x_, 13);
  const Model model = model_with(Dense(2));
  testing::internal::CaptureStderr();
  const Tensor outputs = model.predict(x_, {4});
  const std::string of_predict = testing::internal::GetCapturedStderr();
  testing::internal::CaptureStderr();
  EXPECT_FALSE(std::isfinite(model.evaluate(Dataset::from_tensors({x_, y_}), {.batch_size = 5})["loss"]));
  const std::string of_evaluate = testing::internal::GetCapturedStderr();
  EXPECT_EQ(sum(isfinite(outputs)).item(), 23);
  EXPECT_NE(of_predict.find("1 of 24 rows, first in row 13"), std::string::npos) << of_predict;
  for (const std::string& printed : {of_predict, of_evaluate})
    EXPECT_NE(printed.find("the input 'x', row 13 of the data"), std::string::npos) << printed;
}

TEST_P(NanGuard, KeepsItFromTheStatisticsInAHandWrittenLoop) {
  spoil(x_, 2);
  const BatchNormalization layer;
  EXPECT_TRUE(throws<NonFiniteError>([&] { layer(x_, {.training = true}).to_vector(); }, {"moving_variance"}));
  EXPECT_TRUE(has_values(layer.weights()[2], {0, 0, 0}));
  EXPECT_TRUE(has_values(layer.weights()[3], {1, 1, 1}));
}

TEST(Training, RefusesAParameterThatNothingWouldTrain) {
  const Tensor stray = ones({3}).set_requires_grad();
  const Sequential model(Input({3}), {make_layer<Applies>([=](const Tensor& x) { return x * stray; }), Dense(1)});
  model.compile({.optimizer = SGD(), .loss = MeanSquaredError()});
  EXPECT_TRUE(throws<UsageError>([&] { model.train_on_batch(ones({2, 3}), ones({2})); }, {"add_weight"}));
}

}  // namespace
}  // namespace trainer::test
