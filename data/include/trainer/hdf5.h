#pragma once

#include <string>
#include <utility>
#include <vector>

#include "trainer/dataset.h"

// A name is an array's path in its file, such as "events/images", or that of a compound table followed by a field, such
// as "events/table/energy". Types are kept as `load_npy` keeps them. A file that cannot be used is a FileError.

namespace trainer {

struct Hdf5Options {
  /// About how much is read at a time. It is rounded to whole chunks.
  int64_t block_bytes = int64_t{1} << 20;
};

/// Streams the rows of the arrays `names`, file after file. Each path is a file, or a folder whose .h5 and .hdf5 files
/// are taken in the order of their names. Every file's shapes and types are checked at once.
Dataset hdf5_dataset(const std::vector<std::string>& paths, const std::vector<std::string>& names,
                     const Hdf5Options& options = {});

/// The same with one path for each class. Each element ends with its class's place in `classes`, an int32 scalar.
Dataset hdf5_class_dataset(const std::vector<std::string>& classes, const std::vector<std::string>& names,
                           const Hdf5Options& options = {});

/// A whole array, as a contiguous tensor on the CPU.
Tensor load_hdf5(const std::string& path, const std::string& name);

/// The names of the arrays and fields that hold numbers, in a file or in a folder's first file.
std::vector<std::string> hdf5_names(const std::string& path);

struct Hdf5SaveOptions {
  /// The rows in each chunk. With 0, plain arrays are contiguous and gzipped ones have chunks of about 256 KiB.
  int64_t chunk_rows = 0;
  /// From 1 to 9, or 0 for none.
  int gzip_level = 0;
};

/// Writes a file for h5py. An earlier file stays as it was unless the whole of the new one is written.
void save_hdf5(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays,
               const Hdf5SaveOptions& options = {});

}  // namespace trainer
