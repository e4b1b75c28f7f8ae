#include <fcntl.h>
#include <trainer/numpy.h>
#include <trainer/ops.h>

#include <future>

#include "data/numpy/npy.h"
#include "tests/data/scratch_file.h"
#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

// Files that are mapped, streamed, or read only in part.

namespace trainer::test {
namespace {

Tensor numbered(const Shape& shape) { return reshape(arange(shape.elements(), DType::Float32), shape); }

class MappedNpy : public testing::Test {
 protected:
  void SetUp() override {
    save_npy(path_, values_);
    mapped_ = numpy::NpyFile(path_).map("the file");
    if (!mapped_.defined()) GTEST_SKIP() << "the file system gives no leases";
  }

  TemporaryFolder folder_;
  std::string path_ = folder_ / "x.npy";
  Tensor values_ = numbered({40, 100});
  Tensor mapped_;
};

TEST_F(MappedNpy, KeepsItsValuesWhenTheFileIsOverwritten) {
  const Tensor row = select(mapped_, 0, 39);
  std::ofstream(path_) << "short";  // It waits for the thread that makes the copy.
  EXPECT_TRUE(same_bits({mapped_, row}, {values_, select(values_, 0, 39)}));
}

TEST_F(MappedNpy, CanBeReadWhileAnotherThreadCutsTheFile) {
  const auto cutting = std::async(std::launch::async, [&] { std::filesystem::resize_file(path_, 0); });
  do {
    ASSERT_TRUE(same_bits(mapped_, values_));
  } while (cutting.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
  EXPECT_TRUE(same_bits(mapped_, values_));
}

TEST_F(MappedNpy, CanBeWrittenToWithoutChangingTheFile) {
  select(mapped_, 0, 1).assign(zeros({}));
  EXPECT_TRUE(same_bits(load_npy(path_), values_));
  std::filesystem::resize_file(path_, 0);
  select(values_, 0, 1).assign(zeros({}));
  EXPECT_TRUE(same_bits(mapped_, values_));
}

TEST_F(MappedNpy, SurvivesTouch) {
  std::filesystem::last_write_time(path_, std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  // This starts to break the lease, and does not wait.
  ASSERT_EQ(open(path_.c_str(), O_WRONLY | O_NONBLOCK), -1);
  EXPECT_TRUE(same_bits(mapped_, values_));
}

TEST_F(MappedNpy, IsAnErrorIfTheFileChangedBeforeItCouldBeCopied) {
  std::filesystem::last_write_time(path_, std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  // The lease ends as it does when a writer has waited for too long.
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::error_code closed; std::filesystem::equivalent(entry, path_, closed))
      fcntl(std::stoi(entry.path().filename()), F_SETLEASE, F_UNLCK);
  }
  for (int use = 0; use < 2; ++use)
    EXPECT_TRUE(throws<FileError>([&] { sum(mapped_); }, {"the file", "changed while it was in use"}));
}

TEST_F(MappedNpy, IsWhatLoadNpyGivesForALargeFile) {
  std::string header = file_bytes(path_).substr(0, 128);
  const std::string shape = "(1000,250000)}";
  header.replace(header.find('('), shape.size(), shape);
  const ScratchFile sparse(header);
  std::filesystem::resize_file(sparse.path(), 128 + 1'000'000'000);
  const int64_t allocations = memory_use().allocations;
  const Tensor large = load_npy(sparse.path());
  EXPECT_EQ(memory_use().allocations, allocations);
  EXPECT_TRUE(same_bits(select(large, 0, -1), zeros({250000})));
}

TEST(NpyDataset, GivesEveryRowOnceInAnyStoredForm) {
  const TemporaryFolder folder;
  const Tensor x = random_integers({2500, 7, 5}, -2000, 2000) * 1.0;
  save_npy(folder / "rows.npy", arange(2500, DType::Int64), {.big_endian = true});
  for (const NumpyOptions& options : {NumpyOptions{}, {.half = true, .fortran_order = true, .big_endian = true}}) {
    save_npy(folder / "x.npy", x, options);
    const Dataset data = npy_dataset({folder / "x.npy", folder / "rows.npy"});
    EXPECT_EQ(data.size(), 2500);
    EXPECT_TRUE(same_bits(*data.batch(2500).begin(), {x, arange(2500, DType::Int64)}));
    EXPECT_TRUE(same_bits(load_npy(folder / "x.npy"), x));
    const Tensors mixed = *data.shuffle({.buffer_bytes = 1}).batch(2500).prefetch({.workers = 2}).begin();
    EXPECT_TRUE(same_bits(mixed[0], gather(x, mixed[1])));
    EXPECT_TRUE(same_bits(segment_sum(ones({2500}), mixed[1], 2500), ones({2500})));
  }
}

TEST(NpyDataset, NamesTheFileThatDoesNotFitOrChanges) {
  const TemporaryFolder folder;
  save_npy(folder / "x.npy", ones({3, 2}));
  save_npy(folder / "none.npy", ones({0, 2}));
  save_npy(folder / "scalar.npy", ones({}));
  EXPECT_FALSE(npy_dataset({folder / "none.npy"}).shuffle().read().next());
  EXPECT_TRUE(throws<ShapeError>(
      [&] {
        npy_dataset({folder / "x.npy", folder / "none.npy"});
      },
      {"none.npy", "(0, 2)", "x.npy", "(3, 2)"}));
  EXPECT_TRUE(throws<ShapeError>([&] { npy_dataset({folder / "scalar.npy"}); }, {"scalar.npy", "no rows"}));
  const Dataset data = npy_dataset({folder / "x.npy"});
  std::ofstream(folder / "x.npy", std::ios::app) << "more";
  EXPECT_TRUE(throws<FileError>([&] { data.begin(); }, {"npy_dataset", "x.npy", "changed"}));
  std::filesystem::resize_file(folder / "x.npy", 130);
  EXPECT_TRUE(throws<FileError>([&] { data.begin(); }, {"npy_dataset", "x.npy", "cut off"}));
}

TEST(LargeNpz, IsReadAtOnceWholeOrByName) {
  const TemporaryFolder folder;
  const std::string path = folder / "a.npz";
  save_npz(path, {{"large", zeros({17 << 20}, DType::UInt8)}, {"y", arange(3)}, {"z", arange(2)}});
  const int64_t before = memory_use().in_use;
  const Arrays some = load_npz(path, {"y"});
  EXPECT_EQ(load_npz(path, {}).names(), (std::vector<std::string>{"large", "y", "z"}));
  EXPECT_LT(memory_use().in_use - before, 1 << 20);
  EXPECT_TRUE(throws<FileError>([&] { load_npz(path, {"y", "w"}); }, {"no array named 'w'", "'large'"}));
  const Arrays all = load_npz(path);
  std::filesystem::resize_file(path, 0);
  EXPECT_TRUE(has_values(some["y"], {0, 1, 2}));
  EXPECT_TRUE(throws<FileError>([&] { some["z"]; }, {"a.npz", "'z'", "was not read"}));
  EXPECT_TRUE(has_values(all["z"], {0, 1}));
  EXPECT_EQ(all["large"].dim(0), 17 << 20);
}

}  // namespace
}  // namespace trainer::test
