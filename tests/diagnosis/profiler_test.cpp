#include <trainer/profiler.h>
#include <trainer/trainer.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

using Kind = ProfileRow::Kind;

struct Setting {
  bool eagerly = false;
  int replicas = 1;
  std::string name = "hidden";
};

/// Six steps, after which it gives the first weights.
std::vector<float> train(const Setting& setting) {
  set_seed(2);
  const Sequential model(Input({3}), {Dense(4, {.name = setting.name}), Dropout(0.2), Dense(1, {.name = "last"})});
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .run_eagerly = setting.eagerly});
  if (setting.replicas > 1) model.distribute(MirroredStrategy(setting.replicas));
  const Dataset data = Dataset::from_tensors({random_uniform({24, 3}), random_uniform({24, 1})});
  model.fit(data.batch(4).prefetch({.workers = 1}), {.verbose = false});
  return model.weights()[0].to_vector();
}

int64_t calls_of(Profiler& profiler, const std::string& layer, const std::string& operation, Kind kind) {
  for (const ProfileRow& row : profiler.rows()) {
    if (row.layer == layer && row.operation == operation && row.kind == kind) return row.calls;
  }
  return 0;
}

nlohmann::json trace_of(Profiler& profiler) {
  const TemporaryFolder folder;
  profiler.save_trace(folder / "trace.json");
  return nlohmann::json::parse(std::ifstream(folder / "trace.json"));
}

TEST(Profiler, CountsEachLayersKernelsAndChangesNoBit) {
  for (const Setting& setting : {Setting{}, Setting{.eagerly = true}, Setting{.replicas = 2}}) {
    const std::vector<float> expected = train(setting);
    Profiler profiler;
    EXPECT_EQ(train(setting), expected);
    EXPECT_EQ(calls_of(profiler, "Dense 'hidden'", "matmul", Kind::Forward), 6 * setting.replicas) << profiler.table();
    EXPECT_EQ(calls_of(profiler, "Dense 'hidden'", "matmul", Kind::Backward), 6 * setting.replicas);
    EXPECT_EQ(calls_of(profiler, "Dense 'last'", "matmul", Kind::Backward), 12 * setting.replicas);
    EXPECT_GE(calls_of(profiler, "", "waiting for data", Kind::Wait), 6);
    EXPECT_EQ(profiler.table(1000).find("finish_sums") != std::string::npos, setting.replicas > 1);
  }
}

TEST(Profiler, AWaitDoesNotCountTheKernelsWithinIt) {
  const Dataset data = Dataset::from_index(1, [](int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return exp(ones({2}));
  });
  Profiler profiler;
  data.prefetch({.workers = 0}).read().next();
  double total = 0;
  for (const ProfileRow& row : profiler.rows()) total += row.seconds;
  EXPECT_EQ(profiler.rows().front().operation, "waiting for data");
  EXPECT_GE(total, 0.02);
  EXPECT_NEAR(trace_of(profiler)["traceEvents"].back()["dur"].get<double>(), total * 1e6, 0.01);
}

TEST(Profiler, TheTraceKeepsNamesAsText) {
  const std::string name = "a\"},{\\\n<b>\x1b{0}";
  Profiler profiler;
  train({.replicas = 2, .name = name + "\xff"});
  std::set<int> threads;
  const nlohmann::json trace = trace_of(profiler);
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event["ph"] != "X" || event["args"].value("layer", "") != "Dense '" + name + "\uFFFD'" ||
        !event["args"].contains("replica"))
      continue;
    EXPECT_GE(event["ts"], 0);
    EXPECT_GE(event["dur"], 0);
    threads.insert(event["tid"].get<int>());
  }
  EXPECT_EQ(threads.size(), 2);
  EXPECT_NE(profiler.table().find("a\"},{\\?<b>?{0}"), std::string::npos);
}

TEST(Profiler, TheTraceIsBoundedAndTheTableIsNot) {
  const Tensor x = ones({2});
  Profiler profiler({.most_events = 3});
  EXPECT_TRUE(throws<UsageError>([] { const Profiler second; }, {"another is running"}));
  for (int i = 0; i < 10; ++i) exp(x);
  profiler.stop();
  exp(x);
  EXPECT_EQ(calls_of(profiler, "", "exp", Kind::Forward), 10);
  EXPECT_EQ(trace_of(profiler)["traceEvents"].size(), 1 + 3);
  EXPECT_TRUE(profiler.table().ends_with("The trace has the first 3, and lacks 7."));
  EXPECT_TRUE(throws<FileError>([&] { profiler.save_trace("/dev/null/trace.json"); }, {"trace.json"}));
}

}  // namespace
}  // namespace trainer::test
