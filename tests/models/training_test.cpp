#include <fcntl.h>
#include <trainer/trainer.h>
#include <unistd.h>

#include <cmath>
#include <limits>
#include <thread>

#include "tests/support/expect.h"

namespace trainer::test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Its output is its input, and training leaves it so unless it is compiled again.
Model identity(const std::vector<Metric>& metrics = {}) {
  Sequential model(Input({1}, {.name = "x"}), {Dense(1, {.kernel_initializer = Ones(), .name = "only"})});
  model.compile({.optimizer = SGD({.learning_rate = 0}), .loss = MeanAbsoluteError(), .metrics = metrics});
  return model;
}

std::vector<Tensor> copies(TensorList tensors) {
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) result.push_back(tensor.detach().clone());
  return result;
}

TEST(Fit, LogsAreMeansOverRowsNotBatches) {
  const Model model = identity({MeanSquaredError()});
  const Tensor x({3}, {8, 9, 12});
  const History history = model.fit(x, zeros({3}),
                                    {.epochs = 2,
                                     .batch_size = 2,
                                     .shuffle = false,
                                     .validation_data = LabelledData{{x}, ones({3})},
                                     .verbose = false});
  EXPECT_EQ(history[1].steps, 2);
  EXPECT_DOUBLE_EQ(history[1].logs["loss"], 29.0 / 3);
  EXPECT_DOUBLE_EQ(history[1].logs["mean_squared_error"], 289.0 / 3);
  EXPECT_DOUBLE_EQ(history[1].logs["val_loss"], 26.0 / 3);
  EXPECT_DOUBLE_EQ(model.evaluate(x, zeros({3}), {2})["loss"], 29.0 / 3);
  EXPECT_TRUE(throws<UsageError>([&] { history[1].logs["mse"]; }, {"'mse'", "val_mean_squared_error"}));
}

TEST(Fit, ShufflesAnewEachEpochKeepingRowsWithTheirLabels) {
  std::vector<float> seen;
  const Loss spy("spy", [&](const Tensor& labels, const Tensor& predictions) {
    for (const float label : labels.to_vector()) seen.push_back(label);
    return mean_absolute_error(labels, predictions);
  });
  const Model model = identity();
  model.compile({.optimizer = SGD(), .loss = spy});
  EXPECT_EQ(model.fit(arange(20), arange(20), {.epochs = 2, .batch_size = 8, .verbose = false})[1].logs["loss"], 0);
  const std::vector<float> rows = arange(20).to_vector();
  ASSERT_EQ(seen.size(), 40U);
  EXPECT_TRUE(std::is_permutation(rows.begin(), rows.end(), seen.begin()));
  EXPECT_TRUE(std::is_permutation(rows.begin(), rows.end(), seen.begin() + 20));
  EXPECT_FALSE(std::equal(seen.begin(), seen.begin() + 20, seen.begin() + 20));
}

TEST(Fit, ReplayFollowsACallbacksChanges) {
  const Model model = identity();
  const Optimizer optimizer = SGD({.learning_rate = 1});
  model.compile({.optimizer = optimizer, .loss = MeanAbsoluteError()});
  model.fit(ones({1}), full({1}, 100),
            {.epochs = 3,
             .callbacks = {OnEpochEnd([&](const Epoch& epoch) {
               optimizer.set_learning_rate(optimizer.learning_rate() / 2);
               if (epoch.number == 2) model.weights()[0].set_requires_grad(false);
             })},
             .verbose = false});
  EXPECT_EQ(model.weights()[0].item(), 2.5);
  EXPECT_EQ(model.weights()[1].item(), 1.75);
}

TEST(Fit, RefusesBadDataBeforeTheFirstStep) {
  const Model model = identity();
  const Optimizer optimizer = SGD();
  model.compile({.optimizer = optimizer, .loss = MeanSquaredError()});
  const Tensor x = ones({4, 1});
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(x, ones({3})); }, {"4 in the input 'x'", "3 in the labels"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(ones({0, 1}), ones({0})); }, {"empty"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(ones({4, 2}), x); }, {"'x'", "(None, 1)", "(4, 2)"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(x, ones({4, 2})); }, {"(4, 2)", "(4, 1)"}));
  EXPECT_TRUE(throws<ShapeError>(
      [&] {
        model.fit(x, x, {.validation_data = LabelledData{{x}, ones({4, 2})}});
      },
      {"validation_data", "(4, 2)"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.fit({x, x}, x); }, {"1 inputs", "got 2"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.fit(x, x, {.batch_size = 0}); }, {"batch_size is 0"}));
  EXPECT_TRUE(throws<UsageError>([&] { Sequential(Input({1}), {Dense(1)}).fit(x, x); }, {"Call compile"}));
  EXPECT_EQ(optimizer.iterations().item(), 0);
}

TEST(Fit, NamesTheOptionForImagesInTheOtherFormat) {
  const Sequential model(Input({8, 6, 3}), {Conv2D(2, 3)});
  EXPECT_TRUE(throws<ShapeError>(
      [&] {
        model.predict(ones({5, 3, 8, 6}));
      },
      {"(None, 8, 6, 3)", "(5, 3, 8, 6)", "data_format"}));
}

TEST(Fit, ABadIdIsReportedWithLayerRowValueAndRange) {
  const Sequential model(Input({2}, {.dtype = DType::Int32}), {Embedding(12, 1, {.name = "kinds"})});
  model.compile({.loss = MeanSquaredError()});
  for (const char* value : {"-1", "12", "2.5"}) {
    const Tensor ids = ones({50, 2}, DType::Float64);
    select(select(ids, 0, 37), 0, 1).assign(full({}, std::stod(value)));
    const std::string place = std::string("id ") + value + " in row 37";
    EXPECT_TRUE(throws<DataError>([&] { model.fit(ids, ones({50}), {.batch_size = 8, .verbose = false}); },
                                  {"epoch 1", "Embedding 'kinds'", place, "0 to 11"}));
    EXPECT_TRUE(throws<DataError>([&] { model.predict(ids, {8}); }, {"step 5", place}));
  }
  EXPECT_EQ(model.predict(ones({3, 2}, DType::Float64)).shape(), (Shape{3, 2, 1}));
}

TEST(NanGuard, StopsFitWithTheLastGoodWeights) {
  const auto train = [](const Tensor& x) {
    Model model = identity();
    model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
    const FitOptions options{.batch_size = 1, .shuffle = false, .verbose = false};
    if (x.dim(0) > 2) {
      EXPECT_TRUE(
          throws<NonFiniteError>([&] { model.fit(x, zeros(x.shape()), options); }, {"epoch 1, step 3", "loss is NaN"}));
    } else {
      model.fit(x, zeros(x.shape()), options);
    }
    model.fit(ones({1}), zeros({1}), options);  // Shows that the optimizer's state is sound too.
    return model.weights();
  };
  EXPECT_TRUE(same_bits(train(Tensor({5}, {1, 2, kNan, 4, 5})), train(Tensor({2}, {1, 2}))));
}

TEST(NanGuard, AnUpdateIsAppliedWholeOrNotAtAll) {
  for (const Optimizer& optimizer : {Adam(), SGD({.momentum = 0.9}), RMSprop()}) {
    const std::vector<Tensor> weights{ones({5000}).set_requires_grad(),
                                      ones({37}).set_requires_grad().set_name("last")};
    const std::vector<Tensor> before = copies(weights);
    for (const float bad : {kNan, -std::numeric_limits<float>::infinity(), 1e30F}) {
      const auto update = [&] {
        optimizer.apply(weights, {ones({5000}), where(equal(arange(37), 36), bad, 1)});
        optimizer.iterations().item();
      };
      EXPECT_TRUE(throws<NonFiniteError>(update, {"gradient of last"}));
    }
    EXPECT_TRUE(same_bits(weights, before));
    EXPECT_EQ(optimizer.iterations().item(), 0);
  }
}

TEST(Optimizer, CenteredRmspropSurvivesASteadyGradient) {
  const Tensor weight = zeros({64}).set_requires_grad();
  const Tensor gradient = random_uniform({64}, 10, 1000);
  const Optimizer optimizer = RMSprop({.centered = true});
  for (int i = 0; i < 300; ++i) optimizer.apply(weight, gradient);
  EXPECT_TRUE(all(isfinite(weight)).item<bool>());
}

TEST(Optimizer, AHandWrittenLoopMatchesFitAndReplays) {
  const Tensor x = random_normal({8, 1});
  const Model fitted = identity();
  fitted.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
  fitted.fit(x, x * 2, {.epochs = 5, .shuffle = false, .verbose = false});

  const Model model = identity();
  const Optimizer optimizer = Adam();
  const CompiledStep step = compile_step([&](TensorList batch) {
    const Tensor loss = MeanSquaredError()(batch[1], model(batch[0], {.training = true}));
    loss.backward();
    optimizer.step(model.trainable_weights());
    return std::vector{loss};
  });
  for (int i = 0; i < 5; ++i) step({x, x * 2});
  EXPECT_TRUE(same_bits(model.weights(), fitted.weights()));
  EXPECT_EQ(step.replays(), 4);
}

TEST(Optimizer, RefusesMisuse) {
  const Tensor weight = ones({2}).set_requires_grad();
  EXPECT_TRUE(throws<UsageError>([&] { SGD().step(weight); }, {"backward()"}));
  EXPECT_TRUE(throws<UsageError>([&] { SGD().apply({weight, weight}, {weight, weight}); }, {"twice"}));
  EXPECT_TRUE(throws<ShapeError>([&] { SGD().apply(weight, ones({3})); }, {"(2)", "(3)"}));
  EXPECT_TRUE(throws<UsageError>([] { Adam({.epsilon = 0}); }, {"epsilon is 0"}));
  EXPECT_TRUE(throws<UsageError>([] { SGD({.learning_rate = kNan}); }, {"learning rate"}));
  EXPECT_TRUE(throws<UsageError>([] { RMSprop({.rho = 1}); }, {"rho is 1"}));
}

TEST(Metrics, CountOverAllBatches) {
  const Model model = identity({Accuracy(), Precision(), Recall(), Recall({.threshold = 0.95F}).named("strict"),
                                Precision({.threshold = 1}).named("none")});
  const Logs logs =
      model.evaluate(Tensor({7}, {0.9F, 0.8F, 0.6F, 0.5F, 0.2F, 0.1F, 1}), Tensor({7}, {1, 0, 1, 1, 1, 0, 1}), {3});
  EXPECT_DOUBLE_EQ(logs["accuracy"], 4.0 / 7);
  EXPECT_DOUBLE_EQ(logs["precision"], 3.0 / 4);
  EXPECT_DOUBLE_EQ(logs["recall"], 3.0 / 5);
  EXPECT_DOUBLE_EQ(logs["strict"], 1.0 / 5);
  EXPECT_EQ(logs["none"], 0);
  EXPECT_TRUE(throws<UsageError>([] { identity({Recall(), Recall()}); }, {"'recall' is taken"}));
}

TEST(Metrics, AccuracySuitsTheLabels) {
  const Tensor predictions({3, 3}, {5, 1, 1, 1, 5, 1, 1, 5, 1});
  for (const Tensor& labels : {arange(3), reshape(arange(3), {3, 1}), one_hot(arange(3), 3)}) {
    const Metric accuracy = Accuracy();
    accuracy.update(labels, predictions);
    EXPECT_DOUBLE_EQ(accuracy.result(), 2.0 / 3);
  }
}

TEST(Report, IsOneLineAnEpochAndOneWarningForFractionalLabels) {
  testing::internal::CaptureStderr();
  identity({Accuracy()}).fit(ones({2}), full({2}, 0.75), {.epochs = 2});
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(testing::internal::RE::FullMatch(text,
                                               "warning: [^\n]*accuracy means nothing[^\n]*\n(Epoch ./2  1 steps  "
                                               "[0-9.]+m?s  loss 0.2500  accuracy 0.0000\n){2}"))
      << text;
}

TEST(Report, IsABarWithAnEtaOnATerminal) {
  const Model model = identity();
  model.compile({.loss = Loss("slow", [](const Tensor& labels, const Tensor& predictions) {
                   std::this_thread::sleep_for(std::chrono::milliseconds(110));
                   return mean_squared_error(labels, predictions);
                 })});
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  const int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
  const int outer = dup(STDERR_FILENO);
  dup2(screen, STDERR_FILENO);
  model.fit(ones({2}), ones({2}), {.batch_size = 1});
  dup2(outer, STDERR_FILENO);
  close(outer);
  close(screen);
  std::string text;
  for (char letter = 0; read(terminal, &letter, 1) == 1;) text += letter;
  close(terminal);
  EXPECT_NE(text.find("Epoch 1/1  1/2 [==========..........]  ETA "), std::string::npos) << text;
  EXPECT_NE(text.find("\r\x1b[KEpoch 1/1  2 steps"), std::string::npos) << text;
}

TEST(Report, JsonKeepsFullPrecisionAndNamesAsText) {
  EXPECT_EQ(to_json({2, 5, 0.25, {{{"loss", 1.0 / 3}, {"a\"b", 1}}}}),
            R"({"epoch":2,"steps":5,"seconds":0.25,"loss":0.3333333333333333,"a\"b":1.0})");
}

}  // namespace
}  // namespace trainer::test
