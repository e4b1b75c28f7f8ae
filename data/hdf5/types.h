#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/hdf5/library.h"
#include "data/numpy/encoding.h"
#include "trainer/shape.h"

// These are for use within a Scope.

namespace trainer::hdf5 {

/// The numbers that a list of field names picks out of a record.
struct Field {
  Shape shape;
  numpy::Encoding encoding;
  int64_t offset;
  /// Only the library can find or convert them. `encoding` is then that of what it gives.
  bool needs_library;
  /// A type with them alone, for H5Dread.
  Handle memory_type;
};

/// Throws if there is no such field, or if it does not hold numbers.
Field find_field(hid_t record, std::span<const std::string> names);

/// In a file with addresses of 8 bytes, where a text of any length takes more than its pointer.
size_t stored_size_of(hid_t type);

/// Adds `name` if the type holds numbers, or the names below it of the fields that do.
void list_numbers(hid_t type, const std::string& name, std::vector<std::string>& names);

/// Such as "'a', 'b' and 70 more", or "none".
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace trainer::hdf5
