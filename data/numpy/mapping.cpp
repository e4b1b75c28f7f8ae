// A plain mapping shows whatever is written to its file, and raises SIGBUS once the file is cut short, which is how
// np.save begins. So the mapping holds a read lease: whoever opens the file for writing must wait until the lease is
// given up, or for 45 s. In that time the bytes are read into private memory, which takes the mapping's place at the
// same address. The same is done before the first write to the storage. If the copy fails, or comes too late, as in
// a process that was suspended, and the file has changed, every later use of the storage is an error.

#include "data/numpy/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <system_error>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/storage_guard.h"

namespace trainer::numpy {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{50};

struct Unmap {
  size_t bytes;
  void operator()(std::byte* address) const { munmap(address, bytes); }
};
using Pages = std::unique_ptr<std::byte, Unmap>;

/// Null if the system refuses.
Pages map_pages(size_t bytes, int protection, int flags, int descriptor) {
  void* address = mmap(nullptr, bytes, protection, flags, descriptor, 0);
  return {address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address), {bytes}};
}

/// Only the file's owner gets one, on a local file system, while nobody has the file open for writing.
bool take_lease(int descriptor) {
  // The lease is polled. Until its signal is turned off it must be one that is ignored by default.
  return fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0 &&
         fcntl(descriptor, F_SETOWN, 0) == 0;
}

class Mapping {
 public:
  Mapping(std::shared_ptr<const FileSource> file, Pages pages, std::string name)
      : file_(std::move(file)), pages_(std::move(pages)), name_(std::move(name)) {}

  std::byte* address() const { return pages_.get(); }
  bool is_private() const { return is_private_; }

  /// Makes the private copy if it is due.
  void protect(bool written) {
    if (is_private_ || (!written && fcntl(file_->descriptor(), F_GETLEASE) == F_RDLCK)) return;
    const std::lock_guard lock(mutex_);
    try {
      if (!is_private_) make_private();
    } catch (Error& error) {
      error.add_context(name_);
      throw;
    }
  }

 private:
  void make_private() {
    if (lost_lease_) file_->check_unchanged();
    const size_t bytes = file_->size();
    Pages copy = map_pages(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (copy != nullptr) {
      madvise(copy.get(), bytes, MADV_HUGEPAGE);
      try {
        FilePart(*file_, 0).read({copy.get(), bytes});
      } catch (const FileError&) {
        file_->check_unchanged();
        throw;
      }
    }
    if (copy == nullptr || mremap(copy.get(), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, address()) == MAP_FAILED) {
      fail<OutOfMemoryError>(
          "the tensor or its file is being written to, so it needs a copy of {} MiB, for which there is no memory. "
          "Write to a clone of a slice, or to another file.",
          bytes >> 20U);
    }
    [[maybe_unused]] const std::byte* moved = copy.release();
    // Giving up the lease succeeds only if it has held writers off until now. Then no byte has changed, whatever the
    // file's time says, as after `touch`.
    lost_lease_ = fcntl(file_->descriptor(), F_SETLEASE, F_UNLCK) != 0;
    if (lost_lease_) file_->check_unchanged();
    is_private_ = true;
  }

  std::shared_ptr<const FileSource> file_;
  Pages pages_;
  std::string name_;
  std::mutex mutex_;
  bool lost_lease_ = false;
  std::atomic<bool> is_private_ = false;
};

/// So that a writer need not wait for the storage's next use.
void watch(const std::weak_ptr<Mapping>& watched) {
  while (true) {
    std::this_thread::sleep_for(kWatchInterval);
    const std::shared_ptr<Mapping> mapping = watched.lock();
    if (mapping == nullptr || mapping->is_private()) return;
    try {
      mapping->protect(false);
    } catch (const std::exception&) {
      return;  // The next use meets the same error.
    }
  }
}

}  // namespace

std::shared_ptr<Storage> map_file(std::shared_ptr<const FileSource> file, int64_t offset, const std::string& name) {
  if (!take_lease(file->descriptor())) return nullptr;
  file->check_unchanged();
  const int64_t bytes = file->size();
  Pages pages = map_pages(bytes, PROT_READ, MAP_SHARED, file->descriptor());
  if (pages == nullptr) return nullptr;
  const auto mapping = std::make_shared<Mapping>(std::move(file), std::move(pages), name);
  try {
    start_thread([watched = std::weak_ptr(mapping)] { watch(watched); }).detach();
  } catch (const std::system_error&) {
    return nullptr;
  }
  return guarded_storage(mapping->address() + offset, bytes - offset,
                         [mapping](bool written) { mapping->protect(written); });
}

}  // namespace trainer::numpy
