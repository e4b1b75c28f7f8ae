#include <cmath>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <thread>

#include "tests/replicas/support.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/time_limit.h"

// What can go wrong between MPI processes that train together.

namespace trainer::test {
namespace {

class Processes : public testing::Test {
 protected:
  void SetUp() override {
    if (current_device() != Device::cpu()) GTEST_SKIP() << "They would have to share a GPU.";
  }

  static Job compiled(const Job& job) {
    job.model.compile({.optimizer = Adam(), .loss = job.loss});
    return job;
  }

  static void fit(const Job& job, int64_t rows, const std::vector<std::shared_ptr<Callback>>& callbacks = {}) {
    job.model.fit(slice(job.data.inputs[0], 0, {0, rows}), slice(job.data.labels[0], 0, {0, rows}),
                  {.epochs = 2, .batch_size = 4, .shuffle = false, .callbacks = callbacks, .verbose = false});
  }

  /// Rank 1 of 3 meets its fate after the first epoch.
  static void expect_others_to_name_it(int signal, const std::string& environment = "") {
    if (process_count() > 1) {
      const auto meet_fate = OnEpochEnd([&](const Epoch&) { return process_rank() == 1 ? std::raise(signal) : 0; });
      try {
        fit(compiled(mlp(8)), 8, {meet_fate});
      } catch (const ReplicaError& error) {
        std::cout << "rank " << process_rank() << " saw: " << error.what() << std::endl;
      }
    } else if (const auto launched = launch_processes(3, "TRAINER_TIME_LIMIT=3 " + environment)) {
      for (const std::string rank : {"0", "2"}) {
        EXPECT_NE(launched->output.find("rank " + rank + " saw: epoch 2, step 1: rank 1 did not answer"),
                  std::string::npos)
            << launched->output;
      }
    }
  }
};

TEST_F(Processes, TakeWeightsAndRandomStateFromRank0) {
  if (!is_one_of_processes(3)) return;
  const Job same = compiled(cnn(8));
  set_seed(process_rank());
  Job own = compiled(cnn(8));
  own.data = same.data;
  fit(same, 8);
  fit(own, 8);
  EXPECT_TRUE(same_bits(own.model.weights(), same.model.weights()));

  if (process_rank() == 2) own.model.weights()[0].assign(zeros({}));
  for (const Job& job : {same, own}) fit(job, 8);
  EXPECT_TRUE(same_bits(own.model.weights(), same.model.weights()));
}

TEST_F(Processes, ThatDifferFailWithTheRankAndCanGoOn) {
  if (!is_one_of_processes(3)) return;
  const bool is_odd = process_rank() == 2;
  const Job other = compiled({Sequential(Input({7}), {Dense(is_odd ? 4 : 3)}), MeanSquaredError(), {}, mlp(8).data});
  EXPECT_TRUE(throws<ReplicaError>([&] { fit(other, 8); }, {"different models", "units 3", "rank 2", "units 4"}));
  const Job wetter =
      compiled({Sequential(Input({7}), {Dropout(is_odd ? 0.5 : 0.1), Dense(1)}), MeanSquaredError(), {}, other.data});
  EXPECT_TRUE(throws<ReplicaError>([&] { fit(wetter, 8); }, {"different models", "Dropout rate 0.5"}));

  set_seed(0);
  const Job job = compiled(mlp(12));
  EXPECT_TRUE(throws<ReplicaError>([&] { fit(job, is_odd ? 8 : 12); }, {"rank 2 at the end of the data"}));

  Job sharded = job;
  sharded.data.inputs = job.data.inputs[0] + (is_odd ? 1 : 0);
  EXPECT_TRUE(throws<ReplicaError>([&] { fit(sharded, 8); }, {"rank 2 has another batch"}));

  const auto failing = OnEpochEnd([&](const Epoch&) {
    if (is_odd) throw FileError("my disk is full");
  });
  EXPECT_TRUE(throws<Error>([&] { fit(job, 8, {failing}); }, {"my disk is full", is_odd ? "" : "rank 2 failed"}));

  const auto saving = OnEpochEnd([&](const Epoch&) { job.model.save("/absent/model.keras"); });
  EXPECT_TRUE(throws<Error>([&] { fit(job, 8, {saving}); }, {"/absent/model.keras"}));

  Job spoilt = job;
  spoilt.data.inputs = job.data.inputs[0].clone();
  select(spoilt.data.inputs[0], 0, 6).assign(full({}, NAN));
  EXPECT_TRUE(throws<NonFiniteError>([&] { fit(spoilt, 8); }, {"replica 1 in rank 1", "row 6 of the data"}));
  const History skipping = spoilt.model.fit(spoilt.data.inputs, spoilt.data.labels,
                                            {.batch_size = 4, .max_skipped_batches = 1, .verbose = false});
  EXPECT_EQ(skipping[0].skipped, 1);
  fit(job, 12);
}

TEST_F(Processes, NameOneThatIsKilledIfTheLauncherLetsThemLive) {
  expect_others_to_name_it(SIGKILL, "OMPI_MCA_orte_enable_recovery=1");
}

TEST_F(Processes, NameOneThatStopsAnswering) { expect_others_to_name_it(SIGSTOP); }

TEST_F(Processes, RunALoopOfTheUsersOwn) {
  if (!is_one_of_processes(2)) return;
  const MirroredStrategy strategy(1 + process_rank());
  const Tensor weight = full({}, 1 + process_rank()).set_requires_grad();
  const auto step = [&](TensorList batch) {
    mean(batch[0] * weight).backward();
    SGD({.learning_rate = 1}).apply(weight, weight.grad());
    weight.set_grad({});
    return Tensors(batch[0] * 2);
  };
  const Tensor batch({4}, {1, 2, 3, 6});
  EXPECT_TRUE(throws<ReplicaError>([&] { strategy.run(step, batch); }, {"rank 1", "strategy.broadcast"}));
  strategy.broadcast(weight);
  EXPECT_TRUE(has_values(strategy.reduce(Reduction::Concat, strategy.run(step, batch))[0], {2, 4, 6, 12}));
  EXPECT_TRUE(has_values(weight, {-5}, 1e-6));
}

TEST_F(Processes, WaitForASaveAsLongAsTheirStrategyAllows) {
  if (!is_one_of_processes(2)) return;
  const TemporaryFolder folder;
  const Job job = compiled(mlp(8));
  job.model.distribute(MirroredStrategy(1, {.time_limit = std::chrono::minutes(1)}));
  const auto dawdle = [](const Epoch& /*epoch*/) {
    if (process_rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(300));
  };
  const TimeLimit limit(0.1);
  job.model.fit(job.data.inputs, job.data.labels,
                {.callbacks = {OnEpochEnd(dawdle)}, .checkpoint = {folder.path()}, .verbose = false});
  dawdle({});
  job.model.save(folder / "model.keras");
  EXPECT_EQ(std::filesystem::exists(folder / "model.keras"), process_rank() == 0);
}

TEST_F(Processes, OnlyRank0PrintsAndSaves) {
  if (const char* folder = std::getenv("FOLDER")) {
    const std::string own = folder + ("/" + std::to_string(process_rank()));
    const Job job = compiled(mlp(8));
    job.model.summary();
    job.model.fit(job.data.inputs, job.data.labels,
                  {.callbacks = {CSVLogger(own + ".csv"), ModelCheckpoint(own + ".keras")}});
    EXPECT_TRUE(same_bits(load_model(folder + std::string("/0.keras")).weights(), job.model.weights()));
    EXPECT_TRUE(throws<Error>([&] { job.model.save(own + "/absent/model.keras"); }, {"absent"}));
    return;
  }
  const TemporaryFolder folder;
  if (const auto launched = launch_processes(3, "FOLDER=" + folder.path())) {
    EXPECT_EQ(launched->status, 0) << launched->output;
    for (const char* once : {"Epoch 1/1", "Parameters: "}) {
      EXPECT_NE(launched->output.find(once), std::string::npos) << launched->output;
      EXPECT_EQ(launched->output.find(once), launched->output.rfind(once));
    }
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  }
}

}  // namespace
}  // namespace trainer::test
