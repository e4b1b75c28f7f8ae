#include "tests/models/memory_test.h"

#include <trainer/zoo.h>

#include <cstdlib>
#include <regex>
#include <sstream>
#include <thread>

namespace trainer::test {
namespace {

/// `fit` and `predict` must rise by what the report says, to the byte.
void expect_exact(const Model& model, int64_t batch_size, const LabelledData& data, bool tells_of_data = false) {
  SCOPED_TRACE(model.name());
  MemoryReport report;
  const int64_t rise =
      rise_in([&] { report = model.memory_report(batch_size, tells_of_data ? data : LabelledData{}); });
  EXPECT_LE(rise, 4096);
  EXPECT_EQ(report.caveat, "");
  EXPECT_EQ(rise_in([&] { model.fit(data.inputs, data.labels, {.batch_size = batch_size, .verbose = false}); }),
            report.training->total() - report.training->held);
  Tensors batch;
  for (const Tensor& input : data.inputs) batch.push_back(slice(input, 0, {0, batch_size}));
  EXPECT_EQ(rise_in([&] { model.predict(batch, {.batch_size = batch_size}); }),
            report.inference.total() - report.inference.held);
}

void expect_exact(const Model& model, const Loss& loss, int64_t batch_size, int64_t steps, bool eagerly = false) {
  model.compile({.optimizer = Adam(), .loss = loss, .run_eagerly = eagerly});
  LabelledData data;
  for (const Symbol& input : model.input_symbols())
    data.inputs.push_back(ones(input.shape().with(0, steps * batch_size), input.dtype()));
  const Shape labels = model.output_symbols()[0].shape().with(0, steps * batch_size);
  data.labels = loss.name().starts_with("sparse") ? zeros({labels[0]}, DType::Int32) : zeros(labels);
  expect_exact(model, batch_size, data);
}

/// The workloads of bench/fit_bench.cpp. Unless they are `full`, they are shrunk.
void expect_exact_on_workloads(bool full) {
  const auto size = [&](int64_t large, int64_t small) { return full ? large : small; };
  const auto expect = [&](const Model& model, const Loss& loss, int64_t batch_size) {
    expect_exact(model, loss, size(batch_size, 4), 2);
  };
  const int64_t side = size(100, 16);
  expect(zoo::lstm_embedding({.units = size(64, 8)}), MeanSquaredError(), 32);
  expect(zoo::gru_stack({size(128, 4), size(128, 6), size(50, 8)}), BinaryCrossentropy(), 32);
  expect(zoo::telescope_cnn({.image = {1, side, side}, .filters = size(16, 8)}), BinaryCrossentropy(), 32);
  expect(zoo::mlp({size(784, 30), size(256, 16)}), SparseCategoricalCrossentropy(), 32);
  expect(zoo::regularized_cnn({{size(256, 16), size(64, 16), 1}, size(16, 2)}), SparseCategoricalCrossentropy(), 32);
  for (const int64_t steps : {size(10, 2), size(100, 5)}) {
    expect(Sequential(Input({steps, 32}), {RNN(zoo::plain_lstm_cell(size(64, 4))), Dense(1)}), MeanSquaredError(), 32);
  }
  expect(zoo::text_lstm({size(100, 5), size(20000, 50), size(128, 8), size(256, 8)}), BinaryCrossentropy(), 64);
  expect(zoo::mlp({size(1024, 20), size(2048, 70)}), SparseCategoricalCrossentropy(), 256);
}

TEST(MemoryReport, IsThePeakOfEachWorkload) { expect_exact_on_workloads(false); }

TEST(MemoryReport, IsThePeakOfEachWorkloadAtFullSize) {
  if (std::getenv("TRAINER_FULL_SIZE") == nullptr) GTEST_SKIP() << "It is slow. Set TRAINER_FULL_SIZE=1 to run it.";
  expect_exact_on_workloads(true);
}

TEST(MemoryReport, IsThePeakOfStepsThatAreNotReplayed) {
  const auto model = [] {
    const Layer own = make_layer<Plain>([](const Tensor& x) { return tanh(x) * x; });
    return Sequential(Input({300}), {Dense(200), own, Dropout(0.5), Dense(70), Dense(1)});
  };
  for (const bool eagerly : {false, true}) {
    const Model trained = model();
    trained.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .run_eagerly = eagerly});
    const Tensor x = ones({8 * 16, 300});
    const Tensor y = ones({8 * 16, 1});
    const MemoryReport report = trained.memory_report(16);
    EXPECT_EQ(rise_in([&] { trained.fit(x, y, {.batch_size = 16, .verbose = false}); }),
              report.training->total() - report.training->held);
    // The outputs of all 8 batches take 512 bytes, and those of one 256.
    EXPECT_EQ(rise_in([&] { trained.predict(x, {.batch_size = 16}); }),
              report.inference.total() - report.inference.held + 256);
  }
}

TEST(MemoryReport, FollowsTheDataThatItIsShown) {
  const Sequential model(Input({kAny, 3}), {Masking(), LSTM(5, {.return_sequences = true}), Dense(4)});
  model.compile({.optimizer = SGD({.momentum = 0.9, .global_clipnorm = 1, .gradient_accumulation_steps = 2}),
                 .loss = SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {Accuracy()}});
  EXPECT_TRUE(throws<UsageError>([&] { model.memory_report(8); }, {"memory_report", "Pass some data"}));
  expect_exact(model, 8, {ones({24, 7, 3}, DType::Float64), ones({24, 7}, DType::Int64)}, true);
}

TEST(MemoryReport, SplitsItByLayerAndPurpose) {
  const Sequential model(Input({100}), {Dense(64, {.name = "hidden"}), Dense(10, {.name = "last"})});
  EXPECT_FALSE(model.memory_report(32).training);
  const int64_t before = memory_use().in_use;
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
  const MemoryReport report = model.memory_report(32);
  const LayerMemory& hidden = report.training->layers.front();
  EXPECT_EQ(hidden.name, "Dense 'hidden'");
  EXPECT_EQ(hidden.weights, 4 * 101 * 64);
  EXPECT_EQ(hidden.optimizer, 2 * hidden.weights);
  EXPECT_EQ(report.training->parts().weights, 4 * model.count_params());
  EXPECT_GT(report.training->parts().gradients, 0);
  EXPECT_GE(report.training->padding, 0);
  EXPECT_EQ(report.inference.layers.front().activations, 4 * 32 * 64);
  EXPECT_EQ(report.inference.parts().gradients + report.inference.parts().optimizer, 0);
  EXPECT_LT(memory_use().in_use - before, 4096);  // The optimizer has made no state.

  std::ostringstream text;
  text << report;
  EXPECT_NE(text.str().find(std::to_string(report.training->total()) + " bytes"), std::string::npos) << text.str();
  EXPECT_GT(model.memory_report(1'000'000'000).training->total(), int64_t{400} << 30);
  EXPECT_TRUE(throws<UsageError>([&] { model.memory_report(0); }, {"batch_size is 0"}));
  model.distribute(MirroredStrategy({current_device(), current_device()}));
  EXPECT_NE(model.memory_report(32).caveat.find("replicas"), std::string::npos);
}

TEST(MemoryReport, ChangesNothing) {
  const Tensor x = random_normal({12, 6});
  const auto train = [&](bool asks) {
    const Model model = noisy_model(8);
    for (int round = 0; round < 2; ++round) {
      const Tensor on_tape = sum(square(model.weights()[0]));
      if (asks) model.memory_report(5);
      gradients(on_tape, model.weights()[0]);  // It would notice a write.
      model.fit(x, sum(x, 1), {.batch_size = 4, .verbose = false});
    }
    return model.weights();
  };
  EXPECT_TRUE(same_bits(train(true), train(false)));
}

TEST(MemoryReport, LeavesATableThatALayerMakesUsable) {
  std::map<int64_t, Tensor> tables;
  const Sequential model(Input({2}), {make_layer<Plain>([&](const Tensor& x) {
                           if (!tables.contains(x.dim(0))) tables[x.dim(0)] = ones(x.shape()) * 3;
                           return x + tables[x.dim(0)];
                         })});
  model.memory_report(1);
  EXPECT_TRUE(has_values(model.predict(ones({1, 2})), {4, 4}));
}

TEST(MemoryReport, RefusesAStepThatReadsValues) {
  const Sequential model(Input({2}), {make_layer<Plain>([](const Tensor& x) { return x * sum(x).item(); }), Dense(1)});
  EXPECT_TRUE(throws<UsageError>([&] { model.memory_report(4); }, {"Plain 'plain", "reads a tensor's values"}));
  model.compile({.loss = MeanSquaredError()});
  const Tensor x = ones({4, 2});
  const Room room(1 << 20);
  EXPECT_EQ(model.fit(x, sum(x, 1), {.verbose = false}).size(), 1);
}

TEST(SharedArena, ServesTheShortBatchValidationAndPredict) {
  const Model model = noisy_model(32);
  const Tensor x = random_normal({511, 6});
  const Tensor y = sum(x, 1);
  const auto need = [&](int64_t rows) { return model.memory_report(rows).training->total(); };
  const int64_t larger_step = std::max(need(256), need(255));
  const int64_t rise = rise_in([&] {
    model.predict(x, {.batch_size = 256});
    model.fit(x, y, {.batch_size = 256, .validation_data = LabelledData{x, y}, .verbose = false});
  });
  const int64_t copies_of_batches = 3 * 4 * (x.elements() + y.elements());
  EXPECT_LT(rise, larger_step + copies_of_batches);
}

TEST(SharedArena, KeepsAPlanThatAnotherThreadRunsApart) {
  const auto chain = [](TensorList x) { return Tensors(sum(tanh(x[0] * 2 + 1) * x[0])); };
  const CompiledStep ours = compile_step(chain);
  const CompiledStep theirs = compile_step(chain);
  const auto differences = [](const CompiledStep& step, const Tensor& x, const Tensors& expected) {
    int count = 0;
    for (int i = 0; i < 50; ++i) count += same_bits(step(x), expected) ? 0 : 1;
    return count;
  };
  const Tensor a = random_normal({3000});
  const Tensor b = random_normal({2000});
  const Tensors of_a = ours(a);
  const Tensors of_b = theirs(b);
  std::thread other([&] { EXPECT_EQ(differences(theirs, b, of_b), 0); });
  EXPECT_EQ(differences(ours, a, of_a), 0);
  other.join();
  EXPECT_EQ(ours.replays() + theirs.replays(), 100);
}

/// The batch size that the error of `fit` names, or 0 if it succeeds.
int64_t advice_of(const std::function<void()>& fit) {
  try {
    fit();
    return 0;
  } catch (const OutOfMemoryError& error) {
    std::cmatch match;
    if (!std::regex_search(error.what(), match, std::regex("largest batch that .*fits? is ([0-9]+)"))) throw;
    return std::stoll(match[1]);
  }
}

TEST(MemoryLimit, NamesTheLargestBatchBeforeTraining) {
  const Tensor x = random_normal({300, 6});
  const Tensor y = sum(x, 1);
  for (const bool eagerly : {false, true}) {
    const auto fit = [&](const Model& model, int64_t batch_size) {
      model.fit(x, y, {.batch_size = batch_size, .validation_split = 0.2, .verbose = false});
    };
    const Model model = noisy_model(32, Adam(), eagerly);
    const Model twin = noisy_model(32, Adam(), eagerly);
    int64_t largest = 0;
    {
      const MemoryNeed need = *model.memory_report(100).training;
      const Room room(need.total() - need.held);
      largest = advice_of([&] { fit(model, 200); });
      ASSERT_GT(largest, 50);
      EXPECT_GT(advice_of([&] { fit(model, largest + 1); }), 0);
      EXPECT_TRUE(same_bits(model.weights(), twin.weights()));
      fit(model, largest);
    }
    fit(twin, largest);
    EXPECT_TRUE(same_bits(model.weights(), twin.weights()));
  }
}

TEST(MemoryLimit, LetsWhatTheReportSaysRun) {
  const Model model = noisy_model(32);
  const Tensor x = random_normal({128, 6});
  const Tensor y = ones({128, 1});
  const MemoryNeed need = *model.memory_report(64).training;
  const Room room(need.total() - need.held);
  EXPECT_EQ(advice_of([&] { model.fit(x, y, {.epochs = 2, .batch_size = 64, .verbose = false}); }), 0);
}

TEST(MemoryLimit, CountsTheBatchesThatWorkersReadAhead) {
  const DeviceScope on_cpu(Device::cpu());
  const Sequential model(Input({256}), {Dense(64), Dense(64), Dense(1)});
  model.compile({.optimizer = SGD({.learning_rate = 1e-5}), .loss = MeanSquaredError()});
  const Dataset data = Dataset::from_index(4000, [](int64_t) {
                         return Tensors{ones({256}), ones({1})};
                       }).prefetch({.workers = 2, .ahead = 3});
  const Room room(5 << 20);
  const auto fit = [&](int64_t batch_size) { model.fit(data, {.batch_size = batch_size, .verbose = false}); };
  const int64_t largest = advice_of([&] { fit(800); });
  ASSERT_GT(largest, 50);
  fit(largest);
}

TEST(MemoryLimit, AdvisesForReplicas) {
  const Model model = noisy_model(32);
  model.distribute(MirroredStrategy({current_device(), current_device()}));
  const Tensor x = random_normal({1000, 6});
  const Tensor y = sum(x, 1);
  const Room room(400 << 10);
  const auto fit = [&](int64_t batch_size) { model.fit(x, y, {.batch_size = batch_size, .verbose = false}); };
  const int64_t largest = advice_of([&] { fit(1000); });
  ASSERT_GT(largest, 50);
  fit(largest);
}

TEST(MemoryLimit, RefusesWhatTheDeviceCannotHold) {
  const Sequential model(Input({1, 1, 1}), {Conv2D(1, 1), UpSampling2D(4096), GlobalAveragePooling2D()});
  model.compile({.loss = MeanSquaredError()});
  const Tensor x = ones({1 << 17, 1, 1, 1});
  const int64_t largest = advice_of([&] {
    model.fit(x, ones({1 << 17, 1}), {.batch_size = 1 << 17, .verbose = false});
  });
  ASSERT_GT(largest, 0);
  EXPECT_LT(model.memory_report(largest).training->total(), available_memory());
}

}  // namespace
}  // namespace trainer::test
