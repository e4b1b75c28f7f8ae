// The structures and their fields are those of the HDF5 File Format Specification.

#include "data/hdf5/check_values.h"

#include <bit>

namespace trainer::hdf5 {
namespace {

constexpr int kMostDepth = 32;

enum Class : uint8_t { Integer, Float, Time, Text, Bits, Opaque, Compound, Reference, Enum, Variable, Array, Complex };

/// The product of `count` sizes, which is below 2^32.
uint64_t take_sizes(Cursor& from, uint64_t count) {
  uint64_t product = 1;
  for (uint64_t axis = 0; axis < count; ++axis) {
    product *= from.number(4);
    from.need(product > 0 && product <= UINT32_MAX);
  }
  return product;
}

void check_member(Cursor& type, uint64_t version, uint64_t whole, int depth) {
  type.skip_name(version < 3);
  const uint64_t offset = type.number(version < 3 ? 4 : (std::bit_width(whole) + 7) / 8);
  uint64_t count = 1;
  if (version == 1) {
    const uint64_t rank = type.number(1);
    type.take(11);
    Cursor sizes = type.take(16);
    count = take_sizes(sizes, rank);
  }
  type.need(offset <= whole && count * check_any_type(type, depth + 1) <= whole - offset);
}

}  // namespace

uint64_t check_any_type(Cursor& type, int depth) {
  const uint64_t first = type.number(1);
  const uint64_t kind = first & 15;
  const uint64_t version = first >> 4;
  const uint64_t details = type.number(3);
  const uint64_t members = details & 0xffff;
  const uint64_t size = type.number(4);
  type.need(size > 0 && kind <= Complex && depth < kMostDepth);
  type.take(kind == Integer || kind == Bits ? 4 : kind == Float ? 12 : kind == Time ? 2 : 0);
  if (kind == Opaque) type.take(details & 255);
  if (kind == Reference) type.need(size >= 8);
  if (kind == Complex) type.need(2 * check_any_type(type, depth + 1) == size);
  if (kind == Variable) type.need(size == 16 && (details & 15) <= 1 && check_any_type(type, depth + 1) > 0);
  for (uint64_t i = 0; kind == Compound && i < members; ++i) check_member(type, version, size, depth);
  if (kind == Enum) {
    type.need((Cursor(type).number(1) & 15) == Integer && check_any_type(type, depth + 1) == size);
    for (uint64_t i = 0; i < members; ++i) type.skip_name(version < 3);
    type.take(members * size);
  }
  if (kind == Array) {
    const uint64_t rank = type.number(1);
    type.take(version < 3 ? 3 : 0);
    const uint64_t count = take_sizes(type, rank);
    type.take(version < 3 ? 4 * rank : 0);
    type.need(rank <= 32 && count * check_any_type(type, depth + 1) == size);
  }
  return size;
}

void check_filters(Cursor message) {
  const uint64_t version = message.number(1);
  const uint64_t filters = message.number(1);
  message.take(version == 1 ? 6 : 0);
  for (uint64_t i = 0; i < filters; ++i) {
    const bool has_name = message.number(2) >= 256 || version == 1;
    const uint64_t name_bytes = message.number(has_name ? 2 : 0);
    message.take(2);
    const uint64_t parameters = message.number(2);
    message.need(name_bytes == 0 || message.take(name_bytes).has_zero());
    message.take(4 * parameters, version == 1);
  }
}

}  // namespace trainer::hdf5
