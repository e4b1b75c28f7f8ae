#include "data/numpy/zip.h"

#include <algorithm>
#include <exception>

#include "core/activity.h"
#include "core/fail.h"

namespace trainer::numpy {
namespace {

[[noreturn]] void damaged(std::string_view cause) {
  fail<FileError>("it is damaged ({}). Save or copy it again.", cause);
}

/// Hands a Source to libzip, through which no exception may pass.
struct Feed {
  static zip_int64_t answer(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Feed& feed = *static_cast<Feed*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = feed.size;
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ:
        return feed.read({static_cast<std::byte*>(data), std::min<size_t>(length, feed.source->remaining())});
      case ZIP_SOURCE_ERROR: {
        const zip_error_t cause{ZIP_ER_READ, 0, nullptr};
        return zip_error_to_data(&cause, data, length);
      }
      default:
        return 0;
    }
  }

  zip_int64_t read(std::span<std::byte> bytes) {
    try {
      source->read(bytes);
      note_progress();
      return std::ssize(bytes);
    } catch (...) {
      error = std::current_exception();
      return -1;
    }
  }

  Source* source;
  int64_t size;
  std::exception_ptr error;
};

}  // namespace

Archive open_archive(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive != nullptr) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = code == ZIP_ER_NOZIP ? "no directory at its end" : zip_error_strerror(&error);
  zip_error_fini(&error);
  fail<FileError>("it is cut off or damaged ({}). Save or copy it again.", cause);
}

MemberSource::MemberSource(zip_t* archive, const zip_stat_t& member, uint64_t archive_bytes) {
  if (member.encryption_method != ZIP_EM_NONE ||
      (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE)) {
    fail<UnusableArray>("it is encrypted, or not packed as NumPy packs. Save it with np.savez_compressed.");
  }
  // The directory's sizes decide how much memory is taken, so they must be possible.
  const uint64_t max_ratio = member.comp_method == ZIP_CM_STORE ? 1 : kMostDeflateRatio;
  if (member.comp_size > archive_bytes || member.size > member.comp_size * max_ratio) {
    fail<FileError>("it is damaged: it claims {} bytes packed into {}, in a file of {}. Save or copy it again.",
                    member.size, member.comp_size, archive_bytes);
  }
  remaining_ = static_cast<int64_t>(member.size);
  file_.reset(zip_fopen_index(archive, member.index, 0));
  if (file_ == nullptr) damaged(zip_strerror(archive));
}

void MemberSource::verify_end() {
  std::byte extra{};
  if (read_some({&extra, 1}) != 0) damaged("longer than its directory says");
}

int64_t MemberSource::read_some(std::span<std::byte> bytes) {
  const int64_t count = zip_fread(file_.get(), bytes.data(), bytes.size());
  if (count < 0) damaged(zip_file_strerror(file_.get()));
  return count;
}

void write_archive(const std::string& path, const std::vector<NewMember>& members, bool compressed) {
  constexpr uint32_t kLevel = 6;        // NumPy's. libzip's own, 9, takes several times as long for little gain.
  constexpr uint16_t kFirstDay = 0x21;  // The first that the format knows.
  const Activity activity("writing '{0}'", path);
  std::vector<Feed> feeds;
  feeds.reserve(members.size());
  Archive zip(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (zip == nullptr) fail<FileError>("the file cannot be written");
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    for (const Feed& feed : feeds) {
      if (feed.error) std::rethrow_exception(feed.error);
    }
    fail<FileError>("the file cannot be written: {}", zip_strerror(zip.get()));
  };
  for (const auto& [name, content] : members) {
    feeds.push_back({content, content->remaining(), nullptr});
    zip_source_t* source = zip_source_function(zip.get(), Feed::answer, &feeds.back());
    check(source != nullptr);
    const int64_t index = zip_file_add(zip.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0 &&
          zip_set_file_compression(zip.get(), index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, kLevel) == 0 &&
          zip_file_set_dostime(zip.get(), index, 0, kFirstDay, 0) == 0);
  }
  check(zip_close(zip.get()) == 0);
  [[maybe_unused]] const zip_t* closed = zip.release();
}

}  // namespace trainer::numpy
