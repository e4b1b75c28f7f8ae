// An .npz file is a zip archive of .npy files, which are stored as they are or deflated.

#include <algorithm>
#include <mutex>

#include "core/fail.h"
#include "data/numpy/header.h"
#include "data/numpy/npy.h"
#include "data/numpy/zip.h"
#include "trainer/numpy.h"

namespace trainer {
namespace {

// A file that unpacks to no more than this is read at once and closed, so that thousands need no descriptors.
constexpr uint64_t kMostBytesAtOnce = uint64_t{16} << 20;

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

/// Keeps the archive open until every array has been read.
class Arrays::Members {
 public:
  explicit Members(const std::string& path) : path_(path) {
    try {
      file_ = std::make_unique<numpy::FileSource>(path);
      const std::string start = file_->read_text(numpy::kNpyMagic.size());
      if (!numpy::is_zip(start)) numpy::fail_wrong_format(start);
      archive_ = numpy::open_archive(path);
      for (const zip_stat_t& place : list_arrays(archive_.get())) {
        const std::string_view name = place.name;
        entries_.push_back({std::string(name.substr(0, name.rfind('.'))), place, {}, {}});
      }
    } catch (Error& error) {
      error.add_context(fmt::format("load_npz: '{}'", path));
      throw;
    }
    unread_ = entries_.size();
    uint64_t bytes = 0;
    for (const Entry& entry : entries_) bytes += std::min(entry.place.size, kMostBytesAtOnce + 1);
    for (Entry& entry : entries_) read(entry, bytes <= kMostBytesAtOnce);
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const Entry& entry : entries_) names.push_back(entry.name);
    return names;
  }

  Tensor get(size_t index) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[index];
    if (!entry.tensor.defined() && entry.problem.empty()) read(entry, true);
    if (!entry.tensor.defined()) throw FileError(entry.problem);
    return entry.tensor;
  }

 private:
  struct Entry {
    std::string name;
    zip_stat_t place;
    Tensor tensor;
    std::string problem;  ///< Why no tensor can hold it.
  };

  /// Checks the header at least.
  void read(Entry& entry, bool with_elements) {
    const std::string context = fmt::format("load_npz: '{}': array '{}'", path_, entry.name);
    try {
      file_->check_unchanged();
      numpy::MemberSource source(archive_.get(), entry.place, file_->size());
      if (!with_elements) return void(numpy::read_layout(source));
      Tensor tensor = numpy::read_array(source);
      source.verify_end();
      entry.tensor = std::move(tensor);
    } catch (numpy::UnusableArray& error) {
      error.add_context(context);
      entry.problem = error.what();
    } catch (Error& error) {
      error.add_context(context);
      throw;
    }
    if (--unread_ > 0) return;
    archive_.reset();
    file_.reset();
  }

  std::string path_;
  std::unique_ptr<numpy::FileSource> file_;
  numpy::Archive archive_{nullptr, zip_discard};
  std::vector<Entry> entries_;
  size_t unread_ = 0;
  std::mutex mutex_;
};

Arrays load_npz(const std::string& path) {
  Arrays arrays;
  arrays.path_ = path;
  arrays.members_ = std::make_shared<Arrays::Members>(path);
  arrays.names_ = arrays.members_->names();
  return arrays;
}

Tensor Arrays::operator[](std::string_view name) const {
  // An archive that was appended to can hold a name twice. The later one counts, as in NumPy.
  const auto found = std::find(names_.rbegin(), names_.rend(), name);
  if (found != names_.rend()) return members_->get(names_.rend() - found - 1);
  std::string listed;
  for (const std::string& other : names_) listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", other);
  fail<FileError>("'{}' has no array named '{}'. It has {}.", path_, name, listed.empty() ? "no arrays" : listed);
}

bool Arrays::contains(std::string_view name) const {
  return std::find(names_.begin(), names_.end(), name) != names_.end();
}

}  // namespace trainer
