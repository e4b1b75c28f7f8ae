#include <trainer/idx.h>
#include <trainer/ops.h>

#include <filesystem>

#include "tests/data/scratch_file.h"
#include "tests/support/expect.h"

namespace trainer::test {
namespace {

using namespace std::string_literals;

/// A file with two elements on one axis.
std::string pair_of(char type, const std::string& elements) { return "\0\0"s + type + "\1\0\0\0\2"s + elements; }

/// The uint8 array [[1, 2, 3], [4, 5, 6]], from Python's gzip.
std::string gzipped() {
  return "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xe0\x60\x62\x60\x60\x00\x61\x66"
         "\x46\x26\x66\x16\x56\x36\x00\x48\x94\x3e\xe5\x12\x00\x00\x00"s;
}

testing::AssertionResult refused(const std::string& bytes, std::string_view cause) {
  const ScratchFile file(bytes);
  return throws<FileError>([&] { load_idx(file.path()); }, {"load_idx", file.path(), cause});
}

template <class T>
bool gives(const std::string& bytes, const Shape& shape, const std::vector<T>& values) {
  return same_bits(load_idx(ScratchFile(bytes).path()), Tensor(shape, values));
}

TEST(Idx, KeepsTheValuesOfEveryType) {
  EXPECT_TRUE(gives<uint8_t>(pair_of(0x08, "\1\xff"), {2}, {1, 255}));
  EXPECT_TRUE(gives<int32_t>(pair_of(0x09, "\1\xff"), {2}, {1, -1}));
  EXPECT_TRUE(gives<int32_t>(pair_of(0x0b, "\1\2\xff\xfe"), {2}, {258, -2}));
  EXPECT_TRUE(gives<int32_t>(pair_of(0x0c, "\1\0\0\2\xff\xff\xff\xfd"s), {2}, {16777218, -3}));
  EXPECT_TRUE(gives<float>(pair_of(0x0d, "\x3f\xc0\0\0\xc0\0\0\0"s), {2}, {1.5, -2}));
  EXPECT_TRUE(gives<double>(pair_of(0x0e, "\x3f\xf8\0\0\0\0\0\0\xc0\0\0\0\0\0\0\0"s), {2}, {1.5, -2}));
  EXPECT_TRUE(gives<uint8_t>(gzipped(), {2, 3}, {1, 2, 3, 4, 5, 6}));
}

TEST(Idx, RefusesAFileCutAnywhereOrAltered) {
  for (const std::string& whole : {pair_of(0x0b, "1234"), gzipped()}) {
    for (size_t size = 0; size < whole.size(); ++size) EXPECT_TRUE(refused(whole.substr(0, size), "cut off")) << size;
  }
  std::string altered = gzipped();
  altered[altered.size() - 6] ^= 1;
  EXPECT_TRUE(refused(altered, "incorrect data check"));
  EXPECT_TRUE(refused(pair_of(0x08, "123"), "more bytes follow"));
}

TEST(Idx, RefusesALyingHeaderBeforeItAllocates) {
  const int64_t allocations = memory_use().allocations;
  EXPECT_TRUE(refused("\0\0\x08\1\x7f\0\0\0.."s, "needs 2130706432 bytes"));
  EXPECT_TRUE(refused("\0\0\x08\3"s + std::string(12, '\xff'), "larger than any file"));
  EXPECT_TRUE(refused("\0\0\x08\x09"s, "9 axes"));
  EXPECT_TRUE(refused(pair_of(0x0a, "12"), "does not begin as an IDX file"));
  EXPECT_TRUE(refused("1,2,3\n", "does not begin as an IDX file"));
  EXPECT_EQ(memory_use().allocations, allocations);
}

TEST(Idx, ReadsFashionMnist) {
  const std::string stem = "/usr/share/datasets/fashion-mnist/t10k-";
  if (!std::filesystem::exists(stem + "images-idx3-ubyte.gz")) GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  const Tensor images = load_idx(stem + "images-idx3-ubyte.gz");
  EXPECT_EQ(images.shape(), (Shape{10000, 28, 28}));
  EXPECT_EQ(sum(select(images, 0, -1)).item(), 24390);  // From NumPy.
  EXPECT_TRUE(has_values(sum(one_hot(load_idx(stem + "labels-idx1-ubyte.gz"), 10), 0), std::vector<double>(10, 1000)));
}

}  // namespace
}  // namespace trainer::test
