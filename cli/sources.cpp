#include "sources.h"

#include <sys/stat.h>
#include <trainer/hdf5.h>
#include <trainer/idx.h>
#include <trainer/images.h>
#include <trainer/numpy.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "output.h"

using namespace trainer;

namespace {

namespace fs = std::filesystem;

enum class Format : uint8_t { Npz, Npy, Idx, Hdf5, Table, Images, FolderOfArrays };

/// Larger .npy files are streamed.
constexpr uintmax_t kMostLoadedBytes = uintmax_t{1} << 30;

bool is_file(const std::string& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

bool is_hdf5(const std::string& path) { return extension_of(path) == ".h5" || extension_of(path) == ".hdf5"; }

/// By its first bytes, or else its name. The reader of that format says what is wrong with it.
Format format_of_file(const std::string& path) {
  std::string start(4, 'x');
  if (is_file(path)) std::ifstream(path, std::ios::binary).read(start.data(), 4);
  const std::string extension = extension_of(path);
  if (extension == ".csv" || extension == ".tsv" || extension == ".xlsx" || path.ends_with("sv.gz"))
    return Format::Table;
  if (start == "PK\3\4" || extension == ".npz") return Format::Npz;
  if (start == "\x93NUM" || extension == ".npy") return Format::Npy;
  if (start == "\x89HDF" || is_hdf5(path)) return Format::Hdf5;
  if ((start[0] == 0 && start[1] == 0) || start.starts_with("\x1F\x8B")) return Format::Idx;
  return has_image_extension(path) ? Format::Images : Format::Table;
}

/// The file in `folder` that holds the array `name`, or "".
std::string array_in(const std::string& folder, const std::string& name) {
  for (const char* ending : {"", ".npy", ".gz"}) {
    if (std::string path = fs::path(folder) / (name + ending); is_file(path)) return path;
  }
  return "";
}

Format format_of(const std::string& path, const Arguments& arguments) {
  std::error_code absent;
  if (!fs::is_directory(path, absent)) return format_of_file(path);
  const Paths entries = entries_of(path);
  if (!arguments.x.empty() && !array_in(path, arguments.x[0]).empty()) return Format::FolderOfArrays;
  if (std::any_of(entries.begin(), entries.end(), is_hdf5)) return Format::Hdf5;
  return arguments.x.empty() ? Format::Images : Format::FolderOfArrays;
}

/// Those of --x and then --y, one for each input and output.
std::vector<std::string> array_names(const Request& request, const std::function<Paths()>& present) {
  std::vector<std::string> all;
  const auto add = [&](const std::string& option, const std::vector<std::string>& names, const Symbols& symbols) {
    if (names.empty()) throw WrongUsage(option + " is required. " + request.paths[0] + " has: " + joined(present()));
    if (names.size() != symbols.size()) {
      throw WrongUsage(option + " names " + std::to_string(names.size()) + " arrays, but the model needs " +
                       std::to_string(symbols.size()) + ": " + list_of(symbols));
    }
    bool misplaced = false;
    for (size_t i = 0; i < symbols.size(); ++i) {
      const auto place = std::find(names.begin(), names.end(), symbols[i].name());
      misplaced = misplaced || (place != names.end() && *place != names[i]);
    }
    if (misplaced)
      note("warning: " + option + " goes by order, not by name, and the model's order is: " + list_of(symbols));
    all.insert(all.end(), names.begin(), names.end());
  };
  add("--x", request.arguments.x, request.model.input_symbols());
  if (request.arguments.is_labelled()) add("--y", request.arguments.y, request.model.output_symbols());
  return all;
}

Data in_memory(const Request& request, const Paths& names, const std::function<Tensor(const std::string&)>& load) {
  Data data;
  for (const std::string& name : names) {
    const bool is_input = data.tensors.inputs.size() < request.model.input_symbols().size();
    (is_input ? data.tensors.inputs : data.tensors.labels).push_back(load(name));
  }
  return data;
}

Data read_npz(const Request& request) {
  const std::string& path = request.paths[0];
  const Paths names = array_names(request, [&] { return load_npz(path, {}).names(); });
  const Arrays arrays = load_npz(path, names);
  return in_memory(request, names, [&](const std::string& name) { return arrays[name]; });
}

Data read_hdf5(const Request& request) {
  Paths files;
  for (const std::string& path : request.paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const Paths entries = entries_of(path);
    std::copy_if(entries.begin(), entries.end(), std::back_inserter(files), is_hdf5);
  }
  const Paths names = array_names(request, [&] { return hdf5_names(files.at(0)); });
  return {.dataset = hdf5_dataset(request.paths, names), .may_be_sorted = true, .files = files};
}

/// A file for each input and then each label.
Data read_array_files(const Request& request, const Paths& files) {
  const auto is_npy = [](const std::string& path) { return is_file(path) && format_of_file(path) == Format::Npy; };
  if (std::all_of(files.begin(), files.end(), is_npy) && std::any_of(files.begin(), files.end(), [](const auto& path) {
        return fs::file_size(path) > kMostLoadedBytes;
      })) {
    return {.dataset = npy_dataset(files), .files = files};
  }
  Data data = in_memory(request, files, [](const std::string& path) {
    return format_of_file(path) == Format::Npy ? load_npy(path) : load_idx(path);
  });
  data.files = files;
  return data;
}

Paths files_in_folder(const Request& request) {
  const std::string& folder = request.paths[0];
  const auto present = [&] {
    Paths names = entries_of(folder);
    for (std::string& name : names) name = fs::path(name).filename();
    return names;
  };
  Paths files;
  for (const std::string& name : array_names(request, present)) {
    files.push_back(array_in(folder, name));
    if (!files.back().empty()) continue;
    throw FileError((folder + " has no HDF5 files, and no .npy or IDX file named ")
                        .append(name)
                        .append(". A folder of images needs no --x. It has: ") +
                    joined(present()));
  }
  return files;
}

/// In their order, unless --x and --y name each of them. --y may also give the paths of the labels.
Paths paired_files(const Request& request) {
  const Arguments& arguments = request.arguments;
  const size_t inputs = request.model.input_symbols().size();
  const size_t labels = arguments.is_labelled() ? request.model.output_symbols().size() : 0;
  Paths named;
  for (const std::vector<std::string>* names : {&arguments.x, &arguments.y}) {
    for (const std::string& name : *names) {
      const auto has_name = [&](const fs::path& path) {
        return path == name || path.filename() == name || path.stem() == name;
      };
      if (std::count_if(request.paths.begin(), request.paths.end(), has_name) == 1)
        named.push_back(*std::find_if(request.paths.begin(), request.paths.end(), has_name));
    }
  }
  if (named.size() == inputs + labels && arguments.x.size() == inputs) return named;
  Paths files = request.paths;
  if (request.option == "--data" && files.size() == inputs)
    files.insert(files.end(), arguments.y.begin(), arguments.y.end());
  if (files.size() == inputs + labels) return files;
  throw WrongUsage(
      "an .npy or IDX file holds one array, so " + request.option + " needs " + std::to_string(inputs + labels) +
      " of them, not " + std::to_string(files.size()) +
      ". Give one for each input: " + list_of(request.model.input_symbols()) +
      (labels == 0 ? "" : ", and then the labels for each output: " + list_of(request.model.output_symbols())));
}

Data read_format(Format format, const Request& request) {
  const bool takes_one = format == Format::Npz || format == Format::Table || format == Format::FolderOfArrays;
  if (takes_one && request.paths.size() > 1)
    throw WrongUsage(request.option + " takes several paths only for HDF5, .npy, IDX and image files, not for " +
                     request.paths[0]);
  if (format == Format::Npz) return read_npz(request);
  if (format == Format::Hdf5) return read_hdf5(request);
  if (format == Format::Table) return read_table(request);
  if (format == Format::Images) return read_images(request);
  return read_array_files(request, format == Format::FolderOfArrays ? files_in_folder(request) : paired_files(request));
}

/// By device and inode, which links and other spellings of a path do not change.
std::map<std::pair<dev_t, ino_t>, std::string> identified(const Paths& paths) {
  std::map<std::pair<dev_t, ino_t>, std::string> files;
  for (const std::string& path : paths) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0) files.try_emplace({status.st_dev, status.st_ino}, path);
  }
  return files;
}

}  // namespace

std::string extension_of(const std::string& path) {
  std::string extension = fs::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

Paths entries_of(const std::string& folder) {
  Paths paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string list_of(const Symbols& symbols) {
  std::string list;
  for (const Symbol& symbol : symbols)
    list += (list.empty() ? "" : ", ") + symbol.name() + " " + to_string(symbol.shape());
  return list;
}

Data read_data(const Request& request) {
  const Arguments& arguments = request.arguments;
  for (const std::string& path : request.paths) {
    if (std::error_code error; !fs::exists(fs::status(path, error)))
      throw FileError(request.option + ": '" + path + "' cannot be read: " + error.message());
  }
  const Format format = format_of(request.paths[0], arguments);
  if (format != Format::Table && request.option == "--data" && !arguments.csv_option.empty())
    throw WrongUsage(arguments.csv_option + " is for CSV and TSV files, and " + request.paths[0] + " is not one");
  Data data = read_format(format, request);
  if (data.files.empty()) data.files = request.paths;
  return data;
}

void check_apart(const Data& training, const Data& validation) {
  const auto trained_on = identified(training.files);
  const auto held_out = identified(validation.files);
  Paths shared;
  for (const auto& [identity, path] : held_out) {
    if (trained_on.contains(identity)) shared.push_back(path);
  }
  if (shared.empty()) return;
  if (shared.size() == trained_on.size() && shared.size() == held_out.size())
    return note("warning: --validation is the training data, so its figures say nothing about new data");
  throw WrongUsage(
      "--data and --validation share " + std::to_string(shared.size()) + " of their files, such as " +
      *std::min_element(shared.begin(), shared.end()) +
      ", so the model would train on what is to test it. Give each its own files, or use --validation-split.");
}
