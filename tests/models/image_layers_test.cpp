#include <trainer/layers/images.h>
#include <trainer/trainer.h>

#include <set>

#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

constexpr const char* kStem = TRAINER_SOURCE_DIR "/tests/models/fixtures/files/image_layers";

Tensor numbered(const Shape& shape) { return reshape(arange(shape.elements(), DType::Float32), shape); }

TEST(ImageLayers, PredictWhatKerasDoesAlsoAfterSaving) {
  const auto arrays = load_npz(std::string(kStem) + ".npz");
  const Model model = load_model(std::string(kStem) + ".keras");
  const TemporaryFolder folder;
  model.save(folder / "again.keras");
  const Tensors outputs = model.predict_outputs({arrays["x0"], arrays["x1"]});
  ASSERT_EQ(outputs.size(), 17U);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor expected = arrays["p" + std::to_string(i)];
    EXPECT_EQ(outputs[i].dtype(), expected.dtype()) << i;
    EXPECT_LE(relative_error(Array(outputs[i]), Array(expected)), 1e-5) << i;
  }
  EXPECT_TRUE(same_bits(load_model(folder / "again.keras").predict_outputs({arrays["x0"], arrays["x1"]}), outputs));
}

TEST(ImageLayers, KnowTheirShapesAndRefuseWhatMakesNoSense) {
  const Symbol any_size = Input({kAny, kAny, 3});
  EXPECT_EQ(Resizing(5, 7, {.pad_to_aspect_ratio = true})(any_size).shape(), (Shape{kAny, 5, 7, 3}));
  EXPECT_EQ(RandomCrop(5, 7)(any_size).shape(), (Shape{kAny, 5, 7, 3}));
  EXPECT_EQ(RandomFlip()(any_size).shape(), any_size.shape());
  EXPECT_EQ(RandomCrop(2, 4, {.data_format = DataFormat::ChannelsFirst})(ones({3, 5, 6}), {.training = true}).shape(),
            (Shape{3, 2, 4}));
  EXPECT_TRUE(throws<ShapeError>([] { RandomFlip()(Input({28, 28})); }, {"RandomFlip", "height, width, channels"}));
  EXPECT_TRUE(throws<UsageError>([] { Resizing(0, 3); }, {"Resizing", "height is 0"}));
  EXPECT_TRUE(throws<ShapeError>([&] { Resizing(3, 1 << 30)(any_size); }, {"from 1 to 1048576"}));
  EXPECT_TRUE(throws<UsageError>([] { Resizing(2, 3, {.crop_to_aspect_ratio = true, .pad_to_aspect_ratio = true}); },
                                 {"not both"}));
}

TEST(ImageLayers, RandomFlipMirrorsAboutHalfOfTheImages) {
  const Tensor images = broadcast_to(numbered({2, 2, 1}), {400, 2, 2, 1});
  for (const auto& [mode, flipped] : {std::pair(FlipMode::Horizontal, Tensor({4}, {1, 0, 3, 2})),
                                      std::pair(FlipMode::Vertical, Tensor({4}, {2, 3, 0, 1})),
                                      std::pair(FlipMode::HorizontalAndVertical, Tensor({4}, {3, 2, 1, 0}))}) {
    const RandomFlip layer(mode, {.seed = 1});
    const Tensor rows = reshape(layer(images, {.training = true}), {400, 4});
    const auto count = [&](const Tensor& pixels) { return sum(all(equal(rows, pixels), 1)).item(); };
    EXPECT_NEAR(count(flipped), 200, 40);
    EXPECT_EQ(count(flipped) + count(arange(4)), 400);
    EXPECT_TRUE(same_bits(layer(images), images));
  }
}

TEST(ImageLayers, RandomCropReachesEveryPlaceInAReplayedStep) {
  const Tensor images = numbered({2, 4, 5, 1});
  const RandomCrop eager(3, 3, {.seed = 2});
  const RandomCrop replayed(3, 3, {.seed = 2});
  const CompiledStep step = compile_step([&](TensorList x) { return Tensors{replayed(x, {.training = true})}; });
  std::set<int64_t> corners;
  for (int i = 0; i < 40; ++i) {
    const Tensor crop = step(images)[0];
    EXPECT_TRUE(same_bits(crop, eager(images, {.training = true})));
    const int64_t corner = crop.to_vector<int64_t>().front();
    EXPECT_TRUE(
        same_bits(crop, slice(slice(images, 1, {corner / 5, corner / 5 + 3}), 2, {corner % 5, corner % 5 + 3})));
    corners.insert(corner);
  }
  EXPECT_EQ(corners, (std::set<int64_t>{0, 1, 2, 5, 6, 7}));
  EXPECT_GE(step.replays(), 38);
}

TEST(ImageLayers, RandomCropResizesTheCentreInPredictionAndWhereItCannotCut) {
  const Tensor images = numbered({2, 4, 7, 3});
  EXPECT_TRUE(same_bits(RandomCrop(3, 3)(images), Resizing(3, 3, {.crop_to_aspect_ratio = true})(images)));
  EXPECT_TRUE(same_bits(RandomCrop(5, 6)(images, {.training = true}), RandomCrop(5, 6)(images)));
}

TEST(ImageLayers, GoOnWithTheSameDrawsAfterLoading) {
  const Symbol input = Input({6, 6, 1});
  const Model model(input, RandomCrop(2, 2)(RandomFlip()(input)));
  const Tensor images = numbered({8, 6, 6, 1});
  model(images, {.training = true});
  const TemporaryFolder folder;
  model.save(folder / "model.keras");
  EXPECT_TRUE(
      same_bits(load_model(folder / "model.keras")(images, {.training = true}), model(images, {.training = true})));
}

}  // namespace
}  // namespace trainer::test
