// Tells two kinds of image apart with a convolutional network. The images lie in memory, or stream from HDF5 files.

#include <trainer/hdf5.h>
#include <trainer/zoo.h>

#include <filesystem>
#include <iostream>

#include "command_line.h"

using namespace trainer;

namespace {

constexpr double kValidationShare = 0.2;

/// The command line's wishes beyond those of every example. A number below 0 was not given.
struct Folders {
  std::vector<std::string> paths{"", ""};
  std::string array;
  int64_t workers = -1;
  int64_t patience = 3;
  int64_t generate = -1;
  int64_t gzip = 0;
};

/// Channels-first camera images, each a noisy spot at a random place: long and thin for a positive, else round.
Tensor draw_images(const Tensor& labels) {
  const Shape each{labels.dim(0), 1, 1, 1};
  const Tensor is_long = reshape(labels, each);
  const Tensor down = reshape(arange(100), {100, 1}) - random_uniform(each, 35, 65);
  const Tensor across = arange(100) - random_uniform(each, 35, 65);
  const Tensor spot = exp(-square(down / where(is_long, 4.0, 8.0)) - square(across / where(is_long, 16.0, 8.0)));
  return spot + random_normal(spot.shape(), 0, 0.3F);
}

LabelledData generate() {
  const Tensor labels = random_integers({320, 1}, 0, 2);
  return {{draw_images(labels)}, labels};
}

void write_folders(const Folders& folders) {
  constexpr int64_t kImagesPerFile = 500;
  for (const std::string& path : folders.paths) {
    std::filesystem::create_directories(path);
    if (!std::filesystem::is_empty(path))
      throw UsageError("--generate writes only to empty folders, but " + path + " is not");
  }
  if (std::filesystem::equivalent(folders.paths[0], folders.paths[1]))
    throw UsageError("--dirs needs two different folders");
  for (const int label : {0, 1}) {
    for (int64_t first = 0; first < folders.generate; first += kImagesPerFile) {
      const Tensor images = draw_images(full({std::min(kImagesPerFile, folders.generate - first)}, label));
      save_hdf5(folders.paths[label] + "/run" + std::to_string(first / kImagesPerFile) + ".h5",
                {{folders.array.empty() ? "x0" : folders.array, images}},
                {.gzip_level = static_cast<int>(folders.gzip)});
    }
    std::cout << "Wrote " << folders.generate << " images to " << folders.paths[label] << '\n';
  }
}

Model make_model(const Shape& image, DataFormat format) {
  Model model = zoo::telescope_cnn({.image = image, .data_format = format});
  model.summary();
  model.distribute(chosen_strategy());
  model.compile({.optimizer = Adam(), .loss = BinaryCrossentropy(), .metrics = {Accuracy(), Precision(), Recall()}});
  return model;
}

void train_in_memory(const Run& run) {
  const LabelledData data = run.data ? *run.data : generate();
  const Tensor images = data.inputs[0].rank() == 3 ? expand_dims(data.inputs[0], 3) : data.inputs[0];
  make_model(images.shape().slice(1), run.data ? DataFormat::ChannelsLast : DataFormat::ChannelsFirst)
      .fit(images, data.labels, run.options);
}

void train_from_folders(const Run& run, const Folders& folders) {
  std::string array = folders.array;
  if (array.empty()) {
    const std::vector<std::string> names = hdf5_names(folders.paths[0]);
    array = names.size() == 1 ? names[0] : "x0";
  }
  const Dataset all = hdf5_class_dataset(folders.paths, {array});
  Shape image = all.read().next().value()[0].shape();
  const bool lacks_channels = image.rank() == 2;
  if (lacks_channels) image.push_back(1);
  // No image is so few pixels high, so such a first axis holds the channels.
  const bool channels_first = !lacks_channels && image.rank() == 3 && image[0] <= 4;

  const auto feed = [&](Dataset rows) {
    if (lacks_channels) {
      rows = rows.map_on_device(
          [](TensorList batch) {
            return Tensors{expand_dims(batch[0], 3), batch[1]};
          },
          {.replayable = true});
    }
    return folders.workers < 0 ? rows : rows.prefetch({.workers = static_cast<int>(folders.workers)});
  };
  FitOptions options = run.options;
  Dataset training = all;
  if (!options.validation_data) {
    const auto parts = all.split(kValidationShare);
    training = parts.first;
    options.validation_dataset = feed(parts.second);
  }
  options.callbacks.push_back(EarlyStopping({.patience = folders.patience, .restore_best_weights = true}));
  make_model(image, channels_first ? DataFormat::ChannelsFirst : DataFormat::ChannelsLast).fit(feed(training), options);
}

}  // namespace

int main(int argc, char** argv) {
  Folders folders;
  const auto train = [&](const Run& run) {
    if (folders.paths[0].empty()) return train_in_memory(run);
    if (run.data) throw UsageError("give --data or --dirs, but not both");
    folders.generate > 0 ? write_folders(folders) : train_from_folders(run, folders);
  };
  return run_example(
      argc, argv,
      {.description = "Trains a CNN. x0: (rows, height, width, channels), y: 0 or 1, (rows, 1).",
       .inputs = 1,
       .epochs = 10,
       .train = train,
       .more_options = {{.name = "--dirs",
                         .help = "The folders of .h5 files of class 0 and of class 1. A fifth validates.",
                         .texts = &folders.paths},
                        {.name = "--x",
                         .help = "The images' path in each file. By default its only array, or x0.",
                         .text = &folders.array,
                         .needs = "--dirs"},
                        {.name = "--workers",
                         .help = "Threads that read ahead",
                         .count = &folders.workers,
                         .least = 0,
                         .most = 256,
                         .needs = "--dirs"},
                        {.name = "--patience",
                         .help = "Stops after that many epochs with no better validation loss",
                         .count = &folders.patience,
                         .least = 0,
                         .needs = "--dirs"},
                        {.name = "--generate",
                         .help = "Writes that many images to each folder, and ends",
                         .count = &folders.generate,
                         .needs = "--dirs"},
                        {.name = "--gzip",
                         .help = "Compresses them, from 1 to 9",
                         .count = &folders.gzip,
                         .most = 9,
                         .needs = "--generate"}}});
}
