#include <trainer/images.h>

#include <algorithm>
#include <filesystem>

#include "output.h"
#include "sources.h"

using namespace trainer;

namespace {

/// The vocabulary's name for the classes' folders.
constexpr const char* kClasses = "class";

ImageOptions options_for(const Model& model) {
  const Symbols& inputs = model.input_symbols();
  Shape shape = inputs[0].shape();
  if (shape.rank() == 3) shape.push_back(1);
  if (inputs.size() != 1 || shape.rank() != 4 || (shape[3] != 1 && shape[3] != 3 && shape[3] != 4))
    throw WrongUsage("images need a model with one input of height, width and 1, 3 or 4 channels, but it takes " +
                     list_of(inputs));
  const bool has_size = shape[1] != kAny && shape[2] != kAny;
  return {.height = has_size ? shape[1] : 0,
          .width = has_size ? shape[2] : 0,
          .color_mode = static_cast<ColorMode>(shape[3])};
}

/// The images that are given as files, or that lie in a folder with no classes.
Paths loose_images(const Request& request) {
  if (request.paths.size() > 1 || !std::filesystem::is_directory(request.paths[0])) return request.paths;
  const Paths entries = entries_of(request.paths[0]);
  if (std::any_of(entries.begin(), entries.end(), [](const auto& path) { return std::filesystem::is_directory(path); }))
    return {};
  return image_files(request.paths[0]);
}

/// With the ids that `classes` gives, whichever of them this folder has.
Dataset relabelled(const ImageDataset& images, const std::vector<std::string>& classes, const std::string& folder) {
  if (images.class_names == classes) return images;
  std::vector<int32_t> ids;
  for (const std::string& name : images.class_names) {
    ids.push_back(static_cast<int32_t>(std::find(classes.begin(), classes.end(), name) - classes.begin()));
    if (ids.back() == std::ssize(classes)) {
      throw FileError((folder + " has the class '")
                          .append(name)
                          .append("', which the model was not trained on. Its classes are: ") +
                      joined(classes));
    }
  }
  return images.map([ids](TensorList element) -> Tensors {
    return {element[0], Tensor({}, std::vector{ids[element[1].item<int32_t>()]})};
  });
}

}  // namespace

Data read_images(const Request& request) {
  const ImageOptions options = options_for(request.model);
  const bool is_labelled = request.arguments.is_labelled();
  if (!request.arguments.x.empty() || !request.arguments.y.empty())
    throw WrongUsage("images need no --x or --y: their folders' names are the labels");
  Paths files = loose_images(request);
  if (is_labelled && !files.empty())
    throw WrongUsage(request.option + " needs one folder that holds a folder of images for each class");

  Data data{.may_be_sorted = true};
  if (!files.empty()) {
    data.dataset = Dataset::from_index(std::ssize(files),
                                       [=](int64_t index) -> Tensors { return load_image(files[index], options); });
  } else {
    const ImageDataset images = image_dataset(request.paths[0], options);
    files = images.paths;
    if (is_labelled) {
      data.vocabulary = request.vocabulary.value_or(Vocabulary());
      data.vocabulary->outputs.assign(request.model.output_symbols().size(), kClasses);
      const auto [classes, is_new] = data.vocabulary->categories.try_emplace(kClasses, images.class_names);
      data.dataset = relabelled(images, classes->second, request.paths[0]);
      if (is_new) note("The classes, from id 0: " + joined(images.class_names));
    } else {
      data.dataset = images;
    }
  }
  data.files = files;
  data.origins = {"file", files};
  data.origin_of = [files](int64_t row) { return files.at(row); };
  return data;
}
