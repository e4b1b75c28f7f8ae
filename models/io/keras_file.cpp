// A .keras file is a zip archive of metadata.json, config.json and model.weights.h5. What Keras does not save but an
// exact resumption needs goes in the weights file, under "trainer/", where Keras does not look. A vocabulary is one
// more member of the archive.

#include <algorithm>

#include "core/tensor_state.h"
#include "core/warning.h"
#include "data/numpy/zip.h"
#include "dist/agreement.h"
#include "models/config/json.h"
#include "models/io/formats.h"
#include "models/training/optimizer_state.h"
#include "models/training/training.h"

namespace trainer {
namespace {

constexpr const char* kMetadata = "metadata.json";
constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.weights.h5";
constexpr const char* kVocabulary = "trainer_vocabulary.json";

/// The release whose format is written.
constexpr const char* kKerasVersion = "3.15.1";

// Keras packs nothing. Weights that someone has packed since shrink little, unless they are all zeros.
constexpr uint64_t kMostPackingRatio = 100;
constexpr uint64_t kAnyRatioBytes = uint64_t{64} << 20;

class Archive {
 public:
  explicit Archive(const std::string& path)
      : bytes_(numpy::FileSource(path).remaining()), zip_(numpy::open_archive(path)) {}

  bool contains(const char* name) const { return zip_name_locate(zip_.get(), name, 0) >= 0; }

  /// As bytes on the CPU.
  Tensor member(const char* name, uint64_t most_bytes = INT64_MAX) const {
    zip_stat_t entry;
    if (zip_stat(zip_.get(), name, 0, &entry) != 0)
      fail<FileError>("it is a zip archive with no {}, and so not a Keras model", name);
    try {
      if (entry.size > most_bytes) fail<FileError>("it has {} bytes, over the limit of {}", entry.size, most_bytes);
      if (entry.size > kAnyRatioBytes && entry.size / kMostPackingRatio > entry.comp_size) {
        fail<FileError>("it unpacks from {} bytes to {}, over the limit of {} to 1", entry.comp_size, entry.size,
                        kMostPackingRatio);
      }
      numpy::MemberSource source(zip_.get(), entry, bytes_);
      Tensor content = empty({source.remaining()}, DType::UInt8, Device::cpu());
      if (entry.size > 0) source.read({host_elements(content), entry.size});
      source.verify_end();
      return content;
    } catch (const numpy::UnusableArray&) {
      fail<FileError>("{}: it is encrypted, or packed by a method other than deflate", name);
    } catch (Error& error) {
      error.add_context(name);
      throw;
    }
  }

  Config json(const char* name) const {
    const HostCopy text(member(name, kMostJsonBytes));
    return parse_json({reinterpret_cast<const char*>(text.bytes.data()), text.bytes.size()});
  }

 private:
  int64_t bytes_;
  numpy::Archive zip_;
};

/// Random streams, carried states and the place in the sequence of shuffles.
class RunningState {
 public:
  RunningState(const Model& model, const WeightLayout& layout) : training_(model.training()) {
    for (const WeightLayout::Place& place : layout.places()) {
      int number = 0;
      for (const RandomStream& stream : place.layer->random_streams())
        add(fmt::format("trainer/{}/random/{}", place.path, number++), stream);
      for (const Tensor& state : place.layer->carried_state())
        arrays_.push_back({fmt::format("trainer/{}/state/{}", place.path, number++), state});
    }
    if (training_ == nullptr) return;
    add("trainer/shuffles", training_->shuffles());
    epochs_ = full({}, training_->epochs_run(), DType::Int64);
    arrays_.push_back({"trainer/epochs", epochs_});
  }

  const NamedTensors& arrays() const { return arrays_; }

  void read(const ArrayStore& store, bool with_streams) const {
    NamedTensors present = arrays_;
    std::erase_if(present, [&](const NamedTensor& array) { return !store.contains(array.name); });
    read_into(store, present);
    if (!with_streams) return;
    for (const auto& [stream, position] : streams_) stream.set_position(position);
    if (training_ != nullptr) training_->set_epochs_run(epochs_.item<int64_t>());
  }

 private:
  void add(const std::string& name, const RandomStream& stream) {
    arrays_.push_back({name, streams_.emplace_back(stream, stream.position()).second});
  }

  Training* training_;
  Tensor epochs_;
  NamedTensors arrays_;
  std::vector<std::pair<RandomStream, Tensor>> streams_;
};

Hdf5Image weights_image(const WeightLayout& layout, const NamedTensors& more = {}) {
  NamedTensors arrays = layout.by_path();
  arrays.insert(arrays.end(), more.begin(), more.end());
  std::vector<std::string> groups;
  for (const WeightLayout::Place& place : layout.places()) groups.push_back(place.path + "/vars");
  return {arrays, groups};
}

void read_weights(const ArrayStore& store, const WeightLayout& layout, bool all_or_none) {
  const NamedTensors targets = layout.by_path();
  check_fit(store, targets);
  check_none_left(store, targets);
  read_into(store, targets, all_or_none);
}

/// Weights go by position. Keras also notes the layers' names, and the same names in other places are suspect.
void warn_if_names_are_swapped(const Hdf5File& file, const WeightLayout& layout) {
  std::vector<std::string> theirs;
  std::vector<std::string> ours;
  for (const WeightLayout::Place& place : layout.places()) {
    const std::vector<std::string> name = file.texts(place.path + "/vars", "name");
    if (name.empty() || place.path.empty() || place.path.ends_with("/cell")) continue;
    theirs.push_back(name[0]);
    ours.push_back(place.layer->name());
  }
  const auto [their, our] = std::mismatch(theirs.begin(), theirs.end(), ours.begin());
  if (their != theirs.end() && std::is_permutation(their, theirs.end(), our))
    warn(fmt::format("load_weights goes by the layers' order, and gave '{}' the weights saved from '{}'.", *our,
                     *their));
}

}  // namespace

Config keras_config(const Model& model) {
  Problems problems;
  Config object = write_model(model, problems);
  object.set("compile_config", write_compile(model, problems));
  report(problems, "save_weights can still save the weights.");
  return object;
}

void save_keras(const Model& model, AtomicFile& file) {
  const std::string config = to_string(keras_config(model));
  LayerOrder order(&model.definition());
  const WeightLayout layout(model, order);
  NamedTensors more = RunningState(model, layout).arrays();
  if (const CompileOptions* options = model.compile_options()) {
    const NamedTensors variables = optimizer_variables(options->optimizer, layout.trainable_weights());
    more.insert(more.end(), variables.begin(), variables.end());
  }
  const std::string metadata =
      to_string(Config::object().set("keras_version", kKerasVersion).set("saved_by", "libtrainer"));
  const Hdf5Image weights = weights_image(layout, more);
  numpy::TextSource metadata_source(metadata);
  numpy::TextSource config_source(config);
  numpy::TextSource weights_source(weights.bytes());
  std::vector<numpy::NewMember> members{
      {kMetadata, &metadata_source}, {kConfig, &config_source}, {kWeights, &weights_source}};
  const std::optional<Vocabulary> vocabulary = vocabulary_of(model);
  const std::string categories = vocabulary ? vocabulary_json(*vocabulary) : "";
  numpy::TextSource vocabulary_source(categories);
  if (vocabulary) members.push_back({kVocabulary, &vocabulary_source});
  numpy::write_archive(file.temporary_path(), members);
}

Model load_keras(const std::string& path, const LoadOptions& options) {
  const Archive archive(path);
  Config object = archive.json(kConfig);
  const FileOrigin origin = origin_of(archive.json(kMetadata)["keras_version"].text);
  const HostCopy image(archive.member(kWeights));
  const Hdf5File store(image.bytes);

  LayerOrder order;
  Config settings = options.compile ? object["compile_config"] : Config();
  if (!options.optimizer && !settings.items.empty()) settings.set("optimizer", "rmsprop");
  Model model = build_model(std::move(object), std::move(settings), origin, store, order);
  const WeightLayout layout(model, order);
  read_weights(store, layout, false);
  if (archive.contains(kVocabulary)) set_vocabulary(model, read_vocabulary(archive.json(kVocabulary)));
  RunningState(model, layout).read(store, options.random_state);
  if (const CompileOptions* compiled = model.compile_options(); compiled != nullptr && options.optimizer) {
    std::vector<std::string> names;
    while (store.contains(fmt::format("optimizer/vars/{}", names.size())))
      names.push_back(fmt::format("optimizer/vars/{}", names.size()));
    if (origin.major < 3 && !names.empty())
      names.insert(names.begin() + 1, compiled->optimizer.state().schedule ? 0 : 1, "");
    read_optimizer_variables(store, names, compiled->optimizer, layout.trainable_weights());
  }
  return model;
}

void load_keras_weights(const Model& model, const std::string& path) {
  const HostCopy image(Archive(path).member(kWeights));
  load_h5_weights(model, Hdf5File(image.bytes));
}

void save_h5_weights(const Model& model, AtomicFile& file) {
  LayerOrder order(&model.definition());
  const Hdf5Image image = weights_image(WeightLayout(model, order));
  file.append(std::as_bytes(std::span(image.bytes())));
}

void load_h5_weights(const Model& model, const Hdf5File& file) {
  LayerOrder order(&model.definition());
  const WeightLayout layout(model, order);
  read_weights(file, layout, true);
  warn_if_names_are_swapped(file, layout);
}

}  // namespace trainer
