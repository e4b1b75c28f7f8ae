#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/dataset.h"
#include "trainer/tensor.h"

namespace trainer {

/// Each value is its number of channels.
enum class ColorMode : uint8_t { Grayscale = 1, Rgb = 3, Rgba = 4 };

struct ImageOptions {
  /// Give both, and images are resized bilinearly as by the layer Resizing. Otherwise they keep their size.
  int64_t height = 0;
  int64_t width = 0;
  ColorMode color_mode = ColorMode::Rgb;
  /// Resizes the largest central part that has the wanted proportions, and so distorts nothing.
  bool crop_to_aspect_ratio = false;
};

/// Reads a PNG or JPEG file, whatever its name, and turns it upright as its EXIF data says: uint8 [height, width,
/// channels] on the CPU. Throws a FileError if it cannot.
Tensor load_image(const std::string& path, const ImageOptions& options = {});

/// Each element is an image as `load_image` gives it and its class, an int32 scalar.
struct ImageDataset : Dataset {
  /// The folders' names, sorted. A class is its place here.
  std::vector<std::string> class_names;
  /// The file of each element, before any shuffling.
  std::vector<std::string> paths;
  /// That of every image: [height, width, channels].
  Shape image_shape;
};

/// `folder` has a folder for each class, with .png, .jpg and .jpeg files at any depth. Unless `options` gives a size,
/// all must have that of the first.
ImageDataset image_dataset(const std::string& folder, const ImageOptions& options = {});

/// Whether it ends in .png, .jpg, .jpeg, .jpe or .jfif, in any letter case.
bool has_image_extension(const std::string& path);

/// The PNG and JPEG files that lie directly in `folder`, sorted. It warns of images in other formats.
std::vector<std::string> image_files(const std::string& folder);

}  // namespace trainer
