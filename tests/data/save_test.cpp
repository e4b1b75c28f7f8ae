#include <trainer/numpy.h>
#include <trainer/ops.h>

#include <cmath>

#include "tests/data/scratch_file.h"
#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

TEST(SaveNpy, KeepsEveryTypeAndLayout) {
  const TemporaryFolder folder;
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32, DType::Int64, DType::UInt8, DType::Bool}) {
    const Tensor x = reshape(arange(6, dtype), {2, 3});
    for (const Tensor& tensor : {x, transpose(x), select(x, 0, 1), ones({}, dtype), zeros({0, 2}, dtype)}) {
      save_npy(folder / "x.npy", tensor);
      EXPECT_TRUE(same_bits(load_npy(folder / "x.npy"), tensor)) << tensor;
      EXPECT_EQ((std::filesystem::file_size(folder / "x.npy") - tensor.elements() * element_size(dtype)) % 64, 0U);
    }
  }
  EXPECT_TRUE(throws<FileError>([&] { save_npy(folder / "no/x.npy", ones({})); }, {"no/x.npy", "No such file"}));
}

TEST(SaveNpy, WritesFortranOrderAndBigEndian) {
  using namespace std::string_literals;
  const TemporaryFolder folder;
  save_npy(folder / "x.npy", reshape(arange(4, DType::Int32), {2, 2}), {.fortran_order = true, .big_endian = true});
  const std::string bytes = file_bytes(folder / "x.npy");
  EXPECT_NE(bytes.find("'descr': '>i4', 'fortran_order': True, 'shape': (2,2,)"), std::string::npos);
  EXPECT_TRUE(bytes.ends_with("\n\0\0\0\0\0\0\0\2\0\0\0\1\0\0\0\3"s));
}

TEST(SaveNpy, RoundsToTheNearestHalfAndRefusesOverflow) {
  const TemporaryFolder folder;
  const std::vector<double> values{
      1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-11 + 0x1p-40, 2 - 0x1p-12, 0x1p-25, 0x3p-25, -65519, INFINITY, NAN};
  const Tensor rounded({9}, {1, 1 + 0x1p-9, 1 + 0x1p-10, 2, 0, 0x1p-23, -65504, INFINITY, NAN});
  save_npy(folder / "x.npy", Tensor({9}, values), {.half = true});
  EXPECT_TRUE(same_bits(load_npy(folder / "x.npy"), rounded));
  EXPECT_TRUE(
      throws<UsageError>([&] { save_npy(folder / "x.npy", full({2}, 65520), {.half = true}); }, {"x.npy", "65520"}));
  EXPECT_TRUE(same_bits(load_npy(folder / "x.npy"), rounded));
}

TEST(SaveNpz, KeepsNamesAndValuesAndRepeatsItsBytes) {
  const TemporaryFolder folder;
  const Tensor x = transpose(reshape(arange(70000, DType::Int64), {700, 100}));
  const Tensor flags = arange(3, DType::Bool);
  std::vector<size_t> sizes;
  for (const bool compressed : {false, true}) {
    for (const char* name : {"a.npz", "b.npz"})
      save_npz(folder / name, {{"größe", x}, {"y", flags}}, {.compressed = compressed});
    const auto arrays = load_npz(folder / "a.npz");
    EXPECT_EQ(arrays.names(), (std::vector<std::string>{"größe", "y"}));
    EXPECT_TRUE(same_bits({arrays["größe"], arrays["y"]}, {x, flags}));
    EXPECT_TRUE(file_bytes(folder / "a.npz") == file_bytes(folder / "b.npz"));
    sizes.push_back(std::filesystem::file_size(folder / "a.npz"));
  }
  EXPECT_LT(sizes[1], sizes[0] / 2);
  save_npz(folder / "a.npz", {});
  EXPECT_TRUE(load_npz(folder / "a.npz").names().empty());
}

TEST(SaveNpz, LeavesTheEarlierFileAndNothingElseAfterAnError) {
  const TemporaryFolder folder;
  save_npz(folder / "a.npz", {{"x", arange(2)}});
  EXPECT_TRUE(throws<UsageError>(
      [&] {
        save_npz(folder / "a.npz", {{"x", ones({})}, {"x", ones({})}});
      },
      {"named 'x'"}));
  EXPECT_TRUE(throws<UsageError>(
      [&] {
        save_npz(folder / "a.npz", {{"x", full({2}, 1e6)}}, {.half = true});
      },
      {"a.npz", "float16"}));
  EXPECT_TRUE(has_values(load_npz(folder / "a.npz")["x"], {0, 1}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace trainer::test
