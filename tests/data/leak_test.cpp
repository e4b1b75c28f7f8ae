#include <trainer/csv.h>
#include <trainer/hdf5.h>
#include <trainer/images.h>
#include <trainer/numpy.h>

#include <filesystem>
#include <set>

#include "tests/data/dataset_test.h"
#include "tests/data/scratch_file.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

namespace fs = std::filesystem;

/// The rows that come in any of five epochs, each under another seed.
Numbers rows_of(const Dataset& dataset) {
  std::set<int64_t> rows;
  for (int64_t epoch = 0; epoch < 5; ++epoch) {
    for (const int64_t row : values(dataset, {static_cast<uint64_t>(epoch), epoch})) rows.insert(row);
  }
  return {rows.begin(), rows.end()};
}

/// Each row below `size` is in one of them.
void expect_parts(const std::pair<Dataset, Dataset>& parts, int64_t size) {
  EXPECT_EQ(sorted(rows_of(parts.first), rows_of(parts.second)), count_up(0, size));
}

Tensors same(TensorList element) { return element[0]; }
bool any(TensorList /*element*/) { return true; }
Tensors with_noise(TensorList element) { return {element[0], random_normal({})}; }
bool is_noise_high(TensorList element) { return element[1].item() > -1; }

TEST(Leaks, OverlappingWindowsAreCutAtTheEnd) {
  const Dataset windows = table_of(60).window(6);
  for (const Dataset& all : {windows, windows.map(same), windows.filter(any), windows.shuffle(),
                             windows.shuffle().map(same).cache().batch(4).prefetch({.workers = 0}),
                             windows.filter(any).shuffle().padded_batch(4), windows.zip(windows)}) {
    const auto [first, second] = all.split(0.2);
    EXPECT_EQ(rows_of(first), count_up(0, 45));
    EXPECT_EQ(rows_of(second), count_up(45, 60));
  }
  expect_parts(windows.batch(5).split(0.2), 60);
  expect_parts(windows.window(3).split(0.2), 60);
  expect_parts(table_of(60).window(6, {.shift = 3}).split(0.2, {.shuffle = false}), 60);
  // Windows that share nothing are still drawn from all over.
  const auto apart = table_of(60).window(3, {.shift = 3}).split(0.2);
  expect_parts(apart, 60);
  EXPECT_LT(rows_of(apart.second)[0], 15);

  EXPECT_TRUE(throws<UsageError>([] { stream_of(60).window(6).split(0.2); }, {"share rows", "unknown"}));
  EXPECT_TRUE(throws<UsageError>([] { table_of(10).window(6).split(0.5); }, {"empty", "shorter windows"}));
  EXPECT_TRUE(throws<UsageError>([&] { windows.shuffle().take(50).split(0.2); }, {"Split before shuffle"}));
  EXPECT_TRUE(throws<UsageError>([&] { windows.shuffle().skip(10); }, {"overlap", "Use split"}));
}

TEST(Leaks, ATablesWindowsKeepTheirLabelsApartToo) {
  std::string text = "a\n";
  for (int row = 0; row < 60; ++row) text += std::to_string(row) + "\n";
  const CsvTable table = load_csv(ScratchFile(text).path());
  const auto [first, second] = table.windows(5, table["a"], table["a"]).split(0.2);
  EXPECT_EQ(values(first, {}, 1), count_up(5, 45));
  EXPECT_EQ(rows_of(second), count_up(45, 59));
}

TEST(Leaks, AFilterOfRandomValuesMovesNoRowToTheOtherPart) {
  for (const Dataset& source : {table_of(60), stream_of(60)}) {
    const Dataset kept = source.map(with_noise).filter(is_noise_high);
    for (const Dataset& all : {kept, kept.shuffle(), kept.map(same).batch(4)}) {
      const auto [first, second] = all.split(0.2);
      const Numbers both = sorted(rows_of(first), rows_of(second));
      EXPECT_EQ(std::ranges::adjacent_find(both), both.end());
      EXPECT_GT(rows_of(first).size(), 44U);
      EXPECT_GT(rows_of(second).size(), 9U);
    }
    for (const Dataset& part : {kept.shuffle().skip(10), kept.concatenate(kept.take(0)).split(0.2).first})
      EXPECT_TRUE(throws<UsageError>([&] { values(part); }, {"map", "Split before the filter"}));
    EXPECT_EQ(values(kept.shuffle().take(10)).size(), 10U);
    const Dataset cached = kept.cache();
    EXPECT_EQ(sorted(rows_of(cached.shuffle().take(10)), rows_of(cached.shuffle().skip(10))), rows_of(cached));
    const Dataset steady = source.map(same).filter(any).map(with_noise).shuffle();
    expect_parts({steady.take(10), steady.skip(10)}, 60);
  }
}

TEST(Leaks, TakeAndSkipHoldAGeneratorThatShufflesItself) {
  const Dataset shuffled = Dataset::from_generator([](int64_t epoch) {
                             return [next = epoch * 7, end = epoch * 7 + 60]() mutable -> std::optional<Tensors> {
                               if (next == end) return {};
                               return number(next++ % 60);
                             };
                           }).shuffle();
  expect_parts({shuffled.take(10), shuffled.skip(10)}, 60);
}

TEST(Leaks, TakeAndSkipAgreeWhenMadeUnderOtherSeeds) {
  const auto shuffled = [](uint64_t seed) {
    set_seed(seed);
    return table_of(60).shuffle();
  };
  expect_parts({shuffled(1).take(10), shuffled(2).skip(10)}, 60);
  expect_parts({shuffled(1).take(40).repeat(2).take(45), shuffled(0).skip(40)}, 60);
}

/// Works in a folder with one file of each kind.
class DatasetFiles : public testing::Test {
 protected:
  void SetUp() override {
    fs::current_path(folder_.path());
    fs::create_directories("runs/cat");
    save_hdf5("runs/a.h5", {{"row", arange(5, DType::Int64)}});
    save_npy("runs/a.npy", arange(5, DType::Int64));
    fs::copy_file(TRAINER_SOURCE_DIR "/tests/data/fixtures/images/l.png", "runs/cat/a.png");
  }
  void TearDown() override { fs::current_path(before_); }

  TemporaryFolder folder_;
  fs::path before_ = fs::current_path();
};

TEST_F(DatasetFiles, AreFoundAfterTheWorkingFolderChanges) {
  const Dataset hdf5 = hdf5_dataset({"runs"}, {"row"});
  const Dataset npy = npy_dataset({"runs/a.npy"});
  const ImageDataset images = image_dataset("runs");
  fs::current_path("runs/cat");
  EXPECT_EQ(values(hdf5), count_up(0, 5));
  EXPECT_EQ(values(npy), count_up(0, 5));
  EXPECT_EQ(values(images, {}, 1), Numbers{0});
}

TEST_F(DatasetFiles, AreRefusedWhenTheyComeTwice) {
  fs::create_hard_link("runs/a.h5", "b.h5");
  fs::create_symlink("a.png", "runs/cat/b.png");
  EXPECT_TRUE(throws<FileError>(
      [] {
        hdf5_dataset({"runs", "./runs/a.h5"}, {"row"});
      },
      {"'runs/a.h5' and './runs/a.h5'"}));
  EXPECT_TRUE(throws<FileError>([] { hdf5_class_dataset({"runs", "b.h5"}, {"row"}); }, {"a.h5", "b.h5", "same file"}));
  EXPECT_TRUE(throws<FileError>([] { image_dataset("runs"); }, {"a.png", "b.png", "same file"}));
}

}  // namespace
}  // namespace trainer::test
