#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "tests/models/checkpoint_test.h"

// A run that is stopped and resumed ends as one that never stopped.

namespace trainer::test {
namespace {

/// It cannot describe itself, and draws from the shared stream and from one that it does not declare.
class Noisy : public LayerDefinition {
 public:
  Noisy() : LayerDefinition("Noisy") {}
  void build(const std::vector<Shape>& /*inputs*/) override { gain_ = add_weight("gain", {}, Ones()); }
  Tensors call(TensorList inputs, const CallOptions& options) const override {
    const Tensor& x = inputs[0];
    return options.training ? x * gain_ + random_normal(x.shape(), 0, 0.1F) * own_.uniform(x.shape()) : x * gain_;
  }
  bool replayable() const override { return true; }

 private:
  Tensor gain_;
  RandomStream own_;
};

class WorstError : public MetricDefinition {
 public:
  void update(const Tensor& labels, const Tensor& predictions, const Tensor& /*weights*/) override {
    worst_ = std::max(worst_, max(abs(labels - predictions)).item<double>());
  }
  double result() override { return worst_; }
  void reset() override { worst_ = 0; }
  bool higher_is_better() const override { return false; }
  void keep_state(KeptState& state) override { state("worst", worst_); }

 private:
  double worst_ = 0;
};

/// Changes the model as an epoch begins, and adds to the logs what it has counted.
class Meddler : public Callback {
 public:
  void on_epoch_begin(FitRun& run, int64_t epoch) override {
    run.model().layers().front().set_trainable(epoch != 2);
    run.optimizer().set_learning_rate(run.optimizer().learning_rate() * 0.9);
    ++count_;
  }
  void on_step_end(FitRun& /*run*/, int64_t step) override { count_ += step; }
  void on_epoch_end(FitRun& /*run*/, Epoch& epoch) override {
    if (epoch.number != 2) epoch.logs.entries.emplace_back("count", count_);
  }
  void keep_state(KeptState& state) override { state("count", count_); }

 private:
  int64_t count_ = 0;
};

using Maker = std::function<SmallRun(const std::string& checkpoints, const std::string& files)>;

/// With all that a run can have to keep.
SmallRun crowded(const std::string& checkpoints, const std::string& files) {
  SmallRun run(checkpoints);
  run.model = Sequential(Input({2}), {Dense(3), BatchNormalization(), make_layer<Noisy>(), Dropout(0.25),
                                      Dense(1, {.activation = Activation::Sigmoid, .kernel_regularizer = L2()})});
  run.model.compile({.optimizer = Adam({.learning_rate = 0.2, .gradient_accumulation_steps = 4}),
                     .loss = BinaryCrossentropy(),
                     .metrics = {Accuracy(), AUC({.num_thresholds = 9}), Recall(), RootMeanSquaredError()}});
  run.options.epochs = 4;
  run.options.validation_data = LabelledData{run.x, 1 - run.y};
  run.options.callbacks = {
      ReduceLROnPlateau({.factor = 0.5, .patience = 1, .min_delta = 1, .cooldown = 2}),
      CSVLogger(files + "/log.csv", {.append = true}),
      EarlyStopping({.min_delta = 1, .patience = 2, .restore_best_weights = true, .start_from_epoch = 1}),
      ModelCheckpoint(files + "/best.safetensors", {.save_best_only = true, .save_weights_only = true}),
      std::make_shared<Meddler>()};
  return run;
}

/// All that a user could see of it afterwards, and what would differ if it trained on.
std::string outcome_of(SmallRun run, const std::string& files) {
  std::string text = figures_of(run.fit());
  run.options.checkpoint = {};
  run.options.callbacks.clear();
  run.options.epochs = 1;
  text += figures_of(run.fit()) + text_of(files + "/log.csv");
  const auto add_weights = [&] {
    for (const Tensor& weight : run.model.weights()) text += to_string(encode(weight.to_vector<double>())) + "\n";
  };
  add_weights();
  if (std::filesystem::exists(files + "/best.safetensors")) run.model.load_weights(files + "/best.safetensors");
  add_weights();
  return text;
}

std::string outcome_of_unbroken(const Maker& make) {
  const TemporaryFolder files;
  return outcome_of(make("", files.path()), files.path());
}

/// Each start of the program does three steps, and loses the last.
void expect_same_after_crashes(const Maker& make, int64_t steps) {
  const TemporaryFolder folder;
  for (int64_t saved = 2; saved < steps; saved += 2) make(folder / "run", folder.path()).crash_after(3);
  EXPECT_TRUE(std::filesystem::exists(folder / ("run/" + checkpoint_name(steps - 2))));
  const std::string resumed = outcome_of(make(folder / "run", folder.path()), folder.path());
  EXPECT_EQ(resumed, outcome_of_unbroken(make));
}

Maker changed(const std::function<void(SmallRun&)>& change) {
  return [=](const std::string& checkpoints, const std::string& /*files*/) {
    SmallRun run(checkpoints);
    change(run);
    return run;
  };
}

TEST(Resume, KeepsOptimizerStreamsSumsCallbacksAndFiles) { expect_same_after_crashes(crowded, 24); }

TEST(Resume, KeepsASchedulesPlaceAndTheUsersMetric) {
  expect_same_after_crashes(changed([](SmallRun& run) {
                              const Schedule halving = [](const Tensor& step) { return 0.1 / (1 + step); };
                              run.model.compile({.optimizer = SGD({.learning_rate = halving, .momentum = 0.9}),
                                                 .loss = MeanSquaredError(),
                                                 .metrics = {Metric("worst", std::make_shared<WorstError>())}});
                            }),
                            18);
}

TEST(Resume, KeepsAStatefulLayersState) {
  expect_same_after_crashes(
      changed([](SmallRun& run) {
        run.model = Sequential(Input({2, 1}, {.batch_size = 2}), {GRU(1, {.dropout = 0.25, .stateful = true})});
        run.model.compile({.loss = MeanSquaredError()});
        run.options.batch_size = 2;
        run.options.shuffle = false;
        run.options.epochs = 2;
      }),
      22);
}

TEST(Resume, CountsSkippedBatches) {
  expect_same_after_crashes(changed([](SmallRun& run) {
                              select(run.x, 0, 5).assign(full({}, NAN));
                              run.options.max_skipped_batches = 1;
                            }),
                            18);
}

TEST(Resume, KeepsThePlaceInEpochsOfSomeSteps) {
  expect_same_after_crashes(changed([](SmallRun& run) { run.options.steps_per_epoch = 4; }), 12);
  expect_same_after_crashes(changed([](SmallRun& run) {
                              run.dataset = Dataset::from_tensors({run.x, run.y}).shuffle().repeat();
                              run.options.steps_per_epoch = 4;
                            }),
                            12);
}

TEST(Resume, KeepsThePlaceInADataSetThatThreadsAugment) {
  const auto augment = [](SmallRun& run) {
    const auto jitter = [](TensorList row) { return Tensors{row[0] + random_normal({2}), row[1]}; };
    const auto on_device = [stream = RandomStream()](TensorList batch) {
      return Tensors{batch[0] * stream.uniform(batch[0].shape()), batch[1]};
    };
    run.dataset = Dataset::from_tensors({run.x, run.y})
                      .map(jitter)
                      .map_on_device(on_device, {.replayable = true})
                      .prefetch({.workers = 2});
  };
  expect_same_after_crashes(changed(augment), 18);
}

TEST(Resume, FillsACacheAsTheFirstRunDid) {
  const auto cached = [](SmallRun& run) {
    const auto jitter = [](TensorList row) { return Tensors{row[0] + random_normal({2}), row[1]}; };
    run.dataset = Dataset::from_tensors({run.x, run.y}).shuffle().map(jitter).cache();
  };
  expect_same_after_crashes(changed(cached), 18);
}

TEST(Resume, KeepsThePlaceInAGenerator) {
  const auto generate = [](SmallRun& run) {
    run.dataset = Dataset::from_generator([x = run.x, y = run.y](int64_t /*epoch*/) -> Generator {
      return [=, row = int64_t{0}]() mutable -> std::optional<Tensors> {
        if (row++ == x.dim(0)) return std::nullopt;
        return Tensors{select(x, 0, row - 1), select(y, 0, row - 1)};
      };
    });
  };
  expect_same_after_crashes(changed(generate), 18);
}

TEST(Resume, WorksOnReplicas) {
  expect_same_after_crashes(
      [](const std::string& checkpoints, const std::string& files) {
        SmallRun run = crowded(checkpoints, files);
        run.model.distribute(MirroredStrategy({current_device(), current_device()}));
        run.options.epochs = 2;
        return run;
      },
      12);
}

TEST(Resume, WorksWithTheSameObjectsAfterAnError) {
  const TemporaryFolder folder;
  SmallRun run(folder.path());
  run.crash_after(9);
  testing::internal::CaptureStderr();
  const std::string resumed = outcome_of(run, folder.path());
  testing::internal::GetCapturedStderr();
  EXPECT_EQ(resumed, outcome_of_unbroken(changed([](SmallRun&) {})));
}

TEST(Resume, MoreEpochsGoOnAsALongerRunWould) {
  const TemporaryFolder folder;
  SmallRun shorter = crowded(folder / "run", folder.path());
  shorter.options.epochs = 3;  // It ends by restoring earlier weights.
  shorter.fit();
  const std::string resumed = outcome_of(crowded(folder / "run", folder.path()), folder.path());
  EXPECT_EQ(resumed, outcome_of_unbroken(crowded));
}

TEST(Resume, ARunThatStoppedEarlyTrainsNoMore) {
  const TemporaryFolder folder;
  SmallRun first = crowded(folder / "run", folder.path());
  first.options.epochs = 50;
  const History history = first.fit();
  EXPECT_EQ(history.size(), 4);
  const std::string log = text_of(folder / "log.csv");

  SmallRun again = crowded(folder / "run", folder.path());
  again.options.epochs = 50;
  again.options.callbacks.push_back(std::make_shared<CrashAfter>(1));
  testing::internal::CaptureStderr();
  EXPECT_EQ(figures_of(again.fit()), figures_of(history));
  EXPECT_NE(testing::internal::GetCapturedStderr().find("nothing left to train"), std::string::npos);
  EXPECT_TRUE(same_bits(again.model.weights(), first.model.weights()));
  EXPECT_EQ(text_of(folder / "log.csv"), log);
}

TEST(Resume, AfterAHundredKillsAtRandomMoments) {
  if (current_device() != Device::cpu()) GTEST_SKIP() << "A forked child cannot use a GPU.";
  set_thread_count(1);
  const TemporaryFolder folder;
  std::array<int, 2> steps_done{};
  class Reporter : public Callback {
   public:
    explicit Reporter(int pipe) : pipe_(pipe) {}
    void on_step_end(FitRun& /*run*/, int64_t /*step*/) override {
      // So that the run cannot end while the parent is off its core.
      if (write(pipe_, "", 1) != 1 || ++steps_ == 6) pause();
    }

   private:
    int pipe_;
    int steps_ = 0;
  };
  const Maker make = [](const std::string& checkpoints, const std::string& files) {
    SmallRun run = crowded(checkpoints, files);
    run.options.epochs = 90;
    run.options.callbacks[2] = EarlyStopping({.patience = 90, .restore_best_weights = true});
    if (!checkpoints.empty()) run.options.checkpoint = {.folder = checkpoints, .every = 1, .keep = 1};
    return run;
  };

  std::mt19937 random(1);
  for (int kills = 0; kills < 100; ++kills) {
    ASSERT_EQ(pipe(steps_done.data()), 0);
    const pid_t child = fork();
    if (child == 0) {
      try {
        SmallRun run = make(folder / "run", folder.path());
        run.options.callbacks.push_back(std::make_shared<Reporter>(steps_done[1]));
        run.fit();
      } catch (const Error& error) {
        std::cerr << error.what() << '\n';
      }
      _exit(1);
    }
    close(steps_done[1]);
    // With no step to wait for, it dies while it starts or resumes. Otherwise it is mostly saving.
    char byte = 0;
    for (size_t steps = random() % 5; steps > 0 && read(steps_done[0], &byte, 1) == 1;) --steps;
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    close(steps_done[0]);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "run " << kills;
  }
  EXPECT_GT(std::ranges::count(text_of(folder / "log.csv"), '\n'), 15);

  SmallRun last = make(folder / "run", folder.path());
  last.options.checkpoint.every = {};
  const std::string resumed = outcome_of(last, folder.path());
  EXPECT_EQ(resumed, outcome_of_unbroken(make));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "run"), {}), 2);  // The last, and the lock.
}

}  // namespace
}  // namespace trainer::test
