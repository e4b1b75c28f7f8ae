#include "data/pipeline/block_cache.h"
#include "tests/data/dataset_test.h"

namespace trainer::test {
namespace {

constexpr int64_t kBlockRows = 50;
constexpr int64_t kBlockBytes = 100'000;
constexpr ShuffleOptions kSmallBuffer{.buffer_bytes = 40 * kBlockBytes};

/// The numbers below `size` in blocks that claim to be large, and a count of the blocks that were loaded.
struct Counted {
  explicit Counted(int64_t size)
      : dataset(pipeline::from_blocks(
            {sorted(count_up(0, size, kBlockRows), {size}), {0, size}, kBlockBytes, size / kBlockRows * kBlockBytes},
            [this, size](int64_t block) {
              ++loads;
              const Numbers rows = count_up(block * kBlockRows, std::min(size, (block + 1) * kBlockRows));
              return Tensors{Tensor({std::ssize(rows)}, rows),
                             zeros({std::ssize(rows), kBlockBytes / kBlockRows - 50}, DType::UInt8)};
            })) {}

  std::atomic<int64_t> loads = 0;
  Dataset dataset;
};

TEST(Blocks, AShuffleReadsEachAboutOnceInBoundedMemory) {
  Counted source(20'011);
  const int64_t before = memory_use(Device::cpu()).in_use;
  DatasetReader reader = source.dataset.shuffle(kSmallBuffer).batch(100).read();
  Numbers order;
  while (const std::optional<Tensors> batch = reader.next()) {
    std::ranges::copy((*batch)[0].to_vector<int64_t>(), back_inserter(order));
    ASSERT_LT(memory_use(Device::cpu()).in_use - before, kSmallBuffer.buffer_bytes * 5 / 4);
  }
  EXPECT_EQ(sorted(order), count_up(0, 20'011));
  EXPECT_LE(source.loads, 401 + 2 * 30);
  source.loads = 0;
  EXPECT_EQ(values(source.dataset.shuffle(kSmallBuffer), {.index = 20'008}), Numbers(order.end() - 3, order.end()));
  EXPECT_LE(source.loads, 3);
}

TEST(Blocks, EachPartOfASplitReadsLittleMoreThanItsOwn) {
  Counted source(65'000);
  const auto [first, second] = source.dataset.split(0.1, {.by_element_bytes = 0});
  const Numbers held = values(second.batch(500));
  EXPECT_EQ(held.size(), 6500U);
  EXPECT_LE(source.loads, 1300 / 7);
  EXPECT_EQ(sorted(values(first.batch(500)), held), count_up(0, 65'000));
}

TEST(Blocks, AShuffleSeesThemThroughOtherStages) {
  Counted source(4000);
  const Dataset& all = source.dataset;
  for (const Dataset& view : {all.skip(33).shard(2, 1), all.window(3, {.shift = 2}), table_of(4000).zip(all),
                              all.take(70).concatenate(all.skip(900)), all.batch(7)}) {
    source.loads = 0;
    const Numbers order = values(view.shuffle(kSmallBuffer));
    EXPECT_LE(source.loads, 3 * 80);
    EXPECT_EQ(sorted(order), sorted(values(view)));
  }
}

}  // namespace
}  // namespace trainer::test
