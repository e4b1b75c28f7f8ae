#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct libdeflate_decompressor;

namespace trainer::hdf5 {

/// A step of a dataset's pipeline that we can undo without the library.
struct Filter {
  /// HDF5's numbers for them.
  enum class Kind : uint16_t { Gzip = 1, Shuffle = 2, Fletcher32 = 3, Lzf = 32000 };
  Kind kind;
  int64_t width = 0;  ///< Of the elements that Shuffle took apart.
};

bool is_own_filter(int number);

/// Bytes that are not cleared, and that keep their memory when fewer are asked for.
class Scratch {
 public:
  /// What it held is lost.
  std::span<std::byte> take(int64_t bytes);

 private:
  std::unique_ptr<std::byte[]> bytes_;
  int64_t capacity_ = -1;
};

class ChunkDecoder {
 public:
  /// Undoes `filters` but those whose bit is set in `skipped`, and fills all of `chunk`. Throws if it is damaged.
  void decode(std::span<const Filter> filters, uint32_t skipped, std::span<const std::byte> stored,
              std::span<std::byte> chunk);

 private:
  size_t inflate(std::span<const std::byte> from, std::span<std::byte> to);

  struct Free {
    void operator()(libdeflate_decompressor* inflater) const;
  };
  std::unique_ptr<libdeflate_decompressor, Free> inflater_;
  Scratch between_[2];
};

}  // namespace trainer::hdf5
