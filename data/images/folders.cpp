#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <filesystem>
#include <set>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "core/warning.h"
#include "data/pipeline/distinct_files.h"
#include "trainer/images.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 5> kReadExtensions{".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
constexpr std::array<std::string_view, 9> kOtherExtensions{".bmp",  ".gif",  ".webp", ".tif", ".tiff",
                                                           ".heic", ".avif", ".ppm",  ".pgm"};

bool has_extension(const fs::path& path, std::span<const std::string_view> extensions) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::find(extensions.begin(), extensions.end(), extension) != extensions.end();
}

/// Sorted by their bytes, without what systems and tools leave behind, such as ._x.jpg and .ipynb_checkpoints.
struct Listing {
  explicit Listing(const std::string& folder) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir") continue;
      (entry.is_directory() ? folders : files).push_back(entry.path());
    }
    std::sort(folders.begin(), folders.end());
    std::sort(files.begin(), files.end());
  }

  std::vector<std::string> folders;
  std::vector<std::string> files;
};

[[noreturn]] void fail_to_list(std::string_view caller, const std::string& folder, const fs::filesystem_error& error) {
  fail<FileError>("{}: '{}' cannot be listed: {}", caller, error.path1().empty() ? folder : error.path1().string(),
                  error.code().message());
}

struct Files {
  void add_images(const Listing& listing) {
    for (const std::string& file : listing.files) {
      if (has_extension(file, kOtherExtensions)) left_out.push_back(file);
      if (has_image_extension(file)) paths.push_back(file);
    }
  }

  void warn_of_left_out(std::string_view caller, std::string_view place) const {
    if (left_out.empty()) return;
    warn(fmt::format("{}: {} images are left out, such as '{}'. Only PNG and JPEG files{} are read.", caller,
                     left_out.size(), left_out.front(), place));
  }

  /// Links are followed, but no folder is entered twice.
  void add(const std::string& folder, int32_t label, std::set<std::string>& entered) {
    if (!entered.insert(fs::canonical(folder)).second) return;
    const Listing listing(folder);
    add_images(listing);
    labels.resize(paths.size(), label);
    for (const std::string& inner : listing.folders) add(inner, label, entered);
  }

  std::vector<std::string> class_names;
  std::vector<std::string> paths;
  std::vector<std::string> absolute_paths;
  std::vector<int32_t> labels;
  std::vector<std::string> left_out;
};

Files find_files(const std::string& folder) {
  Files files;
  const Listing top(folder);
  std::vector<std::string> empty_classes;
  for (const std::string& inner : top.folders) {
    const size_t before = files.paths.size();
    std::set<std::string> entered{fs::canonical(folder)};
    files.add(inner, static_cast<int32_t>(files.class_names.size()), entered);
    files.class_names.push_back(fs::path(inner).filename());
    if (files.paths.size() == before) empty_classes.push_back(inner);
  }
  if (files.paths.empty()) {
    fail<FileError>(
        "image_dataset: '{}' has no folder with PNG or JPEG files. Give the folder that holds a folder for each class.",
        folder);
  }
  pipeline::DistinctFiles distinct("image_dataset");
  for (const std::string& path : files.paths) files.absolute_paths.push_back(distinct.add(path));
  for (const std::string& file : top.files) {
    if (has_image_extension(file)) files.left_out.push_back(file);
  }
  // An empty class keeps its number, so that the classes of a training and a test folder agree.
  if (!empty_classes.empty()) {
    warn(fmt::format("image_dataset: {} of the classes have no images, such as '{}'", empty_classes.size(),
                     empty_classes.front()));
  }
  files.warn_of_left_out("image_dataset", " in a class's folder");
  return files;
}

}  // namespace

bool has_image_extension(const std::string& path) { return has_extension(path, kReadExtensions); }

std::vector<std::string> image_files(const std::string& folder) {
  Files files;
  try {
    files.add_images(Listing(folder));
  } catch (const fs::filesystem_error& error) {
    fail_to_list("image_files", folder, error);
  }
  files.warn_of_left_out("image_files", "");
  return std::move(files.paths);
}

ImageDataset image_dataset(const std::string& folder, const ImageOptions& options) {
  std::shared_ptr<const Files> files;
  try {
    files = std::make_shared<Files>(find_files(folder));
  } catch (const fs::filesystem_error& error) {
    fail_to_list("image_dataset", folder, error);
  }
  const Shape shape = load_image(files->paths.front(), options).shape();
  const auto get = [files, options, shape](int64_t index) -> Tensors {
    const Tensor image = load_image(files->absolute_paths[index], options);
    if (image.shape() != shape) {
      fail<ShapeError>(
          "image_dataset: '{}' has the shape {}, but '{}' has {}. Give a height and a width, and all are resized.",
          files->paths[index], image.shape(), files->paths.front(), shape);
    }
    const Tensor label = empty({}, DType::Int32, Device::cpu());
    std::memcpy(host_elements(label), &files->labels[index], sizeof(int32_t));
    return {image, label};
  };
  return {Dataset::from_index(std::ssize(files->paths), get), files->class_names, files->paths, shape};
}

}  // namespace trainer
