#include "data/numpy/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/activity.h"
#include "core/fail.h"

namespace trainer::numpy {
namespace {

[[noreturn]] void fail_from_errno() {
  fail<FileError>("the file cannot be read: {}", std::generic_category().message(errno));
}

int64_t read_at(const FileSource& file, int64_t offset, std::span<std::byte> bytes) {
  const Activity activity("reading '{0}' at byte {1}", file.path(), offset);
  const int64_t count = TEMP_FAILURE_RETRY(pread(file.descriptor(), bytes.data(), bytes.size(), offset));
  if (count < 0) fail_from_errno();
  return count;
}

}  // namespace

void Source::read(std::span<std::byte> bytes) {
  // A piece is still in cache when an archive's checksum passes over it.
  constexpr size_t kPiece = size_t{256} << 10;
  while (!bytes.empty()) {
    const int64_t count = std::ssize(bytes) > remaining_ ? 0 : read_some(bytes.first(std::min(bytes.size(), kPiece)));
    if (count == 0) fail<FileError>("it is cut off: it ends too early. Save or copy it again.");
    bytes = bytes.subspan(count);
    remaining_ -= count;
  }
}

std::string Source::read_text(int64_t count) {
  std::string text(std::min(count, remaining_), '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

FileSource::FileSource(const std::string& path) : path_(path) {
  const Activity activity("opening '{0}'", path);
  // Asked before opening, because opening a pipe waits for a writer.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_from_errno();
  if (S_ISDIR(status.st_mode)) fail<FileError>("it is a folder. Give the path of a file in it.");
  if (!S_ISREG(status.st_mode)) fail<FileError>("it is a pipe or a device. Save the data to a file first.");
  remaining_ = size_ = status.st_size;
  written_ = status.st_mtim;
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_from_errno();
}

FileSource::~FileSource() { close(descriptor_); }

void FileSource::check_unchanged() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_from_errno();
  if (status.st_size != size_ || status.st_mtim.tv_sec != written_.tv_sec ||
      status.st_mtim.tv_nsec != written_.tv_nsec) {
    fail<FileError>("it was changed while it was in use. Open it again, and give new files other names meanwhile.");
  }
}

int64_t FileSource::read_some(std::span<std::byte> bytes) { return read_at(*this, position(), bytes); }

int64_t FilePart::read_some(std::span<std::byte> bytes) { return read_at(file_, file_.size() - remaining_, bytes); }

int64_t TextSource::read_some(std::span<std::byte> bytes) {
  std::memcpy(bytes.data(), bytes_.data() + (std::ssize(bytes_) - remaining_), bytes.size());
  return std::ssize(bytes);
}

}  // namespace trainer::numpy
