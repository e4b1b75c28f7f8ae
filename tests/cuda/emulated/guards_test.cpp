#include <trainer/profiler.h>
#include <trainer/trainer.h>

#include <thread>

#include "tests/emulator/control.h"
#include "tests/support/expect.h"
#include "tests/support/time_limit.h"

// `fit` on a GPU that stalls, fails or corrupts a batch, and under the profiler.

namespace trainer::test {
namespace {

using emulator::Fault;

struct Job {
  explicit Job(int replicas = 1) {
    model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
    if (replicas > 1) model.distribute(MirroredStrategy(replicas));
  }

  void fit(int64_t steps) const {
    const auto on_host = [](const Shape& shape) { return Tensor(shape, std::vector<float>(shape.elements(), 1)); };
    const Tensors data = [&] {
      const DeviceScope host(Device::cpu());
      return Tensors{on_host({steps * 2, 2}), on_host({steps * 2, 1})};
    }();
    model.fit(Dataset::from_tensors(data), {.batch_size = 2, .callbacks = callbacks, .verbose = false});
  }
  std::vector<float> kernel() const { return model.weights()[0].to_vector(); }

  Model model = (set_seed(3), Sequential(Input({2}), {Dense(1, {.name = "only"})}));
  std::vector<std::shared_ptr<Callback>> callbacks;
};

class AfterStep : public Callback {
 public:
  AfterStep(int64_t step, std::function<void()> action) : step_(step), action_(std::move(action)) {}
  void on_step_end(FitRun& /*run*/, int64_t step) override {
    if (step == step_) action_();
  }

 private:
  int64_t step_;
  std::function<void()> action_;
};

/// The GPU is lost, so each runs in a process of its own, whose exit is part of the test.
template <class Kind>
[[noreturn]] void lose_gpu(Fault fault, int replicas, int64_t steps, std::initializer_list<std::string_view> parts) {
  emulator::configure({.devices = 2});
  Job job(replicas);
  job.callbacks = {std::make_shared<AfterStep>(3, [fault] { emulator::inject(fault); })};
  const TimeLimit limit(0.3);
  const auto ended = throws<Kind>([&] { job.fit(steps); }, parts);
  const auto is_lost = throws<DeviceError>([&] { job.fit(1); }, {"lost to this process: restart from a checkpoint"});
  std::cerr << ended.message() << is_lost.message();
  std::exit(ended && is_lost ? 0 : 1);
}

TEST(GuardsDeathTest, AGpuThatStallsOrFailsEndsFitAndIsLost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto passes = testing::ExitedWithCode(0);
  // The host waits first for a read, and then for room in the queue.
  EXPECT_EXIT(lose_gpu<StallError>(Fault::Stall, 1, 6,
                                   {"epoch 1", "cuda:0 has stalled", "adam_update", "waiting for the GPU (cuda:0)"}),
              passes, "");
  EXPECT_EXIT(lose_gpu<StallError>(Fault::Stall, 1, 90, {"cuda:0 has stalled: for 0.3 s", "a replayed step ("}), passes,
              "");
  EXPECT_EXIT(lose_gpu<StallError>(Fault::Stall, 2, 90, {"has stalled", "lost to this process"}), passes, "");
  EXPECT_EXIT(lose_gpu<DeviceError>(Fault::Launch, 1, 90, {"epoch 1", "launch failure", "lost to this process"}),
              passes, "");
}

/// One read waits for longer than the limit, while the GPU gets a little further ten times a second.
[[noreturn]] void wait_for_slow_gpu() {
  constexpr int kRounds = 10;
  const TimeLimit limit(0.6);
  const Tensor one = ones({});
  Tensor total = zeros({});
  for (int round = 0; round < kRounds; ++round) {
    emulator::inject(Fault::Stall);
    for (int i = 0; i < 16; ++i) total = total + one;
  }
  std::thread slow_card([] {
    for (int round = 0; round < kRounds; ++round) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      emulator::release_oldest_stall();
    }
  });
  const float sum = total.item();
  slow_card.join();
  std::exit(sum == 16 * kRounds ? 0 : 1);
}

TEST(GuardsDeathTest, AGpuThatIsSlowHasNotStalled) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(wait_for_slow_gpu(), testing::ExitedWithCode(0), "");
}

TEST(Guards, ABatchThatArrivesAsInfinityNeverReachesTheWeights) {
  const Job clean;
  clean.fit(3);
  Job job;
  job.callbacks = {std::make_shared<AfterStep>(3, [] { emulator::inject(Fault::CorruptTransfer); })};
  EXPECT_TRUE(throws<NonFiniteError>([&] { job.fit(9); }, {"epoch 1, step 4"}));
  EXPECT_EQ(job.kernel(), clean.kernel());
}

TEST(Guards, TheProfilerSeesIntoAGraphAndChangesNoBit) {
  const Job plain;
  plain.fit(10);
  const Job job;
  job.fit(5);
  Profiler profiler;
  job.fit(5);
  EXPECT_EQ(job.kernel(), plain.kernel());
  int64_t products = 0;
  for (const ProfileRow& row : profiler.rows()) {
    if (row.layer == "Dense 'only'" && row.operation == "matmul" && row.device == Device::cuda(0) && row.seconds > 0)
      products += row.calls;
  }
  EXPECT_EQ(products, 10);
}

}  // namespace
}  // namespace trainer::test
