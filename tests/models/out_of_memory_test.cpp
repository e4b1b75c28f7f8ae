#include "core/backend.h"
#include "tests/models/memory_test.h"

// Each allocation of a step fails in turn.

namespace trainer::test {
namespace {

struct Trainee {
  Model model;
  Optimizer optimizer;
  std::function<void(const Tensor& x, const Tensor& y)> step;
  bool may_finish = false;  // The step that fails may have had its whole effect.
};

/// Trains until the optimizer has done a full batch and a short one, and then replayed the first if it can.
/// The allocation numbered `refused` fails.
Tensors train(const std::function<Trainee()>& make, int64_t refused, bool& has_failed) {
  const Trainee run = make();
  const Tensor x = RandomStream(1).normal({8, 6});
  const Tensor y = sum(x, 1, {.keepdims = true});
  const int64_t steps = run.model.compile_options()->run_eagerly ? 2 : 3;
  const auto steps_done = [&] { return run.optimizer.iterations().item<int64_t>(); };
  CachingAllocator& allocator = backend(current_device()).allocator();
  const int64_t before = memory_use().allocations;
  allocator.refuse_request(refused);
  has_failed = false;
  while (steps_done() < steps) {
    const int64_t done = steps_done();
    const Range rows{0, done == 1 ? 6 : 8};
    try {
      run.step(slice(x, 0, rows), slice(y, 0, rows));
    } catch (const OutOfMemoryError& error) {
      EXPECT_FALSE(std::exchange(has_failed, true)) << error.what();
      if (!run.may_finish) {
        EXPECT_EQ(steps_done(), done) << error.what();
      }
    }
  }
  allocator.refuse_request(0);
  EXPECT_TRUE(has_failed || refused == 0 || memory_use().allocations - before < refused) << "the error was swallowed";
  Tensors weights;
  for (const Tensor& weight : run.model.weights()) weights.push_back(weight.detach().clone());
  return weights;
}

void fail_each_allocation(const std::function<Trainee()>& make) {
  set_thread_count(1);
  bool has_failed = false;
  const Tensors expected = train(make, 0, has_failed);
  const int64_t in_use = memory_use().in_use;
  int64_t refused = 0;
  do {
    SCOPED_TRACE(++refused);
    ASSERT_TRUE(same_bits(train(make, refused, has_failed), expected));
    ASSERT_EQ(memory_use().in_use, in_use);
  } while (has_failed);
  EXPECT_GT(refused, 10);
}

Trainee on_batches(const Model& model) {
  return {model, model.compile_options()->optimizer,
          [model](const Tensor& x, const Tensor& y) { model.train_on_batch(x, y); }};
}

Optimizer accumulating() { return Adam({.clipnorm = 1, .gradient_accumulation_steps = 3}); }

TEST(OutOfMemory, AnEpochThatStartsWithAShortBatchIsNotChargedForItsPlansAgain) {
  const Tensor x = ones({300, 2048});
  const Tensor y = ones({300, 1});
  FitOptions options{.epochs = 3, .batch_size = 128, .steps_per_epoch = 2, .verbose = false};
  options.validation_data = LabelledData{slice(x, 0, {0, 128}), slice(y, 0, {0, 128})};
  const auto train = [&] {
    const Model model = Sequential(Input({2048}), {Dense(2), Dense(1)});
    model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
    return model.fit(x, y, options).size();
  };
  const Room room(rise_in(train) + (256 << 10));
  EXPECT_EQ(train(), 3);
}

TEST(OutOfMemory, InARecordedStep) {
  fail_each_allocation([] { return on_batches(noisy_model(4, accumulating())); });
}

TEST(OutOfMemory, InAnEagerStep) {
  fail_each_allocation([] { return on_batches(noisy_model(4, accumulating(), true)); });
}

TEST(OutOfMemory, InFit) {
  fail_each_allocation([] {
    Trainee run = on_batches(noisy_model(4));
    run.step = [model = run.model](const Tensor& x, const Tensor& y) { model.fit(x, y, {.verbose = false}); };
    return run;
  });
}

TEST(OutOfMemory, InACompiledStepOfOnesOwn) {
  fail_each_allocation([] {
    const Model model = noisy_model(4);
    const Optimizer optimizer = Adam();
    const auto step = std::make_shared<CompiledStep>([=](TensorList batch) {
      const Tensor loss = MeanSquaredError()(batch[1], model(batch[0]));
      optimizer.apply(model.trainable_weights(), gradients(loss, model.trainable_weights()));
      return Tensors(loss);
    });
    return Trainee{model, optimizer, [step](const Tensor& x, const Tensor& y) { (*step)({x, y}); }};
  });
}

Trainee on_two_replicas(const Model& model) {
  model.distribute(MirroredStrategy({current_device(), current_device()}));
  Trainee run = on_batches(model);
  run.may_finish = model.compile_options()->run_eagerly;
  return run;
}

TEST(OutOfMemory, InTheThreadsOfTwoReplicas) {
  fail_each_allocation([] { return on_two_replicas(noisy_model(4)); });
}

TEST(OutOfMemory, OnTwoEagerReplicas) {
  fail_each_allocation([] { return on_two_replicas(noisy_model(4, SGD(), true)); });
}

TEST(OutOfMemory, OnTwoReplicasThatShareAWeight) {
  const DeviceScope on_cpu(Device::cpu());  // A weight of this size is slow on the emulated GPU.
  for (const bool eagerly : {false, true}) {
    fail_each_allocation([&] {
      set_seed(5);
      const Sequential model(Input({6}), {Dense(256), Dense(256, {.kernel_initializer = Ones()}), Dense(1)});
      model.compile({.optimizer = SGD({.learning_rate = 1e-6}), .loss = MeanSquaredError(), .run_eagerly = eagerly});
      return on_two_replicas(model);
    });
  }
}

}  // namespace
}  // namespace trainer::test
