#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "ops/update/update.h"
#include "tests/emulator/control.h"
#include "tests/support/expect.h"
#include "trainer/trainer.h"

// What only the emulated device can show: how often the host waits, and what follows a failure.

namespace trainer::test {
namespace {

using emulator::counters;

/// A device that has failed is lost to the process, so each test that fails one has its own.
class Emulated : public testing::Test {
 protected:
  Emulated() { emulator::configure({.devices = 8, .stall_limit_ms = 2000}); }
  ~Emulated() override { emulator::configure({.devices = 8}); }
};

/// A wait that polls ends at its third poll.
int64_t waits(const emulator::Counters& seen) { return seen.host_waits + seen.polls / 3; }

Tensor on_host(const Shape& shape, float value) {
  const DeviceScope host(Device::cpu());
  return full(shape, value);
}

/// A step that adds up its batches, already recorded and captured.
struct Summer {
  explicit Summer(const Tensor& batch) {
    step(batch);
    step(batch);
    total.assign(zeros({}));
    total.item();
    emulator::reset_counters();
  }

  Tensor total = zeros({});
  CompiledStep step = compile_step([this](TensorList batch) {
    total.assign(total + mean(matmul(batch[0], ones({batch[0].dim(1), 1}))));
    return Tensors{};
  });
};

TEST_F(Emulated, AReplayedStepIsOneGraphLaunchAndWaitsForNothing) {
  const Summer summer(on_host({64, 8}, 1));
  emulator::inject(emulator::Fault::Stall);  // A wait would now fail the test.
  for (int step = 1; step <= 10; ++step) summer.step(on_host({64, 8}, static_cast<float>(step)));
  const emulator::Counters seen = counters();
  EXPECT_EQ(seen.graph_launches, 10);
  EXPECT_EQ(seen.kernel_launches + seen.cublas_calls, 0);
  EXPECT_EQ(seen.host_waits + seen.polls + seen.allocations + seen.pinned_allocations + seen.pageable_copies, 0);
  emulator::release_stall();
  EXPECT_EQ(summer.total.item(), 8 * 55);
}

TEST_F(Emulated, ABatchCrossesWhileTheStepBeforeItIsStillRunning) {
  const Summer summer(on_host({64, 8}, 1));
  emulator::inject(emulator::Fault::Stall);
  for (int step = 0; step < 3; ++step) summer.step(on_host({64, 8}, 1));
  emulator::run_all_that_can();
  EXPECT_EQ(counters().bytes_uploaded, 3 * 64 * 8 * 4);
  emulator::release_stall();
}

TEST_F(Emulated, WithoutGraphsStepsStillRun) {
  const DeviceScope scope(Device::cuda(5));
  emulator::configure({.devices = 8, .graphs_fail = 1});
  const Summer summer(on_host({2, 2}, 1));
  summer.step(on_host({2, 2}, 3));
  EXPECT_EQ(summer.total.item(), 6);
  EXPECT_EQ(counters().graph_launches, 0);
}

TEST_F(Emulated, AForkedChildIsToldThatItCannotUseTheGpu) {
  const Tensor x = ones({});
  const pid_t child = fork();
  if (child == 0) _exit(throws<DeviceError>([&] { x.item(); }, {"forked"}) ? 7 : 0);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
  EXPECT_EQ(x.item(), 1);
}

TEST_F(Emulated, TheHostRunsOnlySoFarAhead) {
  const Summer summer(on_host({2, 2}, 1));
  for (int step = 0; step < 200; ++step) summer.step(on_host({2, 2}, 1));
  EXPECT_LE(waits(counters()), 200 / 8);
  EXPECT_GE(counters().bytes_uploaded, (200 - 40) * 16);
}

TEST_F(Emulated, FitLaunchesOneGraphForEachStep) {
  const Sequential model(Input({4}), {Dense(8, {.activation = Activation::Relu}), Dropout(0.1), Dense(1)});
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}});
  const auto fit = [&](int64_t steps) {
    const Tensors data{on_host({steps * 4, 4}, 1), on_host({steps * 4}, 1)};
    emulator::reset_counters();
    model.fit(data[0], data[1], {.batch_size = 4, .verbose = false});
    return counters();
  };
  fit(4);
  const emulator::Counters few = fit(10);
  const emulator::Counters many = fit(90);
  EXPECT_EQ(many.graph_launches - few.graph_launches, 80);
  EXPECT_EQ(many.kernel_launches, few.kernel_launches);
  EXPECT_LE(waits(many) - waits(few), 80 / 8);
  EXPECT_GT(many.cublas_calls, 0);
  EXPECT_EQ(many.reduced_precision_calls + many.nondeterministic_calls + many.default_workspace_calls, 0);
}

TEST_F(Emulated, ManyTensorsAreUpdatedInOneLaunch) {
  const std::vector<Tensor> gradients(60, ones({5}));
  Tensors weights;
  while (weights.size() < gradients.size()) weights.push_back(zeros({5}));
  const Tensors scalars{ones({}), zeros({}, DType::Int64)};
  emulator::reset_counters();
  update_parameters(SgdUpdate{}, scalars[0], scalars[1], gradients, weights);
  EXPECT_EQ(counters().kernel_launches, 3);  // The check, the update and the count.
}

TEST_F(Emulated, AFaultIsRaisedSoonWithoutAReadAndStandsForAllThatWasQueued) {
  const Tensor counter = zeros({}, DType::Int64);
  const Tensor table = ones({3, 1});
  const CompiledStep step = compile_step([&](TensorList ids) {
    embedding(ids[0], table);
    increment(counter);
    return Tensors{};
  });
  int queued = 0;
  const auto train = [&] {
    for (; queued < 1000; ++queued) step(on_host({1}, queued == 5 ? 7 : 0));
  };
  EXPECT_TRUE(throws<DataError>(train, {"id 7"}));
  EXPECT_GT(queued, 6);
  EXPECT_LT(queued, 50);
  EXPECT_EQ(counter.item<int64_t>(), 5);
}

TEST_F(Emulated, AFaultIsClearedOnlyOnceTheQueueHasDrained) {
  const Tensors counters{zeros({}, DType::Int64), zeros({}, DType::Int64)};
  embedding(full({1}, 7), ones({3, 1}));
  // Another thread's work stalls, so the fault appears while this thread's next launch is still waiting behind it.
  emulator::inject(emulator::Fault::Stall);
  std::promise<void> other_has_queued;
  std::promise<void> may_end;
  std::thread other([&] {
    increment(counters[1]);
    other_has_queued.set_value();
    may_end.get_future().wait();
  });
  other_has_queued.get_future().wait();
  increment(counters[0]);
  emulator::run_all_that_can();
  emulator::release_stall();
  EXPECT_TRUE(throws<DataError>([&] { increment(counters[0]); }, {"id 7"}));
  may_end.set_value();
  other.join();
  EXPECT_TRUE(has_values(stack(counters), {0, 1}));
}

TEST_F(Emulated, AThreadThatEndsWithoutSeeingItsFaultPrintsIt) {
  testing::internal::CaptureStderr();
  std::thread([] { embedding(full({1}, 7), ones({3, 1})); }).join();
  EXPECT_NE(testing::internal::GetCapturedStderr().find("found the id 7"), std::string::npos);
  std::thread([] { EXPECT_EQ(ones({}).item(), 1); }).join();
}

TEST_F(Emulated, AFullDeviceFreesItsCacheAndThenGivesTheFigures) {
  constexpr int64_t kMebibyte = 1 << 20;
  release_cached_memory();
  const int64_t before = emulator::allocated_bytes();
  emulator::configure({.devices = 8, .memory_bytes = before + 5 * kMebibyte});
  const auto take = [](int64_t mebibytes) { return zeros({mebibytes * kMebibyte / 8}, DType::Float64); };
  take(3);
  const Tensor held = take(4);
  EXPECT_TRUE(throws<OutOfMemoryError>([&] { take(2); },
                                       {"cuda:0", "2.0 MiB were asked for", "4.0 MiB are in use", "1.0 MiB free"}));
  EXPECT_EQ(sum(ones({3})).item(), 3);
}

TEST_F(Emulated, MemoryGoesBackToTheDeviceOnRequest) {
  release_cached_memory();
  const int64_t before = emulator::allocated_bytes();
  on_host({3 << 20}, 1).to(current_device());
  EXPECT_GT(emulator::allocated_bytes(), before + (12 << 20));
  release_cached_memory();
  EXPECT_EQ(emulator::allocated_bytes(), before);
}

TEST_F(Emulated, TensorsMoveBetweenGpus) {
  const Tensor first = arange(1000);
  const DeviceScope scope(Device::cuda(1));
  const Tensor second = sum(first + 1);
  EXPECT_EQ(second.device(), Device::cuda(1));
  EXPECT_EQ(second.item(), 500500);
}

TEST_F(Emulated, ALateFailureNamesTheCandidatesAndLosesThatDeviceAlone) {
  {
    const DeviceScope scope(Device::cuda(2));
    const Tensor x = ones({4});
    x.to_vector();
    emulator::inject(emulator::Fault::Launch, 2);
    const Tensor y = sqrt(tanh(exp(x)));
    const auto parts = {std::string_view("cuda:2 failed (unspecified launch failure)"),
                        {"these: exp, tanh, sqrt."},
                        {"TRAINER_CUDA_SYNCHRONIZE=1"},
                        {"checkpoint"}};
    EXPECT_TRUE(throws<DeviceError>([&] { y.to_vector(); }, parts));
    EXPECT_TRUE(throws<DeviceError>([&] { exp(x); }, parts));
  }
  EXPECT_EQ(ones({}).item(), 1);
}

TEST_F(Emulated, AFailureInFitNamesTheStepAndItsOperations) {
  const DeviceScope scope(Device::cuda(3));
  const Sequential model(Input({1}), {Dense(1)});
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
  const Tensor x = ones({300, 1});
  emulator::inject(emulator::Fault::Launch, 1500);
  EXPECT_TRUE(throws<DeviceError>([&] { model.fit(x, x, {.batch_size = 1, .verbose = false}); },
                                  {"epoch 1, step ", "a replayed step (", "matmul", "adam_update"}));
}

TEST_F(Emulated, TheDebugSettingNamesTheOperationEvenInAReplay) {
  setenv("TRAINER_CUDA_SYNCHRONIZE", "1", 1);
  const DeviceScope scope(Device::cuda(4));
  unsetenv("TRAINER_CUDA_SYNCHRONIZE");
  const Tensor x = ones({4});
  EXPECT_TRUE(throws<DataError>([&] { embedding(x, ones({1, 1})); }, {"id 1"}));

  const CompiledStep step = compile_step([&](TensorList) { return Tensors{sqrt(tanh(exp(x)))}; });
  step();
  step();
  emulator::inject(emulator::Fault::Launch, 2);
  EXPECT_TRUE(throws<DeviceError>([&] { step(); }, {"failure) in tanh. "}));
}

}  // namespace
}  // namespace trainer::test
