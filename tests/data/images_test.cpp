#include <trainer/images.h>
#include <trainer/numpy.h>
#include <trainer/ops.h>
#include <trainer/ops/image.h>

#include "tests/data/scratch_file.h"
#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

namespace fs = std::filesystem;

std::string fixture(const std::string& name) { return TRAINER_SOURCE_DIR "/tests/data/fixtures/images/" + name; }

testing::AssertionResult refused(const std::string& bytes, std::string_view cause) {
  const ScratchFile file(bytes);
  return throws<FileError>([&] { load_image(file.path()); }, {"load_image", file.path(), cause});
}

TEST(Images, HavePillowsValuesInEveryColorMode) {
  const auto expected = load_npz(TRAINER_SOURCE_DIR "/tests/data/fixtures/images.npz");
  ASSERT_EQ(expected.names().size(), 21U);
  for (const std::string& name : expected.names()) {
    for (const auto& [mode, channels] :
         {std::pair(ColorMode::Rgb, Range{0, 3}), std::pair(ColorMode::Rgba, Range{0, 4}),
          std::pair(ColorMode::Grayscale, Range{4, 5})}) {
      EXPECT_TRUE(same_bits(load_image(fixture(name), {.color_mode = mode}), slice(expected[name], 2, channels)))
          << name;
    }
  }
}

TEST(Images, AreResizedAsByTheOperation) {
  for (const ColorMode mode : {ColorMode::Grayscale, ColorMode::Rgb, ColorMode::Rgba}) {
    const Tensor whole = expand_dims(load_image(fixture("rgba.png"), {.color_mode = mode}), 0);
    const Tensor stretched = load_image(fixture("rgba.png"), {16, 3, mode});
    EXPECT_LE(max(abs(stretched - resize_images(whole, {16, 3}))).item(), 0.501);
    const Tensor cropped = load_image(fixture("rgba.png"), {5, 5, mode, true});
    EXPECT_LE(max(abs(cropped - resize_images(slice(whole, 2, {1, 8}), 5))).item(), 0.501);
  }
  EXPECT_TRUE(throws<UsageError>([] { load_image(fixture("l.png"), {.height = 3}); }, {"Give both"}));
}

TEST(Images, RefuseAFileCutAnywhere) {
  for (const char* name : {"rgb.jpg", "progressive.jpg", "palette.png", "interlaced_16_bit.png"}) {
    const std::string whole = file_bytes(fixture(name));
    for (size_t size = 4; size < whole.size(); ++size)
      EXPECT_TRUE(refused(whole.substr(0, size), "cut off")) << name << size;
  }
}

TEST(Images, NeverMisreadAPngFileNorCrashOnAJpegFileWithOneByteChanged) {
  for (const std::string name : {"palette.png", "turned_6.jpg"}) {
    const std::string sound = file_bytes(fixture(name));
    const Tensor expected = load_image(fixture(name));
    size_t refusals = 0;
    for (size_t i = 0; i < sound.size(); ++i) {
      std::string bytes = sound;
      bytes[i] = static_cast<char>(bytes[i] ^ (1 << i % 8));
      try {
        const Tensor image = load_image(ScratchFile(bytes).path());
        EXPECT_TRUE(name.ends_with(".jpg") || same_bits(image, expected)) << i;  // JPEG has no checksum.
      } catch (const FileError&) {
        ++refusals;
      }
    }
    EXPECT_GT(refusals, 20U) << name;
  }
}

TEST(Images, RefuseAnAbsurdSizeBeforeTheyAllocate) {
  std::string bytes = file_bytes(fixture("rgb.jpg"));
  bytes.replace(bytes.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  const int64_t allocations = memory_use().allocations;
  EXPECT_TRUE(refused(bytes, "a height of 60000 and a width of 60000 are over the limit"));
  EXPECT_EQ(memory_use().allocations, allocations);
}

TEST(Images, SayWhatElseAFileIs) {
  EXPECT_TRUE(refused("", "empty"));
  EXPECT_TRUE(refused("RIFF....WEBP", "WebP"));
  EXPECT_TRUE(refused("hello", "PNG or JPEG"));
}

class ImageFolders : public testing::Test {
 protected:
  void put(const std::string& name, const std::string& bytes) {
    fs::create_directories(fs::path(folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  TemporaryFolder folder_;
};

TEST_F(ImageFolders, GiveSortedClassesAndSkipStrayFiles) {
  put("dog/b.JPG", file_bytes(fixture("rgb.jpg")));
  put("dog/a/deep.jpeg", file_bytes(fixture("cmyk.jpg")));
  put("cat/z.png", file_bytes(fixture("l.png")));
  for (const char* stray :
       {".DS_Store", "cat/._z.png", "dog/Thumbs.db", "notes.txt", ".ipynb_checkpoints/x.png", "__MACOSX/x.png"})
    put(stray, "stray");
  fs::create_directory_symlink(folder_.path(), folder_ / "cat/loop");

  testing::internal::CaptureStderr();
  const ImageDataset images = image_dataset(folder_.path());
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(images.class_names, (std::vector<std::string>{"cat", "dog"}));
  EXPECT_EQ(images.paths, (std::vector{folder_ / "cat/z.png", folder_ / "dog/b.JPG", folder_ / "dog/a/deep.jpeg"}));
  EXPECT_EQ(images.image_shape, (Shape{7, 10, 3}));
  const Tensors batch = *images.batch(3).prefetch({.workers = 2}).begin();  // Decoded in other threads.
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(same_bits(select(batch[0], 0, i), load_image(images.paths[i])));
  EXPECT_TRUE(same_bits(batch[1], Tensor({3}, std::vector<int32_t>{0, 1, 1})));
}

TEST_F(ImageFolders, NeedASizeForMixedSizes) {
  put("a/wide.png", file_bytes(fixture("rgb.png")));
  put("b/tall.png", file_bytes(fixture("turned_6.png")));
  EXPECT_TRUE(throws<ShapeError>([&] { image_dataset(folder_.path()).batch(2).begin(); },
                                 {"b/tall.png", "(10, 7, 3)", "a/wide.png", "Give a height and a width"}));
  EXPECT_EQ((*image_dataset(folder_.path(), {4, 6}).batch(2).begin())[0].shape(), (Shape{2, 4, 6, 3}));
}

TEST_F(ImageFolders, SayWhatIsMissingOrLeftOut) {
  EXPECT_TRUE(throws<FileError>([&] { image_dataset(folder_ / "absent"); }, {"absent", "No such file"}));
  put("loose.png", file_bytes(fixture("l.png")));
  EXPECT_TRUE(throws<FileError>([&] { image_dataset(folder_.path()); }, {"a folder for each class"}));
  put("a/other.gif", "GIF89a");
  put("b/good.png", file_bytes(fixture("l.png")));
  put("b/short.png", file_bytes(fixture("l.png")).substr(0, 60));
  testing::internal::CaptureStderr();
  const ImageDataset images = image_dataset(folder_.path());
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_NE(warnings.find("1 of the classes have no images"), std::string::npos) << warnings;
  EXPECT_NE(warnings.find("2 images are left out"), std::string::npos) << warnings;
  EXPECT_EQ((*images.begin())[1].item(), 1);
  EXPECT_TRUE(throws<FileError>([&] { images.batch(2).begin(); }, {"b/short.png", "cut off"}));
}

}  // namespace
}  // namespace trainer::test
