#include <csignal>

#include "tests/models/checkpoint_test.h"
#include "tests/support/launch.h"
#include "trainer/process.h"

namespace trainer::test {
namespace {

TEST(CheckpointsOfProcesses, NeedOnlyRank0ToSeeTheFolderAndStopAllAtOneStep) {
  if (current_device() != Device::cpu()) GTEST_SKIP() << "They would have to share a GPU.";
  if (!is_one_of_processes(3)) return;
  const TemporaryFolder own;  // Each process has another.
  const auto make = [](const std::string& folder) {
    SmallRun run(folder);
    run.options.epochs = 20;
    run.options.callbacks = {ReduceLROnPlateau({.monitor = "loss", .factor = 0.5, .patience = 3})};
    return run;
  };
  make(own / "run").crash_after(9);

  SmallRun second = make(own / "run");
  second.options.checkpoint = {.folder = own / "run", .save_on_signal = true};
  second.options.callbacks.push_back(OnEpochEnd([](const Epoch& epoch) {
    if (process_rank() == 1 && epoch.number == 3) std::raise(SIGTERM);
  }));
  EXPECT_TRUE(throws<Interrupted>([&] { second.fit(); }, {"SIGTERM after epoch 3"}));

  class Signaller : public Callback {
    void on_step_end(FitRun& /*run*/, int64_t /*step*/) override {
      if (process_rank() == 2 && ++steps_ == 20) std::raise(SIGTERM);
    }
    int steps_ = 0;
  };
  SmallRun third = make(own / "run");
  third.options.checkpoint = second.options.checkpoint;
  third.options.callbacks.push_back(std::make_shared<Signaller>());
  EXPECT_TRUE(throws<Interrupted>([&] { third.fit(); }, {"SIGTERM", "epoch 7"}));

  SmallRun other = make(own / "run");
  other.options.batch_size = 5;
  EXPECT_TRUE(throws<FileError>([&] { other.fit(); }, {"batch size 5"}));
  EXPECT_TRUE(throws<Error>([&] { make(own / "run/lock").fit(); }, {"cannot be used"}));

  const SmallRun last = make(own / "run");
  const History history = last.fit();
  const SmallRun unbroken = make("");
  EXPECT_EQ(figures_of(history), figures_of(unbroken.fit()));
  EXPECT_TRUE(same_bits(last.model.weights(), unbroken.model.weights()));
  EXPECT_EQ(std::filesystem::exists(own / "run"), process_rank() == 0);
}

}  // namespace
}  // namespace trainer::test
