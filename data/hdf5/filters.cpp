#include "data/hdf5/filters.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>

#include "core/fail.h"

namespace trainer::hdf5 {
namespace {

using Bytes = std::span<const std::byte>;
constexpr size_t kChecksumBytes = 4;

uint32_t value(std::byte byte) { return std::to_integer<uint32_t>(byte); }

template <size_t kWidth>
void interleave(const std::byte* __restrict from, std::byte* __restrict to, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t plane = 0; plane < kWidth; ++plane) to[i * kWidth + plane] = from[plane * count + i];
  }
}

/// The stored bytes are every element's first, then every element's second, and so on, and then any that are left.
size_t unshuffle(Bytes from, std::span<std::byte> to, size_t width) {
  if (from.size() > to.size()) fail<FileError>("it has {} bytes, which is more than its shape takes", from.size());
  const size_t count = from.size() / width;
  if (width == 2) {
    interleave<2>(from.data(), to.data(), count);
  } else if (width == 4) {
    interleave<4>(from.data(), to.data(), count);
  } else if (width == 8) {
    interleave<8>(from.data(), to.data(), count);
  } else {
    for (size_t i = 0; i < count; ++i) {
      for (size_t plane = 0; plane < width; ++plane) to[i * width + plane] = from[plane * count + i];
    }
  }
  std::ranges::copy(from.subspan(count * width), to.data() + count * width);
  return from.size();
}

/// Fletcher's sums of big-endian 16-bit words, modulo 65535, where a sum is 0 only if all words are.
Bytes without_checksum(Bytes stored) {
  if (stored.size() < kChecksumBytes) fail<FileError>("it is too short for its checksum");
  const Bytes data = stored.first(stored.size() - kChecksumBytes);
  const auto reduce = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xffff + 1; };
  constexpr size_t kSafeBytes = size_t{1} << 20U;  // The sums cannot overflow in so many.
  uint64_t low = 0;
  uint64_t high = 0;
  for (size_t start = 0; start < data.size(); start += kSafeBytes, low = reduce(low), high = reduce(high)) {
    for (size_t i = start; i < std::min(start + kSafeBytes, data.size()); i += 2) {
      low += value(data[i]) << 8U | (i + 1 < data.size() ? value(data[i + 1]) : 0);
      high += low;
    }
  }
  const Bytes sum = stored.last(kChecksumBytes);
  const auto matches = [&](int first, int second) {
    return low == (value(sum[first]) | value(sum[second]) << 8U) &&
           high == (value(sum[first + 2]) | value(sum[second + 2]) << 8U);
  };
  // HDF5 before 1.6.3 swapped the bytes of each half.
  if (!matches(0, 1) && !matches(1, 0)) fail<FileError>("its checksum is wrong");
  return data;
}

/// A control byte starts either up to 32 literal bytes, or a copy of earlier output.
size_t expand_lzf(Bytes from, std::span<std::byte> to) {
  size_t in = 0;
  size_t out = 0;
  const auto need = [](bool condition) {
    if (!condition) fail<FileError>("its LZF data is not valid");
  };
  const auto next = [&]() -> size_t {
    need(in < from.size());
    return value(from[in++]);
  };
  while (in < from.size()) {
    const size_t control = next();
    if (control < 32) {
      need(control < from.size() - in && control < to.size() - out);
      std::memcpy(&to[out], &from[in], control + 1);
      in += control + 1;
      out += control + 1;
      continue;
    }
    const size_t length = 2 + (control >> 5U == 7 ? 7 + next() : control >> 5U);
    const size_t distance = ((control & 31U) << 8U) + next() + 1;
    need(distance <= out && length <= to.size() - out);
    for (const size_t end = out + length; out < end; ++out) to[out] = to[out - distance];
  }
  return out;
}

}  // namespace

bool is_own_filter(int number) {
  using enum Filter::Kind;
  return std::ranges::any_of(std::array{Gzip, Shuffle, Fletcher32, Lzf},
                             [&](Filter::Kind kind) { return static_cast<int>(kind) == number; });
}

std::span<std::byte> Scratch::take(int64_t bytes) {
  if (bytes > capacity_) {
    bytes_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    capacity_ = bytes;
  }
  return {bytes_.get(), static_cast<size_t>(bytes)};
}

void ChunkDecoder::Free::operator()(libdeflate_decompressor* inflater) const { libdeflate_free_decompressor(inflater); }

size_t ChunkDecoder::inflate(Bytes from, std::span<std::byte> to) {
  if (inflater_ == nullptr) inflater_.reset(libdeflate_alloc_decompressor());
  if (inflater_ == nullptr) throw std::bad_alloc();
  size_t size = 0;
  if (libdeflate_zlib_decompress(inflater_.get(), from.data(), from.size(), to.data(), to.size(), &size) !=
      LIBDEFLATE_SUCCESS)
    fail<FileError>("its gzip data is not valid, or is longer than its shape takes");
  return size;
}

void ChunkDecoder::decode(std::span<const Filter> filters, uint32_t skipped, Bytes stored, std::span<std::byte> chunk) {
  const auto applies = [&](size_t step) { return (skipped >> step & 1U) == 0; };
  // Between the steps there may be checksums, or compressed data that came out longer.
  const int64_t room = std::ssize(chunk) + std::ssize(chunk) / 16 + 1024;
  Bytes data = stored;
  for (size_t step = filters.size(), turn = 0; step-- > 0;) {
    if (!applies(step)) continue;
    const Filter& filter = filters[step];
    if (filter.kind == Filter::Kind::Fletcher32) {
      data = without_checksum(data);
      continue;
    }
    const std::span<std::byte> to = step == 0 ? chunk : between_[turn++ % 2].take(room);
    data = to.first(filter.kind == Filter::Kind::Gzip  ? inflate(data, to)
                    : filter.kind == Filter::Kind::Lzf ? expand_lzf(data, to)
                                                       : unshuffle(data, to, filter.width));
  }
  if (data.size() != chunk.size())
    fail<FileError>("it has {} bytes, but its shape takes {}", data.size(), chunk.size());
  if (data.data() != chunk.data()) std::memcpy(chunk.data(), data.data(), data.size());
}

}  // namespace trainer::hdf5
