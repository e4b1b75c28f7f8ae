#include "data/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "core/activity.h"
#include "core/fail.h"

namespace trainer {
namespace {

constexpr const char* kWriting = "writing '{0}'";

void check(bool succeeded) {
  if (!succeeded) fail<FileError>("the file cannot be written: {}", std::generic_category().message(errno));
}

struct Descriptor {
  Descriptor(const std::string& path, int flags) : number(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

/// With its slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  const Activity activity(kWriting, path);
  // A symbolic link stays, and the file that it points to is replaced.
  if (const std::unique_ptr<char, decltype(&free)> real(realpath(path.c_str(), nullptr), free); real != nullptr)
    path_ = real.get();
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) fail<FileError>("it is a folder, a pipe or a device. Give the path of a file.");
    check(access(path_.c_str(), W_OK) == 0);
  } else {
    check(errno == ENOENT);
  }
  static std::atomic<uint64_t> count = 0;
  for (bool made = false; !made;) {
    temporary_ = fmt::format("{}.trainer-{}-{}.tmp", folder_of(path_), getpid(), count++);
    const Descriptor file(temporary_, O_WRONLY | O_CREAT | O_EXCL);
    made = file.number >= 0;
    check(made || errno == EEXIST);
  }
  // Before there is anything in it, so that a private file's successor is never open to others.
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) chmod(temporary_.c_str(), status.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::append(std::span<const std::byte> bytes) const {
  constexpr size_t kPiece = size_t{16} << 20;  // Each is progress.
  const Activity activity(kWriting, path_);
  const Descriptor file(temporary_, O_WRONLY | O_APPEND);
  check(file.number >= 0);
  while (!bytes.empty()) {
    const int64_t count = TEMP_FAILURE_RETRY(write(file.number, bytes.data(), std::min(bytes.size(), kPiece)));
    check(count > 0);
    note_progress();
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  const Activity activity(kWriting, path_);
  const Descriptor file(temporary_, O_WRONLY);
  check(file.number >= 0 && fsync(file.number) == 0 && rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
  // Not every file system can do this for a folder, and the file is whole either way.
  if (const Descriptor folder(folder_of(path_), O_RDONLY | O_DIRECTORY); folder.number >= 0) fsync(folder.number);
}

}  // namespace trainer
