#include <trainer/hdf5.h>

#include "data/pipeline/block_cache.h"
#include "tests/data/dataset_test.h"
#include "tests/support/temporary_folder.h"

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

/// Three classes of 10, 20 and 30 files, each of 40 numbered rows.
class Hdf5Classes : public testing::Test {
 protected:
  Dataset make() {
    std::vector<std::string> classes;
    for (int label = 0, file = 0; label < 3; ++label) {
      std::filesystem::create_directory(classes.emplace_back(folder_ / std::to_string(label)));
      for (int i = 0; i < 10 * (label + 1); ++i, ++file) {
        const Tensor rows({40}, count_up(40 * file, 40 * file + 40));
        save_hdf5(classes.back() + "/" + std::to_string(100 + i) + ".h5", {{"row", rows}},
                  {.chunk_rows = 10, .gzip_level = 1});
      }
    }
    return hdf5_class_dataset(classes, {"row"}, {.block_bytes = 240});
  }

  TemporaryFolder folder_;
};

TEST_F(Hdf5Classes, AreMixedAndSplitInProportionByAnyNumberOfThreads) {
  const Dataset all = make();
  const auto [training, validation] = all.split(0.2, {.by_element_bytes = 0});
  const Numbers held = values(validation.batch(100), {}, 1);
  for (const int64_t label : {0, 1, 2}) EXPECT_EQ(std::ranges::count(held, label), 80 * (label + 1));

  const Dataset batches = training.shuffle({.buffer_bytes = 80'000}).batch(96);
  const auto descriptors = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
  const int64_t before = descriptors();
  for (const Tensors& batch : batches) {
    const Numbers labels = batch[1].to_vector<int64_t>();
    for (const int64_t label : {0, 1, 2}) EXPECT_NEAR(std::ranges::count(labels, label), 16 * (label + 1), 6);
    EXPECT_LE(descriptors(), before + 16);
  }
  EXPECT_EQ(descriptors(), before);

  const Numbers order = values(batches);
  EXPECT_EQ(sorted(order, values(validation.batch(100))), count_up(0, 2400));
  for (const int workers : {1, 16}) EXPECT_EQ(values(batches.prefetch({.workers = workers})), order);
  EXPECT_EQ(values(all.batch(7).prefetch({.workers = 4})), count_up(0, 2400));
  for (int i = 0; i < 10; ++i) batches.prefetch({.workers = 4}).read().next();
}

}  // namespace
}  // namespace trainer::test
