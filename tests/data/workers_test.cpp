#include <atomic>
#include <filesystem>
#include <future>
#include <stdexcept>
#include <thread>

#include "tests/data/dataset_test.h"

namespace trainer::test {
namespace {

Tensors add_noise(TensorList element) { return element[0] * 100 + random_integers({}, 0, 100); }
bool is_anything(TensorList /*element*/) { return true; }
bool by_chance(TensorList /*element*/) { return random_uniform({}).item() < 0.8F; }

TEST(Workers, GiveTheSameElementsInTheSameOrder) {
  const Dataset table = table_of(60).shuffle().map(add_noise);
  const Dataset stream = stream_of(60).map(add_noise).filter(by_chance).window(2).shuffle({.buffer_bytes = 9000});
  for (const Dataset& rows : {table.repeat(2), stream, table.cache().zip(stream_of(60).map(add_noise).cache())}) {
    for (const int workers : {16, 4, 1}) {
      const Numbers threaded = values(rows.batch(7).prefetch({.workers = workers}), {9, workers, 1});
      EXPECT_EQ(threaded, values(rows.batch(7), {9, workers, 1})) << workers;
    }
  }
}

TEST(Workers, AnErrorComesInItsElementsTurn) {
  const Dataset failing = table_of(50).skip(3).map([](TensorList element) {
    if (element[0].item() >= 20) throw std::out_of_range("too large");
    return element[0];
  });
  for (const int workers : {0, 4}) {
    DatasetReader reader = failing.batch(5).prefetch({.workers = workers}).read();
    for (int batch = 0; batch < 3; ++batch) ASSERT_TRUE(reader.next());
    for (int attempt = 0; attempt < 2; ++attempt)
      EXPECT_TRUE(throws<Error>([&] { reader.next(); }, {"map, element 17 (row 20 of the source): too large"}));
    EXPECT_EQ(reader.position().index, 3);
    EXPECT_EQ(values(failing.filter(by_chance).take(5).prefetch({.workers = workers})).size(), 5U);
  }
  const Dataset wrong = Dataset::from_index(3, [](int64_t) { return ones({2}) + ones({3}); }).prefetch();
  EXPECT_TRUE(throws<ShapeError>([&] { values(wrong); }, {"from_index, element 0"}));
}

TEST(Workers, AThousandDroppedIteratorsLeaveNothingBehind) {
  const auto same = [](TensorList element) { return element[0]; };
  const Dataset table = table_of(12).shuffle().map(same).batch(2).prefetch({.workers = 2, .ahead = 1});
  const Dataset stream = stream_of(12).filter(is_anything).batch(2).prefetch({.workers = 2, .ahead = 1});
  const auto threads = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  values(stream);  // A sanitizer starts a thread of its own with the first.
  const int64_t threads_before = threads();
  const int64_t bytes_before = memory_use(Device::cpu()).in_use;
  for (int i = 0; i < 1000; ++i) {
    int seen = 0;
    for (const Tensors& batch : i % 4 == 0 ? stream : table) {
      if ((seen += batch[0].dim(0)) >= 6) break;
    }
  }
  EXPECT_EQ(memory_use(Device::cpu()).in_use, bytes_before);
  while (threads() > threads_before) std::this_thread::yield();  // The system lists one a moment after it is joined.
}

TEST(Workers, GoNoFurtherAheadThanAsked) {
  std::atomic<int> calls = 0;
  const Dataset counted = Dataset::from_index(1000, [&](int64_t index) {
    ++calls;
    return number(index);
  });
  {
    DatasetReader reader = counted.prefetch({.workers = 3, .ahead = 2}).read();
    reader.next();
    while (calls < 5) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_LE(calls, 6);
}

TEST(Workers, StopInTheMiddleOfAnEndlessSearch) {
  std::atomic<int> calls = 0;
  const Dataset never = Dataset::from_generator([](int64_t) {
                          return [] { return number(0); };
                        }).filter([&](TensorList) { return ++calls < 0; });
  const DatasetReader reader = never.prefetch({.workers = 2}).read();
  while (calls < 10) std::this_thread::yield();
}

TEST(Workers, OneThatBlocksIsReportedAndLeftBehind) {
  std::promise<void> release;
  std::weak_ptr<int> is_alive;
  {
    auto token = std::make_shared<int>();
    is_alive = token;
    const Dataset blocked = Dataset::from_index(1, [token, gate = release.get_future().share()](int64_t index) {
      gate.wait();
      return number(index);
    });
    testing::internal::CaptureStderr();
    EXPECT_TRUE(throws<Error>([&] { values(blocked.prefetch({.workers = 1, .stall_seconds = 0.05})); }, {"stalled"}));
    testing::internal::GetCapturedStderr();
  }
  release.set_value();
  while (!is_alive.expired()) std::this_thread::yield();
}

TEST(Workers, TensorsInMemoryNeedNoneButFunctionsGetThem) {
  const auto caller = std::this_thread::get_id();
  const Dataset where_run = table_of(2).map([&](TensorList) { return number(std::this_thread::get_id() == caller); });
  EXPECT_EQ(values(where_run), Numbers({1, 1}));
  EXPECT_EQ(values(where_run.for_model(2, false).first), Numbers({0, 0}));
  EXPECT_EQ(values(where_run.prefetch({.workers = 0}).for_model(2, false).first), Numbers({1, 1}));

  const Dataset batches = table_of(100).for_model(2, true).first;
  const int64_t before = memory_use(Device::cpu()).allocations;
  batches.read().next();
  EXPECT_EQ(memory_use(Device::cpu()).allocations, before + 1);
}

}  // namespace
}  // namespace trainer::test
