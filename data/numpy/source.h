#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <string_view>

namespace trainer::numpy {

/// Deflate gains no more than this, which bounds what a packed file can hold.
inline constexpr int64_t kMostDeflateRatio = 1032;

/// Bytes that are read once, front to back, and whose count is known beforehand.
class Source {
 public:
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  int64_t remaining() const { return remaining_; }
  /// Fills all of `bytes`, or throws.
  void read(std::span<std::byte> bytes);
  /// The next `count` bytes, or all that remain if they are fewer.
  std::string read_text(int64_t count);

 protected:
  Source() = default;
  /// Returns how many bytes it read, which is 0 only at the end.
  virtual int64_t read_some(std::span<std::byte> bytes) = 0;

  int64_t remaining_ = 0;
};

class FileSource final : public Source {
 public:
  /// Throws unless `path` is a regular file that can be read.
  explicit FileSource(const std::string& path);
  ~FileSource() override;

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  int64_t size() const { return size_; }
  /// How many bytes have been read.
  int64_t position() const { return size_ - remaining_; }
  /// Throws if the file has been written to since it was opened. Renaming or removing it does no harm.
  void check_unchanged() const;

 private:
  int64_t read_some(std::span<std::byte> bytes) override;

  std::string path_;
  int descriptor_;
  int64_t size_;
  std::timespec written_;
};

/// An open file from `offset` on. Any number of threads may each read one.
class FilePart final : public Source {
 public:
  FilePart(const FileSource& file, int64_t offset) : file_(file) { remaining_ = file.size() - offset; }

 private:
  int64_t read_some(std::span<std::byte> bytes) override;

  const FileSource& file_;
};

/// Views the caller's memory.
class TextSource final : public Source {
 public:
  explicit TextSource(std::string_view bytes) : bytes_(bytes) { remaining_ = std::ssize(bytes); }

 private:
  int64_t read_some(std::span<std::byte> bytes) override;

  std::string_view bytes_;
};

}  // namespace trainer::numpy
