#pragma once

#include <memory>

#include "data/hdf5/array.h"

namespace trainer::hdf5 {

/// The few datasets that were read last, kept open for as long as anybody holds this.
class OpenDatasets;
std::shared_ptr<OpenDatasets> open_datasets();

/// Reads rows of arrays, in one thread. It keeps the last records, for the next field of the same table.
class RowReader {
 public:
  explicit RowReader(OpenDatasets& open) : open_(open) {}

  /// Writes `count` rows from `first` on, as the tensor has them.
  void read(const Array& array, int64_t first, int64_t count, std::byte* values);

 private:
  void read_records(const Array& array, int64_t first, int64_t count, std::byte* records);

  OpenDatasets& open_;
  Scratch scratch_;
  std::byte* records_ = nullptr;
  const Array* last_ = nullptr;
  std::pair<int64_t, int64_t> last_rows_;
};

}  // namespace trainer::hdf5
