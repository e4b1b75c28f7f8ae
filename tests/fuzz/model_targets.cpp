#include <cstring>
#include <filesystem>
#include <fstream>

#include "data/numpy/source.h"
#include "dist/agreement.h"
#include "models/config/json.h"
#include "models/io/formats.h"
#include "models/io/safetensors.h"
#include "tests/fuzz/target.h"
#include "trainer/trainer.h"

namespace trainer::fuzz {
namespace {

namespace fs = std::filesystem;

std::string bytes_of(uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

/// The structure check, and then the HDF5 library on whatever the check lets through.
void parse_hdf5_structure(std::string_view input) {
  const Hdf5File file(std::as_bytes(std::span(input)));
  for (const auto& [name, shape] : file.shapes()) file.read(name, DType::Float32);
  file.texts("", "keras_version");
}

void parse_model_file(std::string_view input) { load_model(file_with(input)); }

/// A model's config.json with a "keras_version" beside its other keys, or a vocabulary.
void parse_keras_config(std::string_view input) {
  struct NoArrays : ArrayStore {
    Tensor read(const std::string& name, DType /*dtype*/) const override { throw std::out_of_range(name); }
  };
  const Config object = parse_json(input);
  attempt([&] { read_vocabulary(object); });
  LayerOrder order;
  const Model model =
      build_model(object, object["compile_config"], origin_of(object["keras_version"].text), NoArrays(), order);
  WeightLayout(model, order).by_path();
  keras_config(model);
}

void parse_safetensors(std::string_view input) {
  std::string file(input);
  view_safetensors(file);
}

std::string mutate_safetensors(std::string_view input, std::minstd_rand& random) {
  numpy::TextSource source(input);
  uint64_t length = 0;
  source.read(std::as_writable_bytes(std::span(&length, 1)));
  const std::string header = mutate_json(source.read_text(std::min(length, input.size())), random);
  return bytes_of(header.size()) + header + source.read_text(INT64_MAX);
}

/// A run that has some of every kind of state, and saves in the middle of its second epoch.
struct SmallRun {
  SmallRun() {
    fs::remove_all(folder);
    fs::create_directory(folder);
  }

  void fit() const {
    set_seed(1);
    const Model model = Sequential(Input({2}), {Dropout(0.5), Dense(1)});
    model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {MeanAbsoluteError()}});
    FitOptions options{.epochs = 2, .batch_size = 2, .verbose = false};
    options.callbacks = {EarlyStopping({.monitor = "loss", .patience = 9, .restore_best_weights = true})};
    options.checkpoint = {.folder = folder, .every = 4};
    model.fit(ones({6, 2}), ones({6, 1}), options);
  }

  const fs::path folder = fs::temp_directory_path() / "trainer_fuzz_checkpoints";
  const fs::path checkpoint = folder / "step-000000004.safetensors";
};

std::string make_checkpoint() {
  const SmallRun run;
  run.fit();
  return numpy::FileSource(run.checkpoint).read_text(INT64_MAX);
}

/// The checksum is put right, or nothing would get past it.
void parse_checkpoint(std::string_view input) {
  input.remove_suffix(std::min(input.size(), sizeof(uint64_t)));
  const SmallRun run;
  std::ofstream(run.checkpoint, std::ios::binary) << input << bytes_of(checksum(std::as_bytes(std::span(input))));
  run.fit();
}

/// Sets one of the variables, most of which have 8 bytes and lie first, to a value at the end of a range.
std::string mutate_checkpoint(std::string_view input, std::minstd_rand& random) {
  constexpr auto kOdd = std::to_array<int64_t>({0, 1, 2, 3, 7, -1, INT32_MAX, int64_t{1} << 40, INT64_MAX, INT64_MIN});
  uint64_t length = 0;
  input.copy(reinterpret_cast<char*>(&length), sizeof length);
  if (random() % 3 == 0 || length >= input.size()) return mutate_safetensors(input, random);
  const size_t place = std::min(8 + length + random() % (input.size() - length) / 8 * 8, input.size());
  return std::string(input).replace(place, 8, bytes_of(kOdd[random() % kOdd.size()]));
}

const Registration kHdf5Structure("hdf5_structure", {parse_hdf5_structure});
const Registration kModelFile("model_file", {parse_model_file});
const Registration kKerasConfig("keras_config", {parse_keras_config, mutate_json});
const Registration kSafetensors("safetensors", {parse_safetensors, mutate_safetensors});
const Registration kCheckpoint("checkpoint", {parse_checkpoint, mutate_checkpoint, make_checkpoint});

}  // namespace
}  // namespace trainer::fuzz
