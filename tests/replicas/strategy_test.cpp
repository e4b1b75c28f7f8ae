#include <thread>

#include "tests/replicas/support.h"

// Loops of the user's own, on replicas that are threads of one process.

namespace trainer::test {
namespace {

TEST(Strategy, TheObviousStepTrainsAsOnOneDevice) {
  const auto results = [](int count, bool compiled, Job (*make)(int64_t)) {
    set_seed(4);
    const Job job = make(7);
    const Optimizer optimizer = SGD({.learning_rate = 0.1, .global_clipnorm = 0.5});
    const StepFunction step = [&](TensorList batch) {
      const Penalties penalties(job.model);
      const Tensor loss = job.loss(batch[1], job.model(batch[0], {.training = true}));
      const Tensor total = loss + penalties.total();
      total.backward();
      optimizer.step(job.model.trainable_weights());
      return Tensors(total);
    };
    const CompiledStep replayed = compile_step(step);
    const MirroredStrategy strategy = replicas(count);
    Tensors all = job.model.weights();
    for (int i = 0; i < 4; ++i) {
      const Tensors batch{job.data.inputs[0], job.data.labels[0]};
      all.push_back(
          strategy.reduce(Reduction::Mean, compiled ? strategy.run(replayed, batch) : strategy.run(step, batch))[0]);
    }
    EXPECT_GE(replayed.replays(), compiled ? 2 * count : 0);
    return all;
  };
  for (const auto make : {cnn, masked_lstm}) {
    const Tensors on_three = results(3, true, make);
    EXPECT_TRUE(are_close(on_three, results(1, false, make), 1e-5));
    EXPECT_TRUE(same_bits(on_three, results(3, false, make)));
  }
}

TEST(Strategy, BareTensorsAndLayersThatAreBuiltInTheStepTrainToo) {
  const auto results = [](int count) {
    set_seed(4);
    const Tensor large = random_normal({3, 30'000}, 0, 0.01F).set_requires_grad();
    const Tensor bias = zeros({2}).set_requires_grad();
    const Dense layer(2);
    const Mean losses;
    const MirroredStrategy strategy = replicas(count);
    const auto step = [&](TensorList batch) {
      const Tensor loss = mean(square(layer(matmul(batch[0], large)) + bias - batch[1]));
      losses.add_mean(loss, static_cast<double>(batch[0].dim(0)));
      const Tensors parameters{large, bias, layer.weights()[0]};
      const Tensors found = gradients(loss, parameters);
      for (size_t i = 0; i < found.size(); ++i) parameters[i].assign(parameters[i].detach() - batch[2] * found[i]);
      return Tensors();
    };
    for (int i = 0; i < 3; ++i) strategy.run(step, {random_normal({5, 3}), random_normal({5, 2}), full({}, 0.01)});
    return Tensors{large, bias, layer.weights()[0], full({}, losses.result())};
  };
  EXPECT_TRUE(are_close(results(2), results(1), 1e-5));
}

TEST(Strategy, GradientsCollectedInStepsCanBeAppliedOutside) {
  const Tensor weight = ones({1}).set_requires_grad();
  const MirroredStrategy strategy = replicas(2);
  const auto collect = [&](TensorList batch) {
    mean(batch[0] * weight).backward();
    return Tensors(weight.grad());
  };
  for (int turn = 0; turn < 2; ++turn) {
    strategy.run(collect, Tensor({3}, {1, 2, 6}));
    const PerReplica seen = strategy.run(collect, Tensor({2}, {1, 3}));
    for (const PerReplica::Part& part : seen.parts) EXPECT_TRUE(has_values(part.results[0], {5}, 1e-6));
    SGD({.learning_rate = 1}).step(weight);
  }
  EXPECT_TRUE(has_values(weight, {-9}, 1e-6));
}

TEST(Strategy, ReducesByRows) {
  const MirroredStrategy strategy = replicas(4);
  const auto step = [](TensorList batch) {
    return Tensors{mean(batch[0]), sum(batch[0]), replica_sum(sum(batch[0])), full({}, replica_index(), DType::Int32)};
  };
  const PerReplica five = strategy.run(step, Tensor({5}, {1, 2, 3, 4, 10}));
  EXPECT_TRUE(has_values(strategy.reduce(Reduction::Mean, five)[0], {4}));
  EXPECT_TRUE(has_values(strategy.reduce(Reduction::Sum, five)[1], {20}));
  EXPECT_TRUE(has_values(strategy.reduce(Reduction::Sum, five)[3], {6}));
  const PerReplica two = strategy.run(step, Tensor({2}, {3, 5}));
  EXPECT_TRUE(has_values(strategy.reduce(Reduction::Sum, two)[1], {8}));
  for (const PerReplica::Part& part : two.parts) EXPECT_TRUE(has_values(part.results[2], {8}));
  EXPECT_TRUE(throws<ShapeError>([&] { strategy.reduce(Reduction::Concat, five); }, {"a row for each"}));
}

TEST(Strategy, ALossThatIsASumGoesThroughReplicaSum) {
  const Tensor weight = ones({}).set_requires_grad();
  replicas(3).run(
      [&](TensorList batch) {
        replica_sum(sum(batch[0] * weight)).backward();
        return Tensors();
      },
      Tensor({4}, {1, 2, 3, 4}));
  EXPECT_TRUE(has_values(weight.grad(), {10}, 1e-6));
}

TEST(Strategy, GradientsOfInputsAndMeansOfScalarsAreThoseOfOneDevice) {
  const MirroredStrategy strategy = replicas(2);
  const Mean running;
  const auto step = [&](TensorList batch) {
    const Tensor x = batch[0].clone().set_requires_grad();
    running.add(mean(x));
    return Tensors{gradients(sum(3 * x), x)[0], gradients(mean(3 * x), x)[0]};
  };
  const Tensors found = strategy.reduce(Reduction::Concat, strategy.run(step, Tensor({3}, {1, 2, 9})));
  EXPECT_TRUE(has_values(found[0], {3, 3, 3}));
  EXPECT_TRUE(has_values(found[1], {1, 1, 1}, 1e-6));
  EXPECT_NEAR(running.result(), 4, 1e-6);
}

TEST(Strategy, ReplicasThatDriftApartAreAnError) {
  const Tensor kept = zeros({}).set_name("kept");
  const MirroredStrategy strategy = replicas(2, {.check_every = 3});
  const auto step = [&](TensorList batch) {
    kept.assign(sum(batch[0]));
    return Tensors();
  };
  for (int i = 0; i < 3; ++i) strategy.run(step, ones({2}));
  EXPECT_TRUE(throws<ReplicaError>([&] { strategy.run(step, Tensor({2}, {1, 2})); }, {"replicas 0 and 1", "kept"}));
}

TEST(Strategy, AnErrorInOneReplicaReachesTheCallerAndTheRestGoOn) {
  const MirroredStrategy strategy = replicas(3);
  const auto failing = [](TensorList batch) {
    if (replica_index() == 1) throw std::runtime_error("my own");
    return Tensors(replica_sum(batch[0]));
  };
  const auto out_of_step = [](TensorList batch) { return replica_index() == 2 ? Tensors() : replica_sum(batch[0]); };
  EXPECT_TRUE(throws<std::runtime_error>([&] { strategy.run(failing, ones({3})); }, {"my own"}));
  EXPECT_TRUE(throws<ReplicaError>([&] { strategy.run(out_of_step, ones({3})); }, {"replica 2"}));
  const PerReplica sums = strategy.run([](TensorList batch) { return Tensors(replica_sum(batch[0])); }, ones({3}));
  EXPECT_TRUE(has_values(sums.parts[1].results[0], {3}));
}

TEST(Strategy, ASumHasATimeLimit) {
  const MirroredStrategy strategy = replicas(2, {.time_limit = std::chrono::seconds(1)});
  std::atomic<bool> gave_up = false;
  const auto step = [&](TensorList batch) {
    while (replica_index() == 1 && !gave_up) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> release(&gave_up,
                                                                                   [](auto* flag) { *flag = true; });
    return Tensors(replica_sum(batch[0]));
  };
  EXPECT_TRUE(throws<ReplicaError>([&] { strategy.run(step, ones({2})); }, {"replica 1"}));
}

TEST(Strategy, RefusesWhatItCannotRun) {
  const MirroredStrategy strategy = replicas(2);
  const auto nothing = [](TensorList /*batch*/) { return Tensors(); };
  EXPECT_TRUE(throws<ShapeError>([&] { strategy.run(nothing, {ones({2}), ones({3})}); }, {"(2)", "(3)"}));
  EXPECT_TRUE(throws<ShapeError>([&] { strategy.run(nothing, ones({0})); }, {"no rows"}));
  EXPECT_TRUE(throws<UsageError>([] { MirroredStrategy(0).devices(); }, {"0 replicas"}));
  const auto nested = [&](TensorList batch) { return strategy.run(nothing, batch), Tensors(); };
  EXPECT_TRUE(throws<UsageError>([&] { strategy.run(nested, ones({2})); }, {"within a replica's step"}));
  const Tensor outside = ones({}).set_requires_grad() * 2;
  const auto captures = [&](TensorList batch) { return Tensors(batch[0] * outside); };
  EXPECT_TRUE(throws<UsageError>([&] { strategy.run(captures, ones({2})); }, {"computed outside"}));
}

TEST(Strategy, ReplayedStepsTakeNoMoreMemory) {
  const Job job = cnn(8);
  job.model.distribute(replicas(2));
  job.model.compile({.optimizer = Adam(), .loss = job.loss});
  const auto in_use_after = [&](int64_t epochs) {
    job.model.fit(job.data.inputs, job.data.labels, {.epochs = epochs, .batch_size = 4, .verbose = false});
    return memory_use().in_use;
  };
  in_use_after(1);
  EXPECT_EQ(in_use_after(1), in_use_after(4));
}

}  // namespace
}  // namespace trainer::test
