#include "trainer/files.h"

#include <algorithm>
#include <charconv>

#include "data/numpy/header.h"
#include "dist/agreement.h"
#include "models/config/keras2.h"
#include "models/io/formats.h"

namespace trainer {
namespace {

/// For what a layer keeps beside its weights, and so that a small misfit gets the error that names the array.
constexpr int64_t kSpareElements = int64_t{1} << 24;

/// Runs `action`, and puts the call and the path before an error. Whatever a file's content causes is a FileError.
template <class Action>
auto with_file(std::string_view call, const std::string& path, const Action& action) {
  const std::string context = fmt::format("{}: '{}'", call, path);
  try {
    return action();
  } catch (const ShapeError& error) {
    fail<FileError>("{}: {}", context, error.what());
  } catch (const UsageError& error) {
    fail<FileError>("{}: {}", context, error.what());
  } catch (Error& error) {
    error.add_context(context);
    throw;
  } catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: there is not enough memory for it", context);
  }
}

std::string first_bytes(const std::string& path) { return numpy::FileSource(path).read_text(kHdf5Magic.size()); }

}  // namespace

FileOrigin origin_of(const std::string& version, const std::string& backend) {
  FileOrigin origin{.major = 0, .backend = backend};
  const char* end = version.data() + version.size();
  const char* dot = std::from_chars(version.data(), end, origin.major).ptr;
  if (dot != end) std::from_chars(dot + 1, end, origin.minor);
  if (origin.major < 2) fail<FileError>("its keras_version is '{}', but only Keras 2 and later are supported", version);
  origin.is_tf_keras = origin.major == 2 && (origin.minor >= 4 || version.ends_with("-tf"));
  return origin;
}

void report(Problems problems, std::string_view advice) {
  constexpr size_t kMostListed = 200;
  std::set<std::string> seen;
  std::erase_if(problems, [&](const std::string& problem) { return !seen.insert(problem).second; });
  if (problems.empty()) return;
  std::string text = problems.size() == 1 ? "" : fmt::format("there are {} problems:", problems.size());
  for (size_t i = 0; i < std::min(problems.size(), kMostListed); ++i)
    text += (text.empty() ? "" : "\n  ") + problems[i];
  fail<FileError>("{}{}{}", text, advice.empty() ? "" : "\n", advice);
}

Model build_model(Config object, Config settings, const FileOrigin& origin, const ArrayStore& store,
                  LayerOrder& order) {
  normalize(object, origin);
  normalize(settings, origin);
  int64_t elements = kSpareElements;
  for (const auto& [name, shape] : store.shapes()) elements += shape.elements();
  const WeightBudget budget(elements);

  Problems problems;
  const std::optional<Model> model = read_model(object, origin, order, problems);
  const bool model_is_sound = problems.empty();
  const std::vector<std::string> outputs = output_names(object);
  const std::optional<CompileOptions> options =
      read_compile(upgrade_compile(std::move(settings), outputs.size(), origin), outputs, problems);
  report(problems, model_is_sound ? "The model itself loads with .compile = false." : "");
  if (!model) fail<FileError>("its config describes no model");
  if (options) model->compile(*options);
  return *model;
}

void check_ending(const std::string& path, bool weights_only) {
  if (!weights_only && !path.ends_with(".keras"))
    fail<UsageError>("save: the path '{}' must end in .keras. For the weights alone, call save_weights.", path);
  if (weights_only && !path.ends_with(".weights.h5") && !path.ends_with(".safetensors"))
    fail<UsageError>("save_weights: the path '{}' must end in .weights.h5 or .safetensors", path);
}

void save_model(const Model& model, const std::string& path, bool weights_only, Seconds time_limit) {
  check_ending(path, weights_only);
  const std::string_view call = weights_only ? "save_weights" : "save";
  const auto write = !weights_only ? save_keras : path.ends_with(".h5") ? save_h5_weights : save_safetensors;
  on_rank_0(fmt::format("{}, which every process must call", call), time_limit, [&] {
    with_file(call, path, [&] {
      AtomicFile file(path);
      write(model, file);
      file.commit();
    });
  });
}

void Model::load_weights(const std::string& path) const {
  with_file("load_weights", path, [&] {
    const std::string start = first_bytes(path);
    if (numpy::is_zip(start)) return load_keras_weights(*this, path);
    if (start != kHdf5Magic) return load_safetensors(*this, path);
    const Hdf5File file(path);
    is_legacy(file) ? load_legacy_weights(*this, file) : load_h5_weights(*this, file);
  });
}

Model load_model(const std::string& path, const LoadOptions& options) {
  return with_file("load_model", path, [&] {
    const std::string start = first_bytes(path);
    if (numpy::is_zip(start)) return load_keras(path, options);
    if (start == kHdf5Magic) return load_legacy(Hdf5File(path), options);
    if (start.empty()) fail<FileError>("it is empty. Save or copy it again.");
    fail<FileError>("it is neither a .keras archive nor an HDF5 file.{}",
                    path.ends_with(".safetensors") ? " For weights alone, build the model and call load_weights." : "");
  });
}

}  // namespace trainer
