#include "tests/support/expect.h"
#include "trainer/ops.h"

namespace trainer::test {
namespace {

TEST(Tensor, TheConstructorCopiesAndBorrowingDoesNot) {
  std::vector<float> values{1, 2};
  const Tensor copied({2}, values);
  const Tensor borrowed = Tensor::borrow_while_alive({2}, std::span(values));
  values[0] = 9;
  EXPECT_TRUE(has_values(copied, {1, 2}));
  EXPECT_TRUE(has_values(borrowed, {9, 2}));
}

TEST(Tensor, OtherTypesAreConvertedByValue) {
  EXPECT_TRUE(has_values(Tensor({2}, std::vector<uint8_t>{0, 255}) / 255, {0, 1}));
  EXPECT_TRUE(
      has_values(Tensor({2}, std::vector<double>{0.5, -3}) + Tensor({2}, std::vector<int64_t>{1, 2}), {1.5, -1}));
}

TEST(Tensor, AssignWritesThroughViews) {
  const Tensor x = zeros({2, 3});
  select(x, 1, 1).assign(Tensor({2}, {4, 5}));
  select(x, 1, 2).assign(std::span<const int32_t>(std::vector{6, 7}));
  EXPECT_TRUE(has_values(x, {0, 4, 6, 0, 5, 7}));
}

TEST(Tensor, AssignFromAnOverlappingViewReadsTheOldValues) {
  const Tensor x = arange(5);
  x.assign(slice(x, 0, {.step = -1}));
  EXPECT_TRUE(has_values(x, {4, 3, 2, 1, 0}));
}

TEST(Tensor, MisuseIsAnError) {
  const Tensor x = zeros({2});
  EXPECT_TRUE(throws<ShapeError>([] { Tensor({2, 2}, {1, 2, 3}); }, {"(2, 2)", "4", "3"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x.item(); }, {"(2)", "1"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x.assign(zeros({3})); }, {"(3)", "(2)"}));
  EXPECT_TRUE(throws<ShapeError>([] { zeros({-2}); }, {"(-2)"}));
  EXPECT_TRUE(throws<ShapeError>([] { zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, {"at most 8"}));
  EXPECT_TRUE(throws<UsageError>([&] { broadcast_to(x, {3, 2}).assign(zeros({})); }, {"broadcast"}));
  EXPECT_TRUE(throws<UsageError>([&] { x + Tensor(); }, {"undefined"}));
  EXPECT_TRUE(throws<ShapeError>([] { zeros({int64_t{1} << 40, int64_t{1} << 40}); }, {"larger than any memory"}));
}

TEST(Tensor, SizesAreSixtyFourBit) {
  const Tensor huge = broadcast_to(arange(3), {int64_t{1} << 33, 3});
  EXPECT_EQ(huge.elements(), int64_t{3} << 33);
  EXPECT_TRUE(has_values(select(huge, 0, (int64_t{1} << 32) + 5), {0, 1, 2}));
}

TEST(Tensor, Prints) {
  EXPECT_EQ(to_string(Tensor({2, 2}, {1, -2.5, 30, 1e-7F})), "[[    1,  -2.5],\n [   30, 1e-07]] (2, 2) float32");
  EXPECT_EQ(to_string(arange(2000)), "[   0,    1,    2, ..., 1997, 1998, 1999] (2000) int64");
  EXPECT_EQ(to_string(ones({}, DType::Bool)), "true () bool");
  EXPECT_EQ(to_string(zeros({0, 3})), "[] (0, 3) float32");
}

}  // namespace
}  // namespace trainer::test
