// An .npz file is a zip archive of .npy files, which are stored as they are or deflated.

#include <algorithm>

#include "core/fail.h"
#include "data/numpy/header.h"
#include "data/numpy/npy.h"
#include "data/numpy/zip.h"
#include "trainer/numpy.h"

namespace trainer {
namespace {

/// The members that are arrays. An archive made by hand also has folders, notes and the resource forks of macOS.
std::vector<zip_stat_t> list_arrays(zip_t* archive) {
  std::vector<zip_stat_t> members;
  const int64_t count = zip_get_num_entries(archive, 0);
  for (int64_t index = 0; index < count; ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, 0, &member) != 0) {
      fail<FileError>("its directory is damaged ({}). Save or copy it again.", zip_strerror(archive));
    }
    const std::string_view name = member.name;
    if (name.ends_with(".npy") && !name.starts_with("__MACOSX/")) members.push_back(member);
  }
  if (count > 0 && members.empty()) fail<FileError>("it is a zip archive with no .npy file in it. Use np.savez.");
  return members;
}

}  // namespace

Arrays::Arrays(const std::string& path, const std::vector<std::string>* wanted) : path_(path) {
  std::string context = fmt::format("load_npz: '{}'", path);
  try {
    numpy::FileSource file(path);
    const std::string start = file.read_text(numpy::kNpyMagic.size());
    if (!numpy::is_zip(start)) numpy::fail_wrong_format(start);
    const numpy::Archive archive = numpy::open_archive(path);
    for (const zip_stat_t& member : list_arrays(archive.get())) {
      const std::string_view file_name = member.name;
      const std::string& name = names_.emplace_back(file_name.substr(0, file_name.rfind('.')));
      context = fmt::format("load_npz: '{}': array '{}'", path, name);
      if (wanted != nullptr && std::find(wanted->begin(), wanted->end(), name) == wanted->end()) {
        arrays_.emplace_back(context + " was not read. Add it to the names that load_npz is given.");
        continue;
      }
      try {
        numpy::MemberSource source(archive.get(), member, file.size());
        arrays_.emplace_back(numpy::read_array(source));
        source.verify_end();
      } catch (numpy::UnusableArray& error) {
        error.add_context(context);
        arrays_.emplace_back(std::string(error.what()));
      }
    }
  } catch (Error& error) {
    error.add_context(context);
    throw;
  }
}

Arrays load_npz(const std::string& path) { return {path, nullptr}; }

Arrays load_npz(const std::string& path, const std::vector<std::string>& names) {
  Arrays arrays(path, &names);
  for (const std::string& name : names) arrays[name];  // Throws if it is absent or unusable.
  return arrays;
}

Tensor Arrays::operator[](std::string_view name) const {
  // An archive that was appended to can hold a name twice. The later one counts, as in NumPy.
  if (const auto found = std::find(names_.rbegin(), names_.rend(), name); found != names_.rend()) {
    const auto& array = arrays_[names_.rend() - found - 1];
    if (const auto* problem = std::get_if<std::string>(&array)) throw FileError(*problem);
    return std::get<Tensor>(array);
  }
  std::string listed;
  for (const std::string& other : names_) listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", other);
  fail<FileError>("'{}' has no array named '{}'. It has {}.", path_, name, listed.empty() ? "no arrays" : listed);
}

bool Arrays::contains(std::string_view name) const {
  return std::find(names_.begin(), names_.end(), name) != names_.end();
}

}  // namespace trainer
