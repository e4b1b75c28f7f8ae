#include <gtest/gtest.h>

#include <cmath>
#include <future>
#include <numeric>

#include "ops/collective/totals.h"
#include "ops/update/update.h"
#include "tests/support/expect.h"
#include "trainer/trainer.h"

// A right answer never needs a call that waits, whatever the threads, uploads and faults.

namespace trainer::test {
namespace {

using Tensors = std::vector<Tensor>;

template <class Body>
auto in_another_thread(const Body& body) {
  return std::async(std::launch::async, body);
}

TEST(Order, AnUploadWaitsForTheReadersOfWhatItReplaces) {
  for (const int64_t size : {1, 1000}) {
    const Tensor x = zeros({size});
    std::vector<float> values(size);
    Tensors sums;
    for (int round = 0; round < 20; ++round) {
      std::fill(values.begin(), values.end(), round);
      x.assign(std::span<const float>(values));
      sums.push_back(sum(x));
    }
    for (int round = 0; round < 20; ++round) EXPECT_EQ(sums[round].item(), round * size);
  }
}

TEST(Order, UploadsSurviveGoingRoundTheRing) {
  release_cached_memory();
  std::vector<int32_t> values(400'001);
  Tensors uploaded;
  for (int round = 0; round < 14; ++round) {
    std::iota(values.begin(), values.end(), round);
    uploaded.emplace_back(Shape{std::ssize(values)}, values);
  }
  for (int round = 0; round < 14; ++round) {
    std::iota(values.begin(), values.end(), round);
    EXPECT_TRUE(uploaded[round].to_vector<int32_t>() == values) << round;
  }
}

TEST(Order, WorkOutlivesItsTensorsAndItsPlan) {
  Tensor result = ones({100});
  for (int round = 0; round < 3; ++round) {
    const CompiledStep twice = compile_step([](TensorList x) { return Tensors{x[0] + x[0]}; });
    for (int call = 0; call < 3; ++call) result = twice(result)[0];
    release_cached_memory();
  }
  EXPECT_EQ(sum(result).item(), 100 * 512);
}

TEST(Order, ThreadsRecordReplayAndHandOverTensorsAtOnce) {
  const Tensor shared = full({20, 20}, 2);
  std::vector<std::future<Tensor>> threads;
  for (int number = 1; number <= 4; ++number) {
    threads.push_back(in_another_thread([&shared, number] {
      const CompiledStep step = compile_step([&](TensorList x) { return Tensors{mean(matmul(x[0], shared))}; });
      Tensor total = zeros({});
      for (int call = 0; call < 30; ++call) {
        total = total + step(Tensor({20, 20}, std::vector<float>(400, static_cast<float>(number))))[0];
        if (call % 10 == number) release_cached_memory();
      }
      return total;
    }));
  }
  for (int number = 1; number <= 4; ++number) EXPECT_EQ(threads[number - 1].get().item(), 30 * 40 * number);
}

TEST(Faults, TheFirstStaysAndNothingLastingChangesUntilItIsRaised) {
  const Tensors lasting{zeros({}, DType::Int64), zeros({3}, DType::Float64), zeros({1}), zeros({1})};
  const auto change_everything = [&] {
    accumulate(lasting[1], Tensor({2}, {1, 2}), 2, 5);
    assign_state(lasting[3], full({1}, 7));
    update_parameters(SgdUpdate{}, ones({}), lasting[0], ones({1}), lasting[2]);
  };
  std::vector<int32_t> ids(100'000);
  ids[40'000] = 8;
  ids[7'300] = 5;
  ids[7'301] = 6;
  ids[90'000] = 7;
  const auto go_wrong = [&] {
    embedding(Tensor({std::ssize(ids)}, ids), ones({3, 1}));
    change_everything();
    embedding(full({1}, 9), ones({3, 1}));
    change_everything();
    lasting[0].item();
  };
  EXPECT_TRUE(throws<DataError>(go_wrong, {"id 5 in row 7300"}));
  EXPECT_TRUE(has_values(concat({reshape(lasting[0], {1}), lasting[1], lasting[2], lasting[3]}), {0, 0, 0, 0, 0, 0}));
  change_everything();
  EXPECT_TRUE(has_values(concat({reshape(lasting[0], {1}), lasting[1], lasting[2], lasting[3]}), {1, 2, 4, 5, -1, 7}));
}

TEST(Faults, AreFoundWhicheverThreadOfABlockMeetsThem) {
  for (int row = 0; row < 256; row += 17) {
    const Tensor ids = pad(ones({1}), {{row, 255 - row}});
    EXPECT_TRUE(throws<DataError>(
        [&] {
          embedding(ids, ones({1, 1})).to_vector();
        },
        {"row " + std::to_string(row) + "."}));
  }
}

TEST(Faults, ABadGradientFarDownALongListIsNamed) {
  Tensors weights;
  Tensors gradients(300, ones({33}));
  for (int i = 0; i < 300; ++i) weights.push_back(zeros({33}).set_name("weight " + std::to_string(i)));
  gradients[270] = pad(full({1}, 1e30), {{32, 0}});
  gradients[271] = full({33}, NAN);
  const auto update = [&] {
    update_parameters(SgdUpdate{}, ones({}), zeros({}, DType::Int64), gradients, weights);
    weights[0].to_vector();
  };
  EXPECT_TRUE(throws<NonFiniteError>(update, {"weight 270 holds 1e+30"}));
  EXPECT_EQ(max(abs(concat(weights))).item(), 0);
}

TEST(Faults, BelongToTheThreadWhoseWorkRaisedThem) {
  const Tensors tensors{zeros({}, DType::Int64), ones({3, 1}), zeros({1}), full({1}, 7)};
  const Tensor& counter = tensors[0];
  const CompiledStep step = compile_step([&](TensorList ids) {
    embedding(ids[0], tensors[1]);
    increment(counter);
    return Tensors{};
  });
  step(tensors[2]);
  step(tensors[2]);
  const auto go_wrong = [&] {
    step(tensors[3]);
    in_another_thread([&] {
      step(tensors[2]);  // The same graph.
      EXPECT_EQ(counter.item<int64_t>(), 3);
    }).get();
    step(tensors[2]);
    counter.item();
  };
  EXPECT_TRUE(throws<DataError>(go_wrong, {"id 7"}));
  EXPECT_EQ(counter.item<int64_t>(), 3);
}

}  // namespace
}  // namespace trainer::test
