#include "models/checkpoints/folder.h"

#include <sys/file.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <thread>
#include <vector>

#include "core/fail.h"
#include "core/warning.h"
#include "data/numpy/source.h"
#include "models/checkpoints/file.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStem = "step-";

// A process that has just been killed needs a moment to let go of its lock.
constexpr int kLockTries = 50;
constexpr std::chrono::milliseconds kLockPause(20);

std::string name_of(int64_t step) { return fmt::format("{}{:09}.safetensors", kStem, step); }

std::optional<int64_t> step_of(const std::string& name) {
  int64_t step = -1;
  if (name.starts_with(kStem)) std::from_chars(name.data() + kStem.size(), name.data() + name.size(), step);
  return step >= 0 && name == name_of(step) ? std::optional(step) : std::nullopt;
}

void check(const std::error_code& error, const std::string& folder) {
  if (error) fail<FileError>("the checkpoint folder '{}' cannot be used: {}", folder, error.message());
}

std::vector<fs::path> files_in(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator(); entry.increment(error))
    files.push_back(entry->path());
  check(error, folder);
  return files;
}

/// A file that cannot be read just now may be whole, so it is not passed over.
std::string content_of(const std::string& path) {
  try {
    return numpy::FileSource(path).read_text(INT64_MAX);
  } catch (const FileError& error) {
    fail<FileError>("the checkpoint '{}': {}. To go on from an earlier one, move it away.", path, error.what());
  }
}

}  // namespace

CheckpointFolder::CheckpointFolder(std::string path, int64_t keep) : path_(std::move(path)), keep_(keep) {
  std::error_code error;
  fs::create_directories(path_, error);
  check(error, path_);
  lock();
  // What an AtomicFile left when its process was killed.
  for (const fs::path& file : files_in(path_)) {
    if (file.filename().string().starts_with(".trainer-") && file.extension() == ".tmp") fs::remove(file, error);
  }
}

void CheckpointFolder::lock() {
  lock_.reset(std::fopen((fs::path(path_) / "lock").c_str(), "ae"));
  if (lock_ == nullptr) check({errno, std::generic_category()}, path_);
  for (int tries = 1; flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) {
      return warn(fmt::format("the checkpoint folder '{}' cannot be locked: {}. Make sure that no other run uses it.",
                              path_, std::generic_category().message(errno)));
    }
    if (tries == kLockTries)
      fail<FileError>("another run is using the checkpoint folder '{}'. Stop it, or give this one its own.", path_);
    std::this_thread::sleep_for(kLockPause);
  }
}

std::map<int64_t, std::string> CheckpointFolder::list() const {
  std::map<int64_t, std::string> all;
  for (const fs::path& file : files_in(path_)) {
    if (const std::optional<int64_t> step = step_of(file.filename())) all[*step] = file;
  }
  return all;
}

std::optional<CheckpointFolder::Found> CheckpointFolder::latest() const {
  const std::map<int64_t, std::string> all = list();
  std::vector<std::pair<std::string, std::string>> damaged;  // With the reason.
  for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
    Found found{entry->second, content_of(entry->second)};
    try {
      verify_checkpoint(found.bytes);
      for (const auto& [path, reason] : damaged) {
        warn(fmt::format("the checkpoint '{}' is set aside, and an earlier one is used: {}", path, reason));
        std::rename(path.c_str(), (path + ".damaged").c_str());
      }
      return found;
    } catch (const FileError& error) {
      damaged.emplace_back(entry->second, error.what());
    }
  }
  if (damaged.empty()) return std::nullopt;
  fail<FileError>("no checkpoint in '{}' can be read. The latest is '{}': {}. To start afresh, remove the folder.",
                  path_, damaged.front().first, damaged.front().second);
}

void CheckpointFolder::add(int64_t step, const StateArrays& state) const {
  const std::string path = fs::path(path_) / name_of(step);
  try {
    write_checkpoint(path, state);
  } catch (const FileError& error) {
    fail<FileError>("the checkpoint '{}': {}. Earlier ones are intact, and the same call goes on from them.", path,
                    error.what());
  }
  std::map<int64_t, std::string> all = list();
  for (; std::ssize(all) > keep_ && all.begin()->first < step; all.erase(all.begin()))
    std::remove(all.begin()->second.c_str());
}

}  // namespace trainer
