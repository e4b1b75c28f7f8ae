// An IDX file has two zero bytes, a byte for the type and one for the number of axes, then a 32-bit size for each axis
// and the elements in row-major order. All is big-endian.

#include "trainer/idx.h"

#include <zlib.h>

#include <array>
#include <memory>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/numpy/npy.h"

namespace trainer {
namespace {

/// A file that may be gzipped. If so, `remaining` is only a bound.
class UnpackedSource final : public numpy::Source {
 public:
  explicit UnpackedSource(const std::string& path) {
    constexpr unsigned kBufferBytes = 128U << 10U;
    const int64_t bytes = numpy::FileSource(path).size();
    stream_.reset(gzopen(path.c_str(), "rbe"));
    if (stream_ == nullptr) fail<FileError>("the file cannot be opened");
    gzbuffer(stream_.get(), kBufferBytes);
    remaining_ = gzdirect(stream_.get()) != 0 ? bytes : bytes * numpy::kMostDeflateRatio;
  }

  /// It also makes zlib compare the checksum.
  bool is_at_end() {
    std::byte extra{};
    return read_some({&extra, 1}) == 0;
  }

 private:
  int64_t read_some(std::span<std::byte> bytes) override {
    const int count = gzread(stream_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    int code = Z_OK;
    const std::string_view cause = gzerror(stream_.get(), &code);
    // zlib's text begins with the path. It reports a file's early end even while it still has bytes to give.
    if (count <= 0 && code != Z_OK)
      fail<FileError>("it is cut off or damaged ({}). Copy it again.", cause.substr(cause.rfind(": ") + 2));
    return count;
  }

  std::unique_ptr<gzFile_s, decltype(&gzclose)> stream_{nullptr, gzclose};
};

template <size_t kCount>
std::array<uint8_t, kCount> read_bytes(numpy::Source& source) {
  std::array<uint8_t, kCount> bytes{};
  source.read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Tensor read_idx(UnpackedSource& source) {
  constexpr int kFirstCode = 0x08;
  constexpr std::array<std::string_view, 7> kTypes{"u1", "i1", "", ">i2", ">i4", ">f4", ">f8"};
  const auto [zero, second_zero, code, rank] = read_bytes<4>(source);
  const size_t type = code - kFirstCode;
  if (zero != 0 || second_zero != 0 || type >= kTypes.size() || kTypes[type].empty()) {
    fail<FileError>(
        "it does not begin as an IDX file does, with two zero bytes and a type. Give a file such as "
        "train-images-idx3-ubyte.gz.");
  }
  if (rank > Shape::kMaxRank) fail<FileError>("it claims {} axes, and a tensor has {} at most", rank, Shape::kMaxRank);
  Shape shape;
  while (shape.rank() < rank) {
    int64_t size = 0;
    for (const uint8_t digit : read_bytes<4>(source)) size = size * 256 + digit;
    shape.push_back(size);
  }
  const numpy::Encoding encoding = numpy::find_encoding(kTypes[type]);
  const int64_t needed = numpy::stored_bytes(shape, encoding);
  if (needed > source.remaining()) {
    fail<FileError>("it is cut off or damaged: the shape {} needs {} bytes, and at most {} follow. Copy it again.",
                    shape, needed, source.remaining());
  }
  Tensor tensor = empty(shape, encoding.dtype, Device::cpu());
  numpy::read_elements(source, encoding, host_elements(tensor), tensor.elements());
  if (!source.is_at_end()) fail<FileError>("it is damaged: more bytes follow than the shape {} needs", shape);
  return tensor;
}

}  // namespace

Tensor load_idx(const std::string& path) {
  try {
    UnpackedSource source(path);
    return read_idx(source);
  } catch (Error& error) {
    error.add_context(fmt::format("load_idx: '{}'", path));
    throw;
  }
}

}  // namespace trainer
