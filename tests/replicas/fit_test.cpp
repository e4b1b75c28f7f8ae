#include <cmath>

#include "tests/replicas/support.h"

// `fit` on replicas that are threads of one process.

namespace trainer::test {
namespace {

testing::AssertionResult trains_as_one_device(const std::function<Job()>& make, int64_t batch_size, int count) {
  const auto outcome = [&](int replicas) {
    set_seed(3);
    const Job job = make();
    return train(job, SGD({.learning_rate = 0.1, .momentum = 0.5}), batch_size, replicas).all();
  };
  return are_close(outcome(count), outcome(0), 1e-5);
}

Job with_layers(const std::vector<Layer>& layers, int64_t rows, const Shape& each = {5}) {
  const Sequential model(Input(each), layers);
  return {model,
          MeanSquaredError(),
          {},
          {{random_normal(Shape{rows}.append(each))}, random_normal(model.output_symbols()[0].shape().with(0, rows))}};
}

TEST(Replicas, ALastBatchWithFewerRowsThanReplicasGivesTheSameUpdate) {
  EXPECT_TRUE(trains_as_one_device([] { return cnn(9); }, 8, 4));
  EXPECT_TRUE(trains_as_one_device([] { return gru(6); }, 2, 3));
}

TEST(Replicas, UnequalShardsAreDividedByTheGlobalCountOfUnmaskedSteps) {
  EXPECT_TRUE(trains_as_one_device([] { return masked_lstm(15); }, 7, 3));
  const auto weighted = [] {
    Job job = masked_lstm(11);
    job.data.sample_weight = random_uniform({11, 5});
    return job;
  };
  EXPECT_TRUE(trains_as_one_device(weighted, 5, 4));
}

TEST(Replicas, WeightPenaltiesCountOnceAndActivityPenaltiesByTheGlobalBatch) {
  const Layer dense = Dense(1, {.use_bias = false, .kernel_initializer = Constant(2), .kernel_regularizer = L2(0.5)});
  const Sequential model(Input({1}), {dense.set_activity_regularizer(L1(0.25))});
  model.distribute(replicas(2));
  model.compile({.optimizer = SGD({.learning_rate = 1}), .loss = MeanSquaredError()});
  const Tensor x({3, 1}, {1, 2, 3});
  EXPECT_NEAR(model.train_on_batch(x, 2 * x)["loss"], 0.5 * 4 + 0.25 * 12 / 3, 1e-6);
  EXPECT_TRUE(has_values(dense.weights()[0], {2 - (0.5 * 2 * 2 + 0.25 * 6 / 3)}, 1e-6));
}

TEST(Replicas, BatchNormalizationHasTheStatisticsOfTheGlobalBatch) {
  const Sequential model(Input({1}), {BatchNormalization({.momentum = 0})});
  model.distribute(replicas(3));
  model.compile({.optimizer = SGD(), .loss = MeanSquaredError()});
  const Tensor x({4, 1}, {1, 3, 5, 11});
  model.train_on_batch(x, x);
  EXPECT_TRUE(has_values(model.weights()[2], {5}));
  EXPECT_TRUE(has_values(model.weights()[3], {14}));
}

TEST(Replicas, ARowHasItsOwnDropoutMaskOnWhicheverReplicaItLands) {
  const auto masks = [](int count, const DropoutOptions& options) {
    const Dropout layer(0.5, options);
    const MirroredStrategy strategy = replicas(count);
    const auto step = [&](TensorList batch) { return Tensors(layer(batch[0], {.training = true})); };
    strategy.run(step, ones({7, 3, 11}));
    return strategy.reduce(Reduction::Concat, strategy.run(step, ones({7, 3, 11}))).front();
  };
  const Tensor alone = masks(1, {.seed = 1});
  EXPECT_FALSE(same_bits(select(alone, 0, 0), select(alone, 0, 4)));
  for (const int count : {2, 3, 8}) {
    EXPECT_TRUE(same_bits(masks(count, {.seed = 1}), alone)) << count;
    for (const Shape& noise : {Shape{1, 3, 11}, Shape{3, 11}, Shape{kAny, 1, kAny}}) {
      const DropoutOptions options{.noise_shape = noise, .seed = 1};
      EXPECT_TRUE(same_bits(masks(count, options), masks(1, options))) << count << noise;
    }
  }
}

TEST(Replicas, LargeWeightsThatADeviceHoldsOnceTrainAlike) {
  EXPECT_TRUE(trains_as_one_device([] { return with_layers({Dense(521), Dense(519), Dense(2)}, 7); }, 3, 3));
}

TEST(Replicas, CarryAStatefulLayersRows) {
  const auto weights = [](int count) {
    set_seed(1);
    const Sequential model(Input({2, 3}, {.batch_size = 5}), {GRU(4, {.stateful = true}), Dense(1)});
    if (count > 0) model.distribute(replicas(count));
    model.compile({.optimizer = SGD({.learning_rate = 0.3}), .loss = MeanSquaredError()});
    const Tensor x = random_normal({15, 2, 3});
    model.fit(x, random_normal({15}), {.batch_size = 5, .shuffle = false, .verbose = false});
    return model.predict(x, {5});
  };
  EXPECT_TRUE(are_close(weights(2), weights(0), 1e-5));
}

class LargestError : public MetricDefinition {
 public:
  void update(const Tensor& labels, const Tensor& predictions, const Tensor& /*weights*/) override {
    largest_ = std::max(largest_, max(abs(labels - predictions)).item<double>());
  }
  double result() override { return largest_; }
  void reset() override { largest_ = 0; }
  bool higher_is_better() const override { return false; }

 private:
  double largest_ = 0;
};

TEST(Replicas, EveryKindOfMetricSeesTheGlobalBatch) {
  const auto measured = [] {
    Job job = gru(11);
    job.metrics = {AUC(), Precision(), RootMeanSquaredError(), Metric("largest", std::make_shared<LargestError>())};
    return job;
  };
  EXPECT_TRUE(trains_as_one_device(measured, 5, 3));
}

TEST(Replicas, ALossThatIsNoMeanSeesTheGlobalBatch) {
  const auto dice = [](const Tensor& y, const Tensor& p) { return 1 - 2 * sum(y * p) / (sum(y) + sum(p) + 1); };
  const auto own_sums = [](const Tensor& y, const Tensor& p) { return sqrt(replica_sum(sum(square(y - p)))); };
  for (const SampleFunction& function : {SampleFunction(dice), SampleFunction(own_sums)}) {
    const auto make = [&] {
      Job job = gru(7);
      job.loss = Loss("own", function);
      job.metrics = {job.loss};
      return job;
    };
    EXPECT_TRUE(trains_as_one_device(make, 5, 3));
  }
}

class Noisy : public LayerDefinition {
 public:
  Noisy() : LayerDefinition("Noisy") {}
  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const Tensor& x = inputs[0];
    const Tensor folded = reshape(dropout(reshape(x, {kAny, 8}), 0.3), x.shape());
    const Tensor noisy = folded * random_uniform({8}) + random_normal(x.shape());
    const CommonDraws of_steps;
    return noisy * random_uniform({2, 1});
  }
};

TEST(Replicas, DrawWhatOneDeviceDraws) {
  const auto make = [] {
    return with_layers({make_layer<Noisy>(), TimeDistributed(Dropout(0.5)), Dense(1)}, 8, {2, 8});
  };
  EXPECT_TRUE(trains_as_one_device(make, 4, 2));
}

class RowCount : public MetricDefinition {
 public:
  void update(const Tensor& labels, const Tensor& /*predictions*/, const Tensor& /*weights*/) override {
    rows_ += labels.to_vector().size();
  }
  double result() override { return static_cast<double>(rows_); }
  void reset() override { rows_ = 0; }
  bool higher_is_better() const override { return true; }

 private:
  size_t rows_ = 0;
};

TEST(Replicas, SkipABatchTogetherAndNoMetricSeesIt) {
  for (const int count : {1, 2}) {
    const Sequential model(Input({1}), {Dense(1, {.use_bias = false})});
    const Loss root("root", [](const Tensor& /*labels*/, const Tensor& y) { return sum(sqrt(abs(y)), -1); });
    model.distribute(replicas(count));
    model.compile({.optimizer = SGD(), .loss = root, .metrics = {Metric("rows", std::make_shared<RowCount>())}});
    const History history = model.fit(Tensor({6, 1}, {1, 2, 3, 0, 4, 5}), zeros({6}),
                                      {.batch_size = 2, .max_skipped_batches = 1, .verbose = false});
    EXPECT_EQ(history[0].skipped, 1);
    EXPECT_EQ(history[0].logs["rows"], 4);
  }
}

TEST(Replicas, FollowWhatChangesBetweenSteps) {
  const auto weights = [](int count) {
    set_seed(2);
    const Job job = with_layers({Dense(6), BatchNormalization(), Dense(1)}, 9);
    const Optimizer optimizer = SGD({.momentum = 0.9, .gradient_accumulation_steps = 2});
    if (count > 0) job.model.distribute(replicas(count));
    job.model.compile({.optimizer = optimizer, .loss = job.loss});
    const auto meddle = OnEpochEnd([&](const Epoch& epoch) {
      optimizer.set_learning_rate(0.02 * static_cast<double>(epoch.number));
      job.model.weights()[0].assign(job.model.weights()[0].detach() * 0.5);
      job.model.layers()[0].set_trainable(epoch.number != 1);
      job.model.predict(job.data.inputs);
    });
    job.model.fit(job.data.inputs, job.data.labels,
                  {.epochs = 3, .batch_size = 4, .validation_split = 0.1, .callbacks = {meddle}, .verbose = false});
    return job.model.weights();
  };
  EXPECT_TRUE(are_close(weights(2), weights(0), 1e-5));
}

TEST(Replicas, TrainFromADataSetThatIsMappedOnTheirDevices) {
  const auto weights = [](int count) {
    set_seed(2);
    const Job job = with_layers({Dense(1)}, 11);
    if (count > 0) job.model.distribute(replicas(count));
    job.model.compile({.optimizer = SGD(), .loss = job.loss});
    const auto noisy = [](TensorList raw) { return Tensors{raw[0] + random_normal(raw[0].shape()), raw[1]}; };
    const Dataset rows = Dataset::from_tensors({job.data.inputs[0], job.data.labels[0]});
    job.model.fit(rows.map_on_device(noisy, {.replayable = true}), {.epochs = 2, .batch_size = 4, .verbose = false});
    return job.model.predict(rows);
  };
  EXPECT_TRUE(are_close(weights(3), weights(0), 1e-5));
}

TEST(Replicas, ANanOnOneStopsAllAndTheErrorNamesIt) {
  for (const bool normalises : {false, true}) {
    const auto make = [&] {
      set_seed(0);
      Job job = with_layers({Dense(3), normalises ? Layer(BatchNormalization()) : Layer(ReLU()), Dense(1)}, 18);
      job.model.distribute(replicas(3));
      job.model.compile({.optimizer = Adam(), .loss = job.loss});
      return job;
    };
    const auto fit = [](const Job& job, const Range& rows) {
      job.model.fit(slice(job.data.inputs[0], 0, rows), slice(job.data.labels[0], 0, rows),
                    {.batch_size = 6, .shuffle = false, .verbose = false});
    };
    const Job spoilt = make();
    select(spoilt.data.inputs[0], 0, 10).assign(full({}, NAN));
    EXPECT_TRUE(throws<NonFiniteError>([&] { fit(spoilt, {}); }, {"step 2", "replica 2", "NaN", "row 10 of the data"}));
    const Job clean = make();
    fit(clean, {0, 6});
    EXPECT_TRUE(same_bits(spoilt.model.weights(), clean.model.weights()));
    for (const Job& job : {spoilt, clean}) fit(job, {12, 18});
    EXPECT_TRUE(same_bits(spoilt.model.weights(), clean.model.weights()));
  }
}

TEST(Replicas, ANanGradientOfAFiniteLossNamesItsReplica) {
  const Sequential model(Input({1}), {Dense(1, {.use_bias = false})});
  const Loss root("root", [](const Tensor& /*labels*/, const Tensor& y) { return sum(sqrt(abs(y)), -1); });
  model.distribute(replicas(2));
  model.compile({.optimizer = SGD(), .loss = root});
  EXPECT_TRUE(throws<NonFiniteError>(
      [&] {
        model.train_on_batch(Tensor({2, 1}, {1, 0}), zeros({2}));
      },
      {"replica 1", "the gradient of", "kernel"}));
}

TEST(Replicas, ABadIdIsNamedByItsRowInTheDataAndChangesNoWeight) {
  const Job job = masked_lstm(14);
  select(job.data.inputs[0], 0, 5).assign(full({}, 77));
  job.model.distribute(replicas(3));
  job.model.compile({.optimizer = SGD(), .loss = job.loss});
  const Tensor before = job.model.weights().back().detach().clone();
  const FitOptions in_order{.batch_size = 6, .shuffle = false, .verbose = false};
  EXPECT_TRUE(throws<DataError>([&] { job.model.fit(job.data.inputs, job.data.labels, in_order); },
                                {"step 1", "replica 2", "77", "row 5"}));
  EXPECT_TRUE(same_bits(job.model.weights().back(), before));
  EXPECT_TRUE(throws<DataError>([&] { job.model.predict(job.data.inputs, {4}); }, {"step 2", "77", "row 5"}));
  EXPECT_TRUE(throws<DataError>([&] { job.model.evaluate(job.data.inputs, job.data.labels, {.batch_size = 2}); },
                                {"step 3", "77", "row 5"}));
}

}  // namespace
}  // namespace trainer::test
