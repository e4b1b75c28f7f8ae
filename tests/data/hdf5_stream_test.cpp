#include <trainer/hdf5.h>

#include "tests/data/dataset_test.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

/// Three classes of 4, 8 and 12 files, each of 100 numbered rows.
class Hdf5Classes : public testing::Test {
 protected:
  Dataset make() {
    std::vector<std::string> classes;
    for (int label = 0, file = 0; label < 3; ++label) {
      std::filesystem::create_directory(classes.emplace_back(folder_ / std::to_string(label)));
      for (int i = 0; i < 4 * (label + 1); ++i, ++file) {
        const Tensor rows({100}, count_up(100 * file, 100 * file + 100));
        save_hdf5(classes.back() + "/" + std::to_string(100 + i) + ".h5", {{"row", rows}},
                  {.chunk_rows = 25, .gzip_level = 1});
      }
    }
    return hdf5_class_dataset(classes, {"row"}, {.block_bytes = 600});
  }

  TemporaryFolder folder_;
};

TEST_F(Hdf5Classes, AreMixedAndSplitInProportionByAnyNumberOfThreads) {
  const Dataset all = make();
  const auto [training, validation] = all.split(0.2, {.by_element_bytes = 0});
  const Numbers held = values(validation.batch(100), {}, 1);
  for (const int64_t label : {0, 1, 2}) EXPECT_EQ(std::ranges::count(held, label), 80 * (label + 1));

  const Dataset batches = training.shuffle({.buffer_bytes = 70'000}).batch(96);
  const auto descriptors = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
  const int64_t before = descriptors();
  Numbers order;
  for (const Tensors& batch : batches) {
    std::ranges::copy(batch[0].to_vector<int64_t>(), back_inserter(order));
    const Numbers labels = batch[1].to_vector<int64_t>();
    for (const int64_t label : {0, 1, 2}) EXPECT_NEAR(std::ranges::count(labels, label), 16 * (label + 1), 6);
    EXPECT_LE(descriptors(), before + 16);
  }
  EXPECT_EQ(descriptors(), before);

  EXPECT_EQ(sorted(order, values(validation.batch(100))), count_up(0, 2400));
  EXPECT_EQ(values(batches.prefetch({.workers = 16})), order);
  EXPECT_EQ(values(all.batch(7).prefetch({.workers = 4})), count_up(0, 2400));
  batches.prefetch({.workers = 4}).read().next();
  EXPECT_EQ(descriptors(), before);
}

}  // namespace
}  // namespace trainer::test
