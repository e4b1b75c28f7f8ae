#include <gtest/gtest.h>

#include "tests/emulator/control.h"
#include "trainer/layers/images.h"
#include "trainer/trainer.h"

namespace trainer::test {
namespace {

TEST(DevicePreprocessing, UploadsOnlyTheRawBytesAndReplaysTheStep) {
  constexpr int64_t kRows = 16;
  const Dataset raw = [] {
    const DeviceScope host(Device::cpu());
    return Dataset::from_tensors({cast(random_integers({kRows, 52, 52}, 0, 256), DType::UInt8), ones({kRows, 1})});
  }();
  const auto colour = [](TensorList batch) {
    const Tensor linear = batch[0] / 255;
    return Tensors{stack({linear, sqrt(linear), square(linear)}, 3), batch[1]};
  };
  const Symbol image = Input({52, 52, 3});
  const Model model(image, Dense(1)(Flatten()(Resizing(4, 4)(RandomCrop(8, 8)(RandomFlip()(image))))));
  model.compile({.optimizer = SGD(), .loss = MeanSquaredError()});

  std::vector<emulator::Counters> seen;
  const auto watch = OnEpochEnd([&](const Epoch& /*epoch*/) { seen.push_back(emulator::counters()); });
  model.fit(raw.map_on_device(colour, {.replayable = true}),
            {.epochs = 3, .batch_size = 2, .callbacks = {watch}, .verbose = false});

  ASSERT_EQ(seen.size(), 3U);
  constexpr int64_t kRawBytes = kRows * (52 * 52 + 4);
  EXPECT_GE(seen[2].bytes_uploaded - seen[1].bytes_uploaded, kRawBytes);
  EXPECT_LE(seen[2].bytes_uploaded - seen[1].bytes_uploaded, kRawBytes + 256);  // Room for counters and the rate.
  EXPECT_EQ(seen[2].graph_launches - seen[1].graph_launches, kRows / 2);
}

}  // namespace
}  // namespace trainer::test
