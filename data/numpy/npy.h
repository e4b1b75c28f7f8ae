#pragma once

#include <memory>
#include <string>

#include "data/numpy/encoding.h"
#include "data/numpy/source.h"
#include "trainer/tensor.h"

namespace trainer::numpy {

/// What an array takes up in a file. Throws if a header claims an absurd shape.
int64_t stored_bytes(const Shape& shape, const Encoding& encoding);

/// Reads and converts `count` elements into `values`.
void read_elements(Source& source, const Encoding& encoding, std::byte* values, int64_t count);

/// Reads all of `source` as an .npy file. The caller adds the file's name to an error.
Tensor read_array(Source& source);

struct Layout {
  Shape shape;
  Encoding encoding;
  bool fortran_order;  ///< False where both orders are the same.
};

/// Reads the header, and checks that exactly the elements follow.
Layout read_layout(Source& source);

/// An open .npy file, which several threads may read at once. The caller adds the file's name to an error.
class NpyFile {
 public:
  explicit NpyFile(const std::string& path);

  const Layout& layout() const { return layout_; }
  const FileSource& source() const { return *file_; }

  /// Puts `count` rows of the first axis, which must be 1 or more, into `values` in row-major order.
  void read_rows(int64_t first, int64_t count, std::byte* values) const;
  Tensor read_all() const;
  /// The same as `read_all` with no reading, or undefined where that cannot be had. Later errors begin with `name`.
  Tensor map(const std::string& name) const;

 private:
  void read_elements(int64_t first, int64_t count, std::byte* values) const;

  std::shared_ptr<FileSource> file_;
  Layout layout_;
  int64_t start_;
};

}  // namespace trainer::numpy
