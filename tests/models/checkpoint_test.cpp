#include "tests/models/checkpoint_test.h"

#include <sys/resource.h>

#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "dist/agreement.h"
#include "tests/models/memory_test.h"

// The folder and its files, and what keeps a run from resuming.

namespace trainer::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

class Checkpoints : public testing::Test {
 protected:
  SmallRun run() const { return SmallRun(folder_.path()); }
  std::string path(int64_t step) const { return folder_ / checkpoint_name(step); }

  Names names() const {
    Names all;
    for (const auto& entry : fs::directory_iterator(folder_.path())) all.insert(entry.path().filename());
    return all;
  }

  /// Returns what it printed.
  static std::string expect_usual_end(const SmallRun& resumed) {
    testing::internal::CaptureStderr();
    const History history = resumed.fit();
    std::string printed = testing::internal::GetCapturedStderr();
    const SmallRun unbroken("");
    EXPECT_EQ(figures_of(history), figures_of(unbroken.fit()));
    EXPECT_TRUE(same_bits(resumed.model.weights(), unbroken.model.weights()));
    return printed;
  }

  template <class Kind = FileError>
  testing::AssertionResult is_refused(const std::function<void(SmallRun&)>& change,
                                      std::initializer_list<std::string_view> parts) const {
    SmallRun other = run();
    change(other);
    const Names before = names();
    const Tensor kernel = other.model.weights()[0].detach().clone();
    testing::AssertionResult result = throws<Kind>([&] { other.fit(); }, parts);
    EXPECT_EQ(names(), before);
    EXPECT_TRUE(same_bits(other.model.weights()[0], kernel));
    return result;
  }

  TemporaryFolder folder_;
};

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

class AtStep : public Callback {
 public:
  AtStep(int64_t step, std::function<void()> action) : left_(step), action_(std::move(action)) {}
  void on_step_end(FitRun& /*run*/, int64_t /*step*/) override {
    if (--left_ == 0) action_();
  }

 private:
  int64_t left_;
  std::function<void()> action_;
};

TEST_F(Checkpoints, TheLastFewAreKeptAndHoldTheWeights) {
  std::ofstream(folder_ / "step-1.safetensors") << "the user's own";
  const SmallRun first = run();
  EXPECT_EQ(expect_usual_end(first), "");
  EXPECT_EQ(names(),
            (Names{"lock", "step-1.safetensors", checkpoint_name(14), checkpoint_name(16), checkpoint_name(18)}));
  const Model other = SmallRun::make(3, 1);
  other.load_weights(path(18));
  EXPECT_TRUE(same_bits(other.weights(), first.model.weights()));
}

TEST_F(Checkpoints, ByDefaultAShortRunSavesOnlyItsStartAndEnd) {
  SmallRun brief = run();
  brief.options.checkpoint = {.folder = folder_.path(), .keep = 100};
  brief.fit();
  EXPECT_TRUE(fs::exists(path(0)) && fs::exists(path(18)));
  EXPECT_LT(names().size(), 6);
}

TEST_F(Checkpoints, DamagedOnesArePassedOverWithAMessage) {
  run().crash_after(11);
  fs::resize_file(path(10), fs::file_size(path(10)) - 1);
  std::fstream(path(8), std::ios::in | std::ios::out).seekp(-200, std::ios::end).put('\x5a');
  EXPECT_TRUE(throws<FileError>([&] { run().model.load_weights(path(8)); }, {"checksum"}));
  SmallRun resumed = run();
  resumed.options.verbose = true;
  const std::string printed = expect_usual_end(resumed);
  EXPECT_TRUE(has(printed, path(10) + "' is set aside") && has(printed, path(8) + "' is set aside")) << printed;
  EXPECT_TRUE(has(printed, "Resuming after step 6 of epoch 1 from " + path(6))) << printed;
  EXPECT_TRUE(fs::exists(path(8) + ".damaged"));
}

TEST_F(Checkpoints, OneThatCannotBeReadIsNotTakenForDamaged) {
  run().crash_after(5);
  fs::create_directory(path(6));
  EXPECT_TRUE(throws<FileError>([&] { run().fit(); }, {path(6), "move it away"}));
  EXPECT_TRUE(fs::exists(path(6)));
}

TEST_F(Checkpoints, TheSameModelGoesOnAfterAnErrorThoughACallbackHasChangedItsRate) {
  const auto lowering = [](const std::string& folder) {
    SmallRun made(folder);
    made.options.callbacks = {ReduceLROnPlateau({.monitor = "loss", .patience = 1, .min_delta = 100})};
    if (!folder.empty()) made.options.checkpoint.every = 5;
    return made;
  };
  const SmallRun unbroken = lowering("");
  unbroken.fit();
  for (const int64_t steps : {3, 13}) {  // The first is before any save but the starting one.
    SmallRun retried = lowering(folder_ / std::to_string(steps));
    retried.crash_after(steps);
    retried.fit();
    EXPECT_TRUE(same_bits(retried.model.weights(), unbroken.model.weights())) << steps;
  }
}

TEST_F(Checkpoints, ARunResumesWithinTheMemoryThatItTrainedIn) {
  const auto train = [](const std::string& folder, int64_t epochs) {
    SmallRun wide(folder, 4000);
    wide.options = {.epochs = epochs, .batch_size = 1, .steps_per_epoch = 2, .checkpoint = {folder}, .verbose = false};
    return wide.fit().size();
  };
  const Room room(rise_in([&] { train(folder_ / "first", 2); }) + 8192);
  EXPECT_EQ(train(folder_ / "second", 1), 1);
  EXPECT_EQ(train(folder_ / "second", 2), 2);
}

TEST_F(Checkpoints, AWrongByteAnywhereIsNoticedAndNeverMeansAFreshStart) {
  SmallRun first = run();
  first.options.checkpoint.keep = 1;
  first.crash_after(3);
  const std::string whole = text_of(path(2));
  for (size_t place = 0; place < whole.size(); place += whole.size() / 20) {
    std::string altered = whole;
    altered[place] ^= 1;
    std::ofstream(path(2)) << altered;
    EXPECT_TRUE(throws<FileError>([&] { first.fit(); }, {"no checkpoint", "checksum", "remove the folder"}));
  }
  fs::resize_file(path(2), 0);
  EXPECT_TRUE(throws<FileError>([&] { first.fit(); }, {"cut off"}));
}

TEST_F(Checkpoints, ALaterFormatIsRefusedAndLeftAlone) {
  run().crash_after(3);
  std::string bytes = text_of(path(2));
  bytes.resize(bytes.size() - 8);
  bytes.replace(bytes.find(R"("version":"1")"), 13, R"("version":"9")");
  const uint64_t sum = checksum(std::as_bytes(std::span(bytes)));
  (std::ofstream(path(2)) << bytes).write(reinterpret_cast<const char*>(&sum), 8);
  EXPECT_TRUE(is_refused([](SmallRun&) {}, {"version 9"}));
}

TEST_F(Checkpoints, OneOfAnotherRunIsRefused) {
  run().crash_after(9);
  const auto layers = [](const std::vector<Layer>& list) {
    return [=](SmallRun& other) {
      const CompileOptions options = *other.model.compile_options();
      (other.model = Sequential(Input({2}), list)).compile(options);
    };
  };
  const auto compiled = [](const Optimizer& optimizer, const Loss& loss, const Metrics& metrics) {
    return [=](SmallRun& other) { other.model.compile({.optimizer = optimizer, .loss = loss, .metrics = metrics}); };
  };
  const DenseOptions tanh{.activation = Activation::Tanh};
  const Optimizer adam = Adam({.learning_rate = 0.05});
  EXPECT_TRUE(is_refused(layers({Dense(4, tanh), Dropout(0.25), Dense(1)}), {path(8), "units 3", "units 4"}));
  EXPECT_TRUE(is_refused(layers({Dense(3), Dropout(0.25), Dense(1)}), {"tanh", "linear"}));
  EXPECT_TRUE(is_refused(layers({Dense(3, tanh), Dropout(0.5), Dense(1)}), {"rate 0.25", "rate 0.5"}));
  EXPECT_TRUE(is_refused(layers({Dense(3, tanh), Dense(1)}), {"it has the layer Dropout"}));
  EXPECT_TRUE(is_refused(compiled(SGD(), MeanSquaredError(), {Precision()}), {"Adam", "SGD"}));
  EXPECT_TRUE(is_refused(compiled(Adam(), MeanSquaredError(), {Precision()}), {"learning rate 0.05", "0.001"}));
  EXPECT_TRUE(is_refused(compiled(adam, MeanAbsoluteError(), {Precision()}), {"MeanAbsoluteError as a loss"}));
  EXPECT_TRUE(is_refused(compiled(adam, MeanSquaredError(), {Recall()}), {"Precision", "Recall"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.model.layers()[0].set_trainable(false); }, {"frozen"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.options.batch_size = 5; }, {"batch size 4", "batch size 5"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.options.shuffle = false; }, {"shuffle off"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.options.steps_per_epoch = 6; }, {"steps_per_epoch 6"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.options.validation_split = 0.1; }, {"22 rows", "19 rows"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.y = 1 - other.y; }, {"checksum", "training data"}));
  EXPECT_TRUE(is_refused([](SmallRun& other) { other.options.callbacks = {EarlyStopping({.monitor = "loss"})}; },
                         {"a callback that keeps", "lowest_loss"}));
  EXPECT_TRUE(is_refused<UsageError>([](SmallRun& other) { other.options.epochs = 1; }, {"epoch 2", "epochs is 1"}));
  EXPECT_EQ(expect_usual_end(run()), "");
}

TEST_F(Checkpoints, TheSameLayersWiredOtherwiseAreRefused) {
  const auto wired = [](bool swapped) {
    return [=](SmallRun& own) {
      const Symbol x = Input({2});
      const Symbol hidden = Dense(2)(x);
      own.model = Model(x, Dense(1)(swapped ? Subtract()({x, hidden}) : Subtract()({hidden, x})));
      own.model.compile({.loss = MeanSquaredError()});
    };
  };
  SmallRun first = run();
  wired(false)(first);
  first.crash_after(3);
  EXPECT_TRUE(is_refused(wired(true), {"layers/subtract on step"}));
}

TEST_F(Checkpoints, AnotherDataSetIsRefusedAndOneThatVariesIsReported) {
  SmallRun first = run();
  first.dataset = Dataset::from_tensors({first.x, first.y});
  first.crash_after(3);
  EXPECT_TRUE(is_refused([&](SmallRun& other) { other.dataset = first.dataset->take(20); }, {"22 elements"}));
  const auto shifted = [&](const std::function<double()>& shift) {
    return first.dataset->map([=](TensorList row) { return Tensors{row[0] + shift(), row[1]}; }).prefetch({0});
  };
  EXPECT_TRUE(is_refused([&](SmallRun& other) { other.dataset = shifted([] { return 1; }); }, {"other training data"}));
  SmallRun varying = run();
  varying.dataset = shifted([calls = std::make_shared<int>()] { return ++*calls; });
  testing::internal::CaptureStderr();
  EXPECT_EQ(varying.fit().size(), 3);
  EXPECT_TRUE(has(testing::internal::GetCapturedStderr(), "other values each time"));
}

TEST_F(Checkpoints, AnotherSeedGivesWayToTheCheckpointsWithAWarning) {
  run().crash_after(9);
  EXPECT_TRUE(has(expect_usual_end(SmallRun(folder_.path(), 3, 1)), "another seed"));
}

TEST_F(Checkpoints, ARunThatSavedNoStepLeavesTheFolderFree) {
  SmallRun(folder_.path(), 4).crash_after(1);
  SmallRun(folder_.path(), 3, 1).crash_after(1);
  EXPECT_EQ(expect_usual_end(run()), "");
}

TEST_F(Checkpoints, TwoRunsCannotShareAFolder) {
  const SmallRun second = run();
  SmallRun first = run();
  first.options.callbacks = {std::make_shared<AtStep>(3, [&] {
    EXPECT_TRUE(throws<FileError>([&] { second.fit(); }, {"another run", folder_.path()}));
  })};
  expect_usual_end(first);
}

TEST_F(Checkpoints, AFullDiskLeavesTheLastOneIntact) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full_disk{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  SmallRun first = run();
  first.options.checkpoint.keep = 1;
  first.options.callbacks = {std::make_shared<AtStep>(9, [&] { setrlimit(RLIMIT_FSIZE, &full_disk); })};
  const auto failed = throws<FileError>([&] { first.fit(); }, {path(10), "cannot be written", "intact"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(failed);
  EXPECT_EQ(names(), (Names{"lock", checkpoint_name(8)}));
  expect_usual_end(run());
}

// A GPU reports it only when the checkpoint waits for it.
TEST_F(Checkpoints, AFaultIsNeverSaved) {
  SmallRun first = run();
  first.options.shuffle = false;
  first.options.checkpoint.every = 4;
  first.options.callbacks = {std::make_shared<AtStep>(5, [&] { first.model.weights()[0].assign(full({}, NAN)); })};
  EXPECT_TRUE(throws<NonFiniteError>([&] { first.fit(); }, {"epoch 1, step 6"}));
  EXPECT_EQ(names(), (Names{"lock", checkpoint_name(0), checkpoint_name(4)}));

  // The step is counted from the epoch's start, and not from the resumption.
  SmallRun second = run();
  second.options = first.options;
  second.options.checkpoint.every = 6;
  second.options.callbacks = {std::make_shared<AtStep>(1, [&] { second.model.weights()[0].assign(full({}, NAN)); })};
  EXPECT_TRUE(throws<NonFiniteError>([&] { second.fit(); }, {"epoch 1, step 6"}));
  EXPECT_FALSE(fs::exists(path(6)));
}

TEST_F(Checkpoints, ASignalFinishesTheStepAndSaves) {
  const auto handler = std::signal(SIGINT, SIG_DFL);
  int64_t saved = 0;
  for (const int number : {SIGINT, SIGTERM}) {
    SmallRun first = run();
    first.options.checkpoint = {.folder = folder_.path(), .save_on_signal = true};
    first.options.callbacks = {std::make_shared<AtStep>(5, [&] { std::raise(number); })};
    try {
      first.fit();
      ADD_FAILURE() << "It went on.";
    } catch (const Interrupted& stop) {
      EXPECT_EQ(stop.exit_status(), 128 + number);
      EXPECT_TRUE(has(stop.what(), number == SIGINT ? "Ctrl-C after step 5 of epoch 1" : "step 4 of epoch 2"));
    }
    EXPECT_TRUE(fs::exists(path(saved += 5)));
    EXPECT_EQ(std::signal(number, SIG_DFL), SIG_DFL);
  }
  std::signal(SIGINT, handler);
  expect_usual_end(run());
}

TEST_F(Checkpoints, ASecondSignalOrOneThatWasNotAskedForEndsTheProcess) {
  if (current_device() != Device::cpu()) GTEST_SKIP() << "A forked child cannot use a GPU.";
  set_thread_count(1);
  SmallRun own = run();
  own.options.callbacks = {std::make_shared<AtStep>(1, [] { std::raise(SIGTERM); })};
  EXPECT_EXIT(own.fit(), testing::KilledBySignal(SIGTERM), "");
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "Under ThreadSanitizer a forked child's two signals do not arrive apart.";
#endif
  own.options.checkpoint.save_on_signal = true;
  own.options.callbacks.push_back(std::make_shared<AtStep>(1, [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    std::raise(SIGTERM);
  }));
  EXPECT_EXIT(own.fit(), testing::KilledBySignal(SIGTERM), "Another signal stops at once");
}

TEST_F(Checkpoints, LoggersNeitherLoseNorDoubleALine) {
  const std::string replaced = folder_ / "replaced.jsonl";
  const std::string appended = folder_ / "appended.csv";
  const auto logged = [&] {
    SmallRun own = run();
    own.options.checkpoint.every = 8;
    own.options.callbacks = {JSONLogger(replaced), CSVLogger(appended, {.append = true})};
    return own;
  };
  const auto first_letters = [](const std::string& path, size_t column) {
    std::string letters;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) letters += line.at(column);
    return letters;
  };
  logged().crash_after(7);
  logged().crash_after(13);
  EXPECT_EQ(first_letters(appended, 0), "e01");
  std::ofstream(appended, std::ios::app) << "7,from,another run\n";
  fs::remove(replaced);
  logged().fit();
  EXPECT_EQ(first_letters(replaced, 9), "123");
  EXPECT_EQ(first_letters(appended, 0), "e0712");
}

TEST_F(Checkpoints, MisuseShowsBeforeTheFirstStep) {
  class Forgetful : public MetricDefinition {
    void update(const Tensor& /*labels*/, const Tensor& /*predictions*/, const Tensor& /*weights*/) override {}
    double result() override { return 0; }
    void reset() override {}
    bool higher_is_better() const override { return false; }
  };
  std::ofstream(folder_ / "lock").flush();
  EXPECT_TRUE(is_refused<UsageError>([](SmallRun& own) { own.options.checkpoint.every = 0; }, {"every is 0"}));
  EXPECT_TRUE(is_refused<UsageError>([](SmallRun& own) { own.options.checkpoint.keep = 0; }, {"keep is 0"}));
  EXPECT_TRUE(is_refused<UsageError>([](SmallRun& own) { own.options.checkpoint.folder = ""; }, {"folder"}));
  EXPECT_TRUE(is_refused([](SmallRun& own) { own.options.checkpoint.folder += "/lock"; }, {"cannot be used"}));
  EXPECT_TRUE(is_refused<UsageError>(
      [](SmallRun& own) {
        own.model.compile({.loss = MeanSquaredError(), .metrics = {Metric("mine", std::make_shared<Forgetful>())}});
      },
      {"the metric 'mine'", "keep_state"}));
}

// Made by `run().crash_after(9)`. It is never to be made again.
TEST_F(Checkpoints, OneOfTheFirstReleaseResumes) {
  fs::copy(TRAINER_SOURCE_DIR "/tests/models/fixtures/files/release_0_1_checkpoint.safetensors", path(8));
  SmallRun resumed = run();
  resumed.options.callbacks = {std::make_shared<CrashAfter>(11)};  // Only 10 steps are left.
  const History history = resumed.fit();
  ASSERT_EQ(history.size(), 3);
  EXPECT_EQ(history[0].logs["loss"], 0.48478973182764923);
  EXPECT_NEAR(history[2].logs["loss"], 0.3012873178178614, 1e-5);
}

TEST(LongRuns, ALoaderThatBlocksIsReportedToTheCallerOfFit) {
  SmallRun run("");
  std::promise<void> release;
  const auto row = [x = run.x.to(Device::cpu()), y = run.y.to(Device::cpu()),
                    released = release.get_future().share()](int64_t index) {
    if (index == 9) released.wait();
    return Tensors{select(x, 0, index), select(y, 0, index)};
  };
  run.dataset = Dataset::from_index(22, row).prefetch({.workers = 2, .stall_seconds = 0.2});
  EXPECT_TRUE(throws<Error>([&] { run.fit(); }, {"epoch 1, step", "stall_seconds"}));
  release.set_value();
}

}  // namespace
}  // namespace trainer::test
