#include <trainer/trainer.h>

#include <thread>

#include "tests/support/expect.h"

namespace trainer::test {
namespace {

class FitOnDataset : public testing::Test {
 protected:
  static Model fresh_model() {
    set_seed(1);
    Model model = Sequential(Input({3}), {Dense(4), Dense(3, {.activation = Activation::Softmax})});
    model.compile({.optimizer = Adam(), .loss = SparseCategoricalCrossentropy(), .metrics = {Accuracy()}});
    return model;
  }

  Tensor x_ = random_normal({11, 3});
  Tensor y_ = random_integers({11}, 0, 3);
  Dataset rows_ = Dataset::from_tensors({x_, y_});
};

TEST_F(FitOnDataset, GivesTheBitsThatTensorsGive) {
  const FitOptions options{
      .epochs = 2, .batch_size = 4, .shuffle = false, .class_weight = {{1, 3.0}}, .verbose = false};
  const Model expected = fresh_model();
  const History history = expected.fit(x_, y_, options);
  const auto as_it_is = [](TensorList batch) { return Tensors(batch.to_vector()); };
  for (const Dataset& data : {rows_, rows_.batch(4), rows_.map_on_device(as_it_is),
                              rows_.batch(4).map_on_device(as_it_is, {.replayable = true}).prefetch({.workers = 2})}) {
    const Model model = fresh_model();
    EXPECT_EQ(model.fit(data, options).back().logs.entries, history.back().logs.entries);
    EXPECT_TRUE(same_bits(model.weights(), expected.weights()));
    EXPECT_EQ(model.evaluate(data, {.batch_size = 4}).entries, expected.evaluate(x_, y_, {.batch_size = 4}).entries);
    EXPECT_TRUE(same_bits(model.predict(data, {4}), expected.predict(x_, {4})));
  }
}

TEST_F(FitOnDataset, TakesSampleWeightsAndValidatesOnAnother) {
  const Tensor weights = random_uniform({11});
  const Model model = fresh_model();
  const Dataset unknown_size = Dataset::from_tensors({x_, y_, weights}).filter([](TensorList) { return true; });
  const History history = model.fit(x_, y_, {.batch_size = 3, .validation_dataset = unknown_size, .verbose = false});
  EXPECT_EQ(history[0].logs["val_loss"], model.evaluate(x_, y_, {.batch_size = 3, .sample_weight = weights})["loss"]);
  EXPECT_TRUE(same_bits(model.predict(unknown_size, {2}), model.predict(x_, {2})));
}

TEST_F(FitOnDataset, ShufflesAnewInEachEpochAndCall) {
  std::vector<std::vector<float>> orders;
  const auto note = [&](TensorList batch) {
    orders.push_back(select(batch[0], 1, 0).to_vector());
    return Tensors(batch.to_vector());
  };
  const Model model = fresh_model();
  model.fit(rows_.map_on_device(note), {.epochs = 2, .verbose = false});
  model.fit(rows_.map_on_device(note), {.verbose = false});
  fresh_model().fit(rows_.map_on_device(note), {.epochs = 3, .verbose = false});
  ASSERT_EQ(orders.size(), 6);
  EXPECT_NE(orders[0], orders[1]);
  EXPECT_NE(orders[1], orders[2]);
  for (int epoch = 0; epoch < 3; ++epoch) EXPECT_EQ(orders[epoch], orders[3 + epoch]);
}

TEST_F(FitOnDataset, EpochsOfSomeStepsGoOnWhereTheLastEnded) {
  const Model whole = fresh_model();
  whole.fit(rows_, {.epochs = 2, .batch_size = 4, .verbose = false});
  const Model in_parts = fresh_model();
  EXPECT_EQ(in_parts.fit(rows_, {.epochs = 3, .batch_size = 4, .steps_per_epoch = 2, .verbose = false})[2].steps, 2);
  EXPECT_TRUE(same_bits(in_parts.weights(), whole.weights()));
  EXPECT_EQ(whole.fit(rows_.repeat(), {.steps_per_epoch = 5, .verbose = false})[0].steps, 5);
}

TEST_F(FitOnDataset, ErrorsNameTheCause) {
  const Model model = fresh_model();
  const FitOptions quiet{.batch_size = 4, .verbose = false};
  EXPECT_TRUE(throws<UsageError>([&] { model.fit(rows_.repeat(), quiet); }, {"never ends", "steps_per_epoch"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.evaluate(rows_.repeat()); }, {"never ends"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(rows_.take(0), quiet); }, {"empty"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.fit(Dataset::from_tensors(x_), quiet); }, {"1 tensors", "labels"}));
  EXPECT_TRUE(throws<UsageError>([&] { model.fit(rows_, {.validation_split = 0.2}); }, {"split"}));
  EXPECT_TRUE(throws<ShapeError>(
      [&] {
        model.fit(rows_, {.validation_dataset = Dataset::from_tensors({x_, x_})});
      },
      {"validation_data"}));
  const auto unreadable = [&](int64_t row) {
    if (row == 9) throw FileError("no such block");
    return Tensors{select(x_, 0, row), select(y_, 0, row)};
  };
  EXPECT_TRUE(throws<FileError>([&] { model.fit(Dataset::from_index(11, unreadable).prefetch({.workers = 2}), quiet); },
                                {"epoch 1, step", "no such block"}));
  select(y_, 0, 7).assign(full({}, 3));
  EXPECT_TRUE(throws<DataError>([&] { model.fit(Dataset::from_tensors({x_, y_}), quiet); }, {"row 7"}));
}

TEST_F(FitOnDataset, SaysOnceThatItWaitsForData) {
  const auto slow = [](TensorList batch) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return Tensors(batch.to_vector());
  };
  const DeviceScope quick(Device::cpu());
  testing::internal::CaptureStderr();
  const History history =
      fresh_model().fit(rows_.batch(11).map(slow).prefetch({.workers = 0}), {.epochs = 2, .verbose = false});
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_GE(history[1].data_seconds, 0.3);
  EXPECT_NE(printed.find("waited for data"), std::string::npos) << printed;
  EXPECT_EQ(printed.find("waited for data"), printed.rfind("waited for data"));
}

}  // namespace
}  // namespace trainer::test
