#pragma once

#include <string>
#include <vector>

#include "core/function_ref.h"
#include "data/hdf5/filters.h"
#include "data/numpy/encoding.h"
#include "trainer/shape.h"

namespace trainer::hdf5 {

/// A file as it was when its arrays were described.
struct FileStamp {
  std::string path;
  int64_t bytes = 0;
  int64_t changed = 0;  ///< In nanoseconds.

  bool operator==(const FileStamp&) const = default;
};

/// Throws unless `path` is a regular file that can be read.
FileStamp stamp_of(const std::string& path);

/// Runs `work`, and puts the path and any name before the message of its error.
void in_file(const std::string& path, const std::string& name, FunctionRef<void()> work);

/// An array, or a field of a table, with all that reading it takes. It holds nothing open. A record is one element of
/// the HDF5 dataset, of which the field's values are a part.
struct Array {
  enum class Reader : uint8_t {
    Contiguous,  ///< By the system alone.
    Chunks,      ///< The library finds and reads the chunks, and we decode them.
    Library      ///< The library does it all, and its records are the field alone.
  };

  uint64_t id = 0;  ///< No other has it.
  FileStamp file;
  std::string name;
  std::string dataset;
  std::vector<std::string> fields;

  /// Of the tensor: `extent`, and then the axes of a field that is an array.
  Shape shape;
  Shape extent;
  numpy::Encoding encoding{};
  int64_t record_bytes = 0;
  int64_t field_offset = 0;

  Reader reader = Reader::Library;
  int64_t address = 0;  ///< Of contiguous values.
  Shape chunk;          ///< No axes if it has no chunks.
  /// A record's bytes in a chunk. 0 unless the chunks' sizes have no checksum, and we can undo their filters.
  int64_t chunk_record_bytes = 0;
  std::vector<Filter> filters;

  int64_t rows() const { return extent.rank() == 0 ? 1 : extent[0]; }
  int64_t stored_row_bytes() const { return extent.slice(1).elements() * record_bytes; }
  int64_t row_bytes() const {
    return shape.slice(extent.rank() == 0 ? 0 : 1).elements() * element_size(encoding.dtype);
  }
};

/// Opens the file once for all of them.
std::vector<Array> describe(const std::string& path, const std::vector<std::string>& names);

/// Of the arrays and fields that hold numbers.
std::vector<std::string> names_in(const std::string& path);

}  // namespace trainer::hdf5
