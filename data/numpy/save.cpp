#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <set>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/atomic_file.h"
#include "data/numpy/header.h"
#include "data/numpy/zip.h"
#include "trainer/numpy.h"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kPieceElements = int64_t{1} << 16;

/// Rounds to the nearest, and to even on a tie.
uint16_t half_bits(double value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const double magnitude = std::abs(value);
  if (magnitude >= 65520) fail<UsageError>("float16 ends at 65504, and cannot hold {}. Save it without half.", value);
  // Adding this leaves the count of float16's steps in the lowest bits.
  const uint64_t exponent = std::max<uint64_t>(std::bit_cast<uint64_t>(magnitude) >> 52U, 1023 - 14);
  const auto steps = std::bit_cast<uint64_t>(magnitude + std::bit_cast<double>((exponent + 42) << 52U)) & 0xfffU;
  return sign | static_cast<uint16_t>(((exponent - (1023 - 14)) << 10U) + steps);
}

template <class Value>
void write_halves(const std::byte* values, int64_t count, std::byte* stored) {
  for (int64_t i = 0; i < count; ++i) {
    const uint16_t bits = half_bits(reinterpret_cast<const Value*>(values)[i]);
    std::memcpy(stored + 2 * i, &bits, 2);
  }
}

Shape reversed(const Shape& shape) {
  Shape result;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) result.push_back(shape[axis]);
  return result;
}

/// A tensor as the bytes of an .npy file, made piece by piece. It has a copy, where it needs one, only meanwhile.
class NpySource final : public numpy::Source {
 public:
  NpySource(const Tensor& tensor, const NumpyOptions& options)
      : tensor_(options.fortran_order ? strided_view(tensor, reversed(tensor.shape()), reversed(tensor.strides()))
                                      : tensor.detach()),
        half_(options.half && is_floating(tensor.dtype())),
        stored_size_(half_ ? 2 : element_size(tensor.dtype())),
        big_endian_(options.big_endian && stored_size_ > 1),
        header_(header_for(tensor, options.fortran_order)),
        piece_(std::as_bytes(std::span(header_))) {
    remaining_ = std::ssize(header_) + tensor.elements() * stored_size_;
  }

 private:
  std::string header_for(const Tensor& tensor, bool fortran_order) const {
    const DType dtype = tensor.dtype();
    const char kind = is_floating(dtype) ? 'f' : dtype == DType::Bool ? 'b' : dtype == DType::UInt8 ? 'u' : 'i';
    const char order = stored_size_ == 1 ? '|' : big_endian_ ? '>' : '<';
    std::string sizes;
    for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
    std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({})}}", order, kind,
                                   stored_size_, fortran_order ? "True" : "False", sizes);
    // Format 1.0: after the magic come the version and the text's length, and the elements start on a multiple of 64.
    text.append(63 - (numpy::kNpyMagic.size() + 4 + text.size()) % 64, ' ') += '\n';
    return std::string(numpy::kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size()) +
           static_cast<char>(text.size() >> 8U) + text;
  }

  int64_t read_some(std::span<std::byte> bytes) override {
    if (piece_.empty()) make_piece();
    const size_t count = std::min(bytes.size(), piece_.size());
    std::memcpy(bytes.data(), piece_.data(), count);
    piece_ = piece_.subspan(count);
    if (std::cmp_equal(count, remaining_)) {
      tensor_ = {};
      converted_ = std::vector<std::byte>();
    }
    return static_cast<int64_t>(count);
  }

  void make_piece() {
    if (done_ == 0) tensor_ = (tensor_.is_contiguous() ? tensor_ : tensor_.clone()).to(Device::cpu());
    const std::byte* values = host_elements(tensor_) + done_ * element_size(tensor_.dtype());
    const int64_t count = std::min(kPieceElements, tensor_.elements() - done_);
    done_ += count;
    piece_ = {values, static_cast<size_t>(count * stored_size_)};
    if (!half_ && !big_endian_) return;
    converted_.assign(piece_.begin(), piece_.end());
    if (half_)
      (tensor_.dtype() == DType::Float32 ? write_halves<float> : write_halves<double>)(values, count,
                                                                                       converted_.data());
    for (auto at = converted_.begin(); big_endian_ && at != converted_.end(); at += stored_size_)
      std::reverse(at, at + stored_size_);
    piece_ = converted_;
  }

  Tensor tensor_;
  bool half_;
  int64_t stored_size_;
  bool big_endian_;
  std::string header_;
  std::span<const std::byte> piece_;
  std::vector<std::byte> converted_;
  int64_t done_ = 0;
};

template <class Write>
void write_whole(std::string_view function, const std::string& path, const Write& write) {
  try {
    AtomicFile file(path);
    write(file);
    file.commit();
  } catch (Error& error) {
    error.add_context(fmt::format("{}: '{}'", function, path));
    throw;
  }
}

}  // namespace

void save_npy(const std::string& path, const Tensor& tensor, const NumpyOptions& options) {
  write_whole("save_npy", path, [&](const AtomicFile& file) {
    if (options.compressed) fail<UsageError>("an .npy file cannot be compressed. Use save_npz.");
    constexpr int64_t kWriteBytes = int64_t{2} << 20;
    NpySource source(tensor, options);
    std::vector<std::byte> bytes;
    while (source.remaining() > 0) {
      bytes.resize(std::min(source.remaining(), kWriteBytes));
      source.read(bytes);
      file.append(bytes);
    }
  });
}

void save_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays,
              const NumpyOptions& options) {
  write_whole("save_npz", path, [&](const AtomicFile& file) {
    // libzip writes no archive that is empty. This is the end of a directory with no entries.
    if (arrays.empty()) return file.append("PK\5\6" + std::string(18, '\0'));
    std::set<std::string_view> names;
    std::deque<NpySource> sources;
    std::vector<numpy::NewMember> members;
    for (const auto& [name, tensor] : arrays) {
      if (name.find('\0') != std::string::npos) fail<UsageError>("an array's name cannot hold a null character");
      if (!names.insert(name).second) fail<UsageError>("two arrays are named '{}'. Give each a name of its own.", name);
      members.push_back({name + ".npy", &sources.emplace_back(tensor, options)});
    }
    numpy::write_archive(file.temporary_path(), members, options.compressed);
  });
}

}  // namespace trainer
