#include "tests/data/dataset_test.h"

#include <cmath>
#include <map>

namespace trainer::test {
namespace {

Tensors doubled(TensorList element) { return number(2 * element[0].item<int64_t>()); }
bool is_odd(TensorList element) { return element[0].item<int64_t>() % 2 == 1; }

/// Each operation has one form for sources that are read by index and one for streams.
class BothKinds : public testing::TestWithParam<Dataset (*)(int64_t)> {
 protected:
  static Dataset source(int64_t size) { return GetParam()(size); }
};
INSTANTIATE_TEST_SUITE_P(Dataset, BothKinds, testing::Values(table_of, stream_of));

TEST_P(BothKinds, EachOperationGivesItsElements) {
  const Dataset ten = source(10);
  const std::vector<std::pair<Dataset, Numbers>> cases{
      {ten.map(doubled), count_up(0, 20, 2)},
      {ten.filter(is_odd), count_up(1, 10, 2)},
      {ten.take(3), count_up(0, 3)},
      {ten.take(INT64_MAX), count_up(0, 10)},
      {ten.skip(7), count_up(7, 10)},
      {ten.skip(INT64_MAX), {}},
      {ten.shard(3, 1), {1, 4, 7}},
      {ten.shard(20, 15), {}},
      {ten.batch(4), count_up(0, 10)},
      {ten.batch(4, {.drop_remainder = true}), count_up(0, 8)},
      {ten.window(3, {.shift = 4}), {0, 1, 2, 4, 5, 6}},
      {ten.take(4).window(3).batch(5), {0, 1, 2, 1, 2, 3}},
      {ten.window(11), {}},
      {ten.take(2).concatenate(source(0)).concatenate(table_of(3)).batch(3), {0, 1, 0, 1, 2}},
      {ten.take(2).repeat(3).batch(5), {0, 1, 0, 1, 0, 1}},
      {ten.take(3).repeat().skip(2).shard(2, 0).take(4), {2, 1, 0, 2}},
      {ten.repeat(0), {}},
      {source(0).shuffle().repeat(5).batch(2), {}},
      {ten.map(doubled).cache().skip(8), {16, 18}}};
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& [dataset, expected] = cases[i];
    EXPECT_EQ(values(dataset), expected) << "case " << i;
    int64_t count = 0;
    for (const Tensors& element : dataset) count += std::ssize(element);
    EXPECT_EQ(dataset.size().value_or(count), count) << "case " << i;
  }
  EXPECT_EQ(ten.window(3).batch(5).read().next().value()[0].shape(), Shape({5, 3}));
  EXPECT_EQ(values(ten.zip(ten.map(doubled)).batch(3), {}, 1), count_up(0, 20, 2));
  EXPECT_EQ(values(table_of(2).repeat().zip(ten.take(3))), Numbers({0, 1, 0}));
}

TEST_P(BothKinds, TheOrderFollowsFromSeedAndEpoch) {
  const Dataset shuffled = source(50).shuffle();
  EXPECT_EQ(sorted(values(shuffled)), count_up(0, 50));
  EXPECT_EQ(values(shuffled, {3, 4}), values(source(50).shuffle(), {3, 4}));
  EXPECT_NE(values(shuffled, {3, 4}), values(shuffled, {3, 5}));
  EXPECT_NE(values(shuffled, {3, 4}), values(shuffled, {4, 4}));
  const Dataset seeded = source(50).shuffle({.seed = 1});
  EXPECT_EQ(values(seeded, {3, 4}), values(seeded, {4, 4}));
  for (int64_t epoch = 0; epoch < 2; ++epoch) {
    Numbers looped;
    for (const Tensors& element : shuffled) looped.push_back(element[0].item<int64_t>());
    EXPECT_EQ(looped, values(shuffled, {.epoch = epoch}));
  }
  const Numbers twice = values(shuffled.repeat(2));
  EXPECT_FALSE(std::equal(twice.begin(), twice.begin() + 50, twice.begin() + 50));
  // One shuffled data set stays in step with itself, and two are independent.
  EXPECT_EQ(values(shuffled.zip(shuffled)), values(shuffled.zip(shuffled), {}, 1));
  const Dataset pairs = shuffled.zip(source(50).shuffle());
  EXPECT_NE(values(pairs), values(pairs, {}, 1));
}

TEST_P(BothKinds, PartsOfAShuffleNeverShareAnElement) {
  const Dataset shuffled = source(60).shuffle();
  const Dataset mapped = shuffled.map([](TensorList element) { return element[0]; });
  for (const auto& [first, second] : {std::pair{shuffled.take(40), shuffled.skip(40)},
                                      {shuffled.batch(5).take(8), shuffled.batch(5).skip(8)},
                                      shuffled.split(0.25),
                                      mapped.split(0.25)}) {
    EXPECT_EQ(sorted(values(first, {1, 2}), values(second, {7, 5})), count_up(0, 60));
    EXPECT_NE(values(first, {1, 2}), values(first, {1, 3}));
  }
  EXPECT_EQ(values(shuffled.take(40).concatenate(shuffled.skip(40))), values(shuffled, {.seed = 0}));
  const Dataset draws = shuffled.repeat().take(5);
  EXPECT_NE(sorted(values(draws)), sorted(values(draws, {.epoch = 1})));
  EXPECT_TRUE(throws<UsageError>([&] { shuffled.repeat(2).split(0.5); }, {"Split before repeat"}));
}

TEST_P(BothKinds, SplitGivesEachStretchItsShare) {
  for (const double fraction : {0.1, 0.37, 0.9}) {
    const auto [first, second] = source(200).split(fraction);
    const Numbers held = values(second);
    EXPECT_EQ(sorted(values(first), held), count_up(0, 200));
    EXPECT_NEAR(std::ranges::count_if(held, [](int64_t row) { return row < 70; }), 70 * fraction, 1.01);
    EXPECT_NE(held, values(source(200).split(fraction, {.seed = 1}).second));
  }
}

TEST_P(BothKinds, CacheWorksOnceAndStillShuffles) {
  int calls = 0;
  const Dataset counted = source(30).shuffle().map([&](TensorList element) {
    ++calls;
    return element[0];
  });
  const Dataset cached = counted.cache();
  cached.read().next().value()[0].assign(number(-1));
  const Numbers later = values(cached, {.epoch = 2});
  EXPECT_EQ(sorted(later), count_up(0, 30));
  EXPECT_NE(values(cached, {.epoch = 1}), later);
  EXPECT_EQ(calls, 30);
  EXPECT_EQ(values(counted.cache(), {.epoch = 2}), later);
}

TEST_P(BothKinds, CacheRecoversFromAnError) {
  bool fails = true;
  const Dataset cached = source(4)
                             .map([&](TensorList element) {
                               if (fails && element[0].item() == 2) throw FileError("not now");
                               return element[0];
                             })
                             .cache();
  EXPECT_TRUE(throws<FileError>([&] { values(cached); }, {"not now"}));
  fails = false;
  EXPECT_EQ(values(cached), count_up(0, 4));
}

TEST_P(BothKinds, APositionGoesOnWithoutMappingWhatItSkips) {
  int calls = 0;
  const Dataset noisy = source(40).shuffle().map([&](TensorList element) {
    ++calls;
    return element[0] * 1000 + random_integers({}, 0, 1000);
  });
  const Dataset batches = noisy.batch(4);
  const Numbers all = values(batches, {5, 2});
  DatasetReader reader = batches.read({5, 2});
  for (int i = 0; i < 7; ++i) reader.next();
  calls = 0;
  EXPECT_EQ(values(batches, reader.position()), Numbers(all.begin() + 28, all.end()));
  EXPECT_EQ(calls, 12);
  EXPECT_NE(sorted(all), sorted(values(batches, {5, 3})));
  EXPECT_TRUE(throws<UsageError>([&] { values(batches, {.index = 11}); }, {"after element 11", "only 10"}));
}

TEST_P(BothKinds, SourceRowsFollowTheElements) {
  DatasetReader reader = source(9).concatenate(source(0)).skip(1).window(2).shuffle().batch(3).read();
  while (const std::optional<Tensors> batch = reader.next()) {
    const std::span<const int64_t> rows = reader.source_rows();
    EXPECT_EQ(Numbers(rows.begin(), rows.end()), select((*batch)[0], 1, 0).to_vector<int64_t>());
  }
}

TEST_P(BothKinds, PaddedBatchPadsEachAxis) {
  const Dataset ragged = source(3).map([](TensorList element) {
    const auto length = element[0].item<int64_t>();
    return Tensors{arange(length, DType::Int32) + 1, element[0]};
  });
  EXPECT_EQ(values(ragged.padded_batch(3)), Numbers({0, 0, 1, 0, 1, 2}));
  EXPECT_EQ(values(ragged.padded_batch(3, {.value = -1, .pad_front = true})), Numbers({-1, -1, -1, 1, 1, 2}));
  EXPECT_TRUE(throws<ShapeError>([&] { values(ragged.batch(3)); }, {"row 1", "(1)", "(0)", "padded_batch"}));
}

TEST_P(BothKinds, RefusesWhatWouldHangOrMislead) {
  EXPECT_TRUE(throws<UsageError>([] { values(source(0).repeat()); }, {"repeat", "empty"}));
  EXPECT_TRUE(throws<ShapeError>([] { values(source(3).zip(source(4))); }, {"zip", "3"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).repeat().cache(); }, {"endless"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).repeat().concatenate(source(1)); }, {"endless"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).map_on_device(doubled).batch(2); }, {"batch", "map_on_device"}));
  EXPECT_TRUE(throws<UsageError>([] { source(9).split(0.5).first.window(2); }, {"neighbours"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).batch(0); }, {"batch", "not 0"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).shard(2, 2); }, {"shard"}));
  EXPECT_TRUE(throws<UsageError>([] { source(3).split(std::nan("")); }, {"split"}));
  const Dataset mixed = source(1).concatenate(Dataset::from_tensors(ones({1})));
  EXPECT_TRUE(throws<ShapeError>([&] { values(mixed.batch(2)); }, {"float32", "int64"}));
}

TEST_P(BothKinds, ForModelShufflesAndBatchesOnlyWhatNeedsIt) {
  const Dataset rows = source(20).map_on_device(doubled).prefetch({.workers = 0});
  const auto [batches, map] = rows.for_model(8, true);
  EXPECT_EQ(batches.read().next().value()[0].shape(), Shape({8}));
  EXPECT_EQ(values(batches), values(source(20).shuffle()));
  EXPECT_EQ(map.function(number(4))[0].item(), 8);
  EXPECT_EQ(values(rows), count_up(0, 40, 2));
  EXPECT_EQ(values(source(20).shuffle().for_model(8, true).first), values(batches));
  EXPECT_EQ(values(source(20).batch(3).for_model(8, true).first), count_up(0, 20));
}

TEST(Dataset, EveryOrderIsAsLikely) {
  const Dataset shuffled = table_of(4).shuffle().batch(4);
  std::map<Numbers, int> counts;
  for (int64_t epoch = 0; epoch < 2400; ++epoch) ++counts[values(shuffled, {.epoch = epoch})];
  double chi_square = 0;
  for (const auto& [order, count] : counts) chi_square += (count - 100) * (count - 100) / 100.0;
  EXPECT_EQ(counts.size(), 24U);
  EXPECT_LT(chi_square, 49.7);  // Passed by one fair shuffle in a thousand.
  EXPECT_EQ(sorted(values(table_of(5003).shuffle().batch(999))), count_up(0, 5003));
}

TEST(Dataset, AHugeSourceIsShuffledWholeWithNoMemory) {
  constexpr int64_t kSize = int64_t{1} << 50;
  const Dataset half = Dataset::from_index(kSize / 2, number);
  const Dataset chain =
      half.concatenate(half.map(doubled)).split(0.1).first.shard(3, 1).window(1).filter(is_odd).repeat();
  const Numbers drawn = values(chain.shuffle({.buffer_bytes = 1}).take(200));
  const auto high = std::ranges::count_if(drawn, [](int64_t value) { return value > kSize / 4; });
  EXPECT_NEAR(high, 100, 25);
  EXPECT_EQ(values(half.shuffle(), {.index = kSize / 2 - 2}).size(), 2U);
}

TEST(Dataset, AShuffleMixesConcatenatedPartsThatExceedItsBuffer) {
  const auto streamed = [](const Dataset& rows) { return rows.filter([](TensorList) { return true; }); };
  const Dataset low = Dataset::from_tensors(arange(200));
  const Dataset high = Dataset::from_tensors(arange(600)).skip(200);
  for (const Dataset& parts : {streamed(low).concatenate(streamed(high)), low.repeat(2).concatenate(high.repeat(2))}) {
    const Numbers order = values(parts.shuffle({.buffer_bytes = 5000}));
    EXPECT_EQ(sorted(order), sorted(values(parts)));
    for (auto first = order.begin(); first != order.end(); first += 60)
      EXPECT_NEAR(std::count_if(first, first + 60, [](int64_t row) { return row < 200; }), 20, 2);
  }
}

TEST(Dataset, AStreamIsShuffledWithinItsBuffer) {
  const Numbers order = values(stream_of(300).shuffle({.buffer_bytes = 20'000}));
  EXPECT_EQ(sorted(order), count_up(0, 300));
  EXPECT_NE(order, count_up(0, 300));
  for (int64_t place = 0; place < 300; ++place) EXPECT_LT(order[place], place + 40);
}

TEST(Dataset, TheUsersMemoryIsNeitherKeptNorChanged) {
  int64_t borrowed = 0;
  const Tensor reused = number(0);
  const Dataset counting = Dataset::from_generator([&](int64_t /*epoch*/) {
    return [&] {
      reused.assign(number(++borrowed));
      return Tensors{reused, Tensor::borrow_while_alive({}, std::span(&borrowed, 1))};
    };
  });
  const Tensors batch = counting.batch(3).read().next().value();
  EXPECT_TRUE(has_values(batch[0], {1, 2, 3}));
  EXPECT_TRUE(has_values(batch[1], {1, 2, 3}));

  const Tensor matrix = reshape(arange(6), {2, 3});
  const Dataset columns = Dataset::from_tensors({transpose(matrix), select(matrix, 0, 1)});
  for (const Tensors& element : columns) element[1].assign(zeros({}));
  EXPECT_EQ(values(columns.batch(2)), Numbers({0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(values(columns.batch(2), {}, 1), Numbers({3, 4, 5}));
  EXPECT_TRUE(throws<ShapeError>([&] { Dataset::from_tensors({matrix, ones({3})}); }, {"(3)", "(2, 3)"}));
}

TEST(Dataset, SplitHoldsAGeneratorThatShufflesItself) {
  const Dataset rotating = Dataset::from_generator([](int64_t epoch) {
    return [epoch, next = 0]() mutable -> std::optional<Tensors> {
      if (next == 20) return {};
      return number((epoch + next++) % 20);
    };
  });
  const auto [first, second] = rotating.split(0.25);
  EXPECT_EQ(sorted(values(first, {.epoch = 3}), values(second)), count_up(0, 20));
  EXPECT_EQ(values(rotating.take(1), {.epoch = 3}), Numbers{3});
  EXPECT_EQ(values(table_of(8).split(0.25, {.shuffle = false}).second), Numbers({6, 7}));
}

}  // namespace
}  // namespace trainer::test
