#include "output.h"

#include <trainer/files.h>
#include <trainer/numpy.h>
#include <trainer/ops.h>
#include <trainer/process.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>

using namespace trainer;

namespace {

namespace fs = std::filesystem;

/// For each row, the category with the highest score, or for one probability the likelier of two. Empty if the scores
/// are neither.
std::vector<std::string> likeliest(const Tensor& scores, const std::vector<std::string>& categories) {
  const std::vector<float> values = scores.to_vector();
  const int64_t width = scores.dim(1);
  const bool is_binary = width == 1 && categories.size() == 2 &&
                         std::none_of(values.begin(), values.end(), [](float value) { return value < 0 || value > 1; });
  if (!is_binary && (width < 2 || width < std::ssize(categories))) return {};
  std::vector<std::string> names;
  for (auto row = values.begin(); row != values.end(); row += width) {
    const size_t id = is_binary ? (*row > 0.5F ? 1 : 0) : std::max_element(row, row + width) - row;
    const bool has_nan = std::any_of(row, row + width, [](float value) { return std::isnan(value); });
    names.push_back(id < categories.size() && !has_nan ? categories[id] : "");
  }
  return names;
}

void add_columns(std::vector<CsvColumn>& columns, const Tensor& output, const std::string& name,
                 const std::vector<std::string>& categories) {
  const Tensor scores = reshape(output.to(Device::cpu()), {output.dim(0), kAny});
  const int64_t width = scores.dim(1);
  std::vector<std::string> classes;
  if (!categories.empty() && output.rank() <= 2) classes = likeliest(scores, categories);
  if (!classes.empty()) columns.push_back({name, classes});
  for (int64_t i = 0; i < width; ++i) {
    const bool is_class = !classes.empty() && i < std::ssize(categories);
    const std::string ending = is_class     ? "_" + categories[width == 1 ? 1 : i]
                               : width == 1 ? ""
                                            : "_" + std::to_string(i);
    columns.push_back({name + ending, select(scores, 1, i)});
  }
}

void write_csv(const std::string& path, const Model& model, const Tensors& outputs,
               const std::optional<CsvColumn>& origins) {
  const DeviceScope on_host(Device::cpu());
  Vocabulary vocabulary = vocabulary_of(model).value_or(Vocabulary());
  vocabulary.outputs.resize(outputs.size());
  std::vector<CsvColumn> columns;
  if (origins) columns.push_back(*origins);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& label = vocabulary.outputs[i];
    add_columns(columns, outputs[i], label.empty() ? model.output_symbols()[i].name() : label,
                vocabulary.categories[label]);
  }
  save_csv(path, columns);
}

}  // namespace

void note(const std::string& text) {
  if (process_rank() == 0) std::cerr << text << '\n';
}

void print_result(const std::string& text) {
  if (process_rank() == 0) std::cout << text << '\n';
}

std::string joined(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 100;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) list += (i == 0 ? "" : ", ") + names[i];
  return names.size() > kMostListed ? list + ", ..." : list;
}

Paths data_paths(const Arguments& arguments, Paths more) {
  for (const Paths* paths : {&arguments.data, &arguments.validation})
    more.insert(more.end(), paths->begin(), paths->end());
  more.push_back(arguments.ids_from);
  return more;
}

void check_spares(const std::string& option, const std::string& path, const Paths& spared) {
  if (process_rank() != 0 || path.empty()) return;
  std::error_code absent;
  const bool exists = fs::exists(path, absent);
  const auto resolved = [&](const std::string& name) { return fs::weakly_canonical(fs::absolute(name), absent); };
  for (const std::string& other : spared) {
    if (other.empty()) continue;
    if (exists ? fs::equivalent(path, other, absent) : !fs::exists(other, absent) && resolved(path) == resolved(other))
      throw WrongUsage(std::string(option).append(" would overwrite ").append(other));
  }
}

void check_output(const std::string& option, const std::string& path, const Paths& spared) {
  if (process_rank() != 0) return;
  check_spares(option, path, spared);
  std::error_code absent;
  const fs::path folder = fs::absolute(path).parent_path();
  if (fs::is_directory(path, absent)) throw FileError("cannot write " + path + ": it is a folder");
  if (fs::exists(path, absent) && !fs::is_regular_file(path, absent) && option == "--history") return;
  if (!fs::is_directory(folder, absent) || access(folder.c_str(), W_OK) != 0) {
    throw FileError("cannot write " + path + ": " + folder.string() + " is not a folder that you may write to");
  }
  if (fs::exists(path, absent) && access(path.c_str(), W_OK) != 0)
    throw FileError("cannot write " + path + ": it is read-only");
}

Paths prediction_paths(const std::string& out, const Model& model) {
  const size_t outputs = model.output_symbols().size();
  if (outputs == 1 || out.ends_with(".csv")) return {out};
  Paths paths;
  for (size_t i = 0; i < outputs; ++i)
    paths.push_back(out.substr(0, out.rfind('.')) + "_" + std::to_string(i) + ".npy");
  return paths;
}

void write_predictions(const Paths& paths, const Model& model, const Tensors& outputs,
                       const std::optional<CsvColumn>& origins) {
  if (process_rank() != 0) return;
  const bool is_csv = paths[0].ends_with(".csv");
  if (is_csv) write_csv(paths[0], model, outputs, origins);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_csv) save_npy(paths[i], outputs[i]);
    note("Wrote " + to_string(outputs[i].shape()) + " to " + paths[is_csv ? 0 : i]);
  }
}
