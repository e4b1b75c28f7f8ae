#include <sys/wait.h>
#include <trainer/trainer.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include "data/hdf5/library.h"
#include "data/numpy/source.h"
#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/time_limit.h"

namespace trainer::test {
namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

Model small_model() {
  set_seed(1);
  Sequential model(Input({2}), {Dense(1)});
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError()});
  return model;
}

/// Batches of one row, each made after a call of `hook`.
Dataset rows(int64_t count, std::function<void(int64_t)> hook, int workers = 1) {
  const auto get = [hook = std::move(hook)](int64_t index) {
    hook(index);
    return Tensors{ones({2}), ones({1})};
  };
  return Dataset::from_index(count, get).batch(1).prefetch({.workers = workers});
}

void fit(const Model& model, const Dataset& data) { model.fit(data, {.shuffle = false, .verbose = false}); }

std::vector<float> kernel_after(int64_t steps) {
  const Model model = small_model();
  fit(model, rows(steps, [](int64_t) {}));
  return model.weights()[0].to_vector();
}

void compute_for(std::chrono::milliseconds time) {
  for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end; sleep_for(5ms))
    exp(ones({2}));
}

/// A new process, unlike a forked one, may start threads under ThreadSanitizer.
class WatchdogDeathTest : public testing::Test {
 protected:
  WatchdogDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST(Watchdog, ALoaderThatThrowsEndsFitAfterWholeSteps) {
  const Model model = small_model();
  const Dataset failing = rows(9, [](int64_t index) { index == 3 ? throw std::runtime_error("no disk") : void(); });
  EXPECT_TRUE(throws<Error>([&] { fit(model, failing); }, {"epoch 1, step 4", "element 3", "no disk"}));
  EXPECT_EQ(model.weights()[0].to_vector(), kernel_after(3));
}

TEST_F(WatchdogDeathTest, ALoaderThatBlocksForGoodHoldsUpNeitherFitNorTheExit) {
  const auto run = [] {
    const std::vector<float> expected = kernel_after(3);
    const Model model = small_model();
    const TimeLimit limit(0.3);
    const Dataset blocking = rows(
        9, [](int64_t index) { index == 3 ? sleep_for(24h) : void(); }, 2);
    const auto thrown =
        throws<StallError>([&] { fit(model, blocking); }, {"epoch 1, step 4", "for 0.3 s", "TRAINER_TIME_LIMIT",
                                                           "waiting for data", "(loader): in from_index, element 3"});
    std::cerr << thrown.message();
    std::exit(thrown && model.weights()[0].to_vector() == expected ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "left behind");
}

TEST(Watchdog, ACallerThatIsStuckInALoaderIsReported) {
  const TimeLimit limit(0.05);
  const TemporaryFolder folder;
  FILE* const log = std::fopen((folder / "log").c_str(), "w");
  const int outer = dup(STDERR_FILENO);
  dup2(fileno(log), STDERR_FILENO);
  std::string report;
  const auto until_reported = [&](int64_t) {
    for (int tries = 0; tries < 2000 && report.empty(); ++tries, sleep_for(10ms))
      std::getline(std::ifstream(folder / "log"), report, '\0');
  };
  rows(1, until_reported, 0).read().next();
  dup2(outer, STDERR_FILENO);
  close(outer);
  std::fclose(log);
  EXPECT_NE(report.find("no progress for 0.05 s"), std::string::npos) << report;
  EXPECT_NE(report.find("waiting for data; in from_index, element 0"), std::string::npos) << report;
}

TEST(Watchdog, NamesTheFileAndTheKernelThatAThreadIsIn) {
  const TemporaryFolder folder;
  std::ofstream(folder / "rows") << std::string(1 << 20, 'x');
  const auto is_seen = [](const std::string& place, const std::function<void()>& work) {
    std::atomic<bool> seen = false;
    const std::jthread worker([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
    for (int tries = 0; tries < 20'000 && !seen; ++tries, sleep_for(1ms))
      seen = describe_threads().find(place) != std::string::npos;
    return seen.load();
  };
  EXPECT_TRUE(is_seen("reading '" + folder / "rows", [&] { numpy::FileSource(folder / "rows").read_text(1 << 20); }));
  save_hdf5(folder / "packed", {{"x", ones({1000, 100})}}, {.chunk_rows = 10, .gzip_level = 1});
  const Dataset packed = hdf5_dataset({folder / "packed"}, {"x"}).batch(1000);
  EXPECT_TRUE(is_seen("packed' at row", [&] { packed.read().next(); }));
  EXPECT_TRUE(is_seen("writing '", [&] { save_npy(folder / "saved.npy", ones({1000})); }));
  const Layer layer = Dense(100, {.name = "wide"});
  EXPECT_TRUE(is_seen("in the kernel matmul of Dense 'wide'", [&] { layer(ones({100, 100})); }));
  EXPECT_EQ(describe_threads(), "");
}

TEST(Watchdog, ASaveDoesNotWaitForeverForAThreadThatIsStuckInHdf5) {
  const TemporaryFolder folder;
  const Model model = small_model();
  const TimeLimit limit(0.1);
  const hdf5::Scope held;
  const auto save = [&] {
    model.save_weights(folder / "model.safetensors");
    return throws<StallError>([&] { model.save(folder / "model.keras"); }, {"stuck in the HDF5", ".safetensors"});
  };
  EXPECT_TRUE(std::async(std::launch::async, save).get());
}

TEST(Watchdog, ASlowLoaderAndALongCallbackAreNoStalls) {
  const Model model = small_model();
  const TimeLimit limit(0.4);
  const Dataset slow = rows(2, [](int64_t index) { compute_for(index == 1 ? 700ms : 0ms); });
  testing::internal::CaptureStderr();
  model.fit(slow,
            {.shuffle = false, .callbacks = {OnEpochEnd([](const Epoch&) { sleep_for(700ms); })}, .verbose = false});
  EXPECT_EQ(testing::internal::GetCapturedStderr().find("no progress"), std::string::npos);
  EXPECT_EQ(model.weights()[0].to_vector(), kernel_after(2));
}

TEST(Watchdog, ASlowReplicaIsNoStallButAStuckOneIs) {
  const TimeLimit limit(0.4);
  const MirroredStrategy strategy({Device::cpu(), Device::cpu()});
  const auto slow = [](TensorList batch) {
    if (replica_index() == 1) compute_for(700ms);
    return Tensors(replica_sum(batch[0]));
  };
  EXPECT_TRUE(has_values(strategy.run(slow, ones({2})).parts[0].results[0], {2}));

  std::promise<void> gave_up;
  const auto stuck = [&, gate = gave_up.get_future().share()](TensorList batch) {
    if (replica_index() == 1) return gate.wait(), Tensors();
    const std::unique_ptr<std::promise<void>, void (*)(std::promise<void>*)> release(
        &gave_up, [](auto* own) { own->set_value(); });
    return Tensors(replica_sum(batch[0]));
  };
  EXPECT_TRUE(throws<StallError>(
      [&] { strategy.run(stuck, ones({2})); },
      {"replica 1 did not join", "waiting for the other replicas (a sum", "(replica): in the step of replica 1"}));
}

/// Stops this process for a second. A child of its own lets it go on.
void suspend() {
  const pid_t self = getpid();
  const pid_t child = fork();
  if (child == 0) {
    kill(self, SIGSTOP);
    sleep(1);
    kill(self, SIGCONT);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
}

TEST_F(WatchdogDeathTest, ASuspendedProcessHasNotStalled) {
  const auto run = [] {
    const TimeLimit limit(0.8);
    // Both a reader and a replica are waiting meanwhile, and still are when they next look at the clock.
    const Dataset data = rows(1, [](int64_t) { sleep_for(150ms), suspend(), sleep_for(150ms); });
    const auto step = [&](TensorList batch) {
      if (replica_index() == 1) data.read().next();
      return Tensors(replica_sum(batch[0]));
    };
    MirroredStrategy({Device::cpu(), Device::cpu()}).run(step, ones({2}));
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^$");
}

#if !defined(__SANITIZE_THREAD__)
TEST_F(WatchdogDeathTest, AForkedChildIsWatchedToo) {
  GTEST_FLAG_SET(death_test_style, "fast");
  kernel_after(1);
  const auto run = [] {
    const TimeLimit limit(0.05);
    rows(
        1, [](int64_t) { sleep_for(600ms); }, 0)
        .read()
        .next();
    _exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "no progress.*in from_index, element 0");
}
#endif

TEST(Watchdog, RefusesALimitThatIsNone) {
  EXPECT_TRUE(throws<UsageError>([] { set_default_time_limit(0s); }, {"above 0"}));
  EXPECT_EQ(default_time_limit(), 10min);
}

}  // namespace
}  // namespace trainer::test
