#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/fail.h"

namespace trainer::hdf5 {

/// Bytes of one structure, which are taken from the front.
class Cursor {
 public:
  Cursor(std::string_view bytes, uint64_t address) : bytes_(bytes), address_(address) {}

  void need(bool condition) const {
    if (!condition) fail<FileError>("its HDF5 structure is damaged near byte {}. Save or copy it again.", address_);
  }
  uint64_t left() const { return bytes_.size(); }
  bool has_zero() const { return bytes_.find('\0') != std::string_view::npos; }

  /// With `padded`, it goes on to a multiple of 8 bytes.
  Cursor take(uint64_t size, bool padded = false) {
    need(size <= left());
    const Cursor part(bytes_.substr(0, size), address_);
    const uint64_t step = std::min(left(), padded ? (size + 7) / 8 * 8 : size);
    bytes_.remove_prefix(step);
    address_ += step;
    return part;
  }
  uint64_t number(uint64_t size) {
    const std::string_view digits = take(size).bytes_;
    uint64_t value = 0;
    for (size_t i = size; i-- > 0;) value = value << 8 | static_cast<uint8_t>(digits[i]);
    return value;
  }
  /// A text that ends with a zero.
  void skip_name(bool padded) {
    need(has_zero());
    take(bytes_.find('\0') + 1, padded);
  }
  void expect(std::string_view signature) { need(take(signature.size()).bytes_ == signature); }

 private:
  std::string_view bytes_;
  uint64_t address_;
};

}  // namespace trainer::hdf5
