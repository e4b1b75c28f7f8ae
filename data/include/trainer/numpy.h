#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "trainer/dataset.h"
#include "trainer/tensor.h"

namespace trainer {

/// The named arrays of an .npz file. Copies share the tensors.
class Arrays {
 public:
  Arrays() = default;

  /// Throws a FileError if the file has no such array, if it was not read, or if no tensor can hold it, as with strings
  /// and objects.
  Tensor operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  /// In the file's order, with those that were not read and those that no tensor can hold.
  std::vector<std::string> names() const { return names_; }

 private:
  friend Arrays load_npz(const std::string& path);
  friend Arrays load_npz(const std::string& path, const std::vector<std::string>& names);
  /// Reads all arrays if `wanted` is null.
  Arrays(const std::string& path, const std::vector<std::string>* wanted);

  std::string path_;
  std::vector<std::string> names_;
  /// For each name its tensor, or why there is none.
  std::vector<std::variant<Tensor, std::string>> arrays_;
};

/// Reads a file of `numpy.save` into a contiguous tensor on the CPU. Values are kept exactly: float16 becomes float32;
/// int8, int16 and uint16 become int32; uint32 and uint64 become int64. Throws a FileError if it cannot. A large file
/// is mapped instead, yet writing to the tensor never changes the file, nor writing to the file the tensor.
Tensor load_npy(const std::string& path);

/// Reads a file of `numpy.savez` or `numpy.savez_compressed`, whose arrays get the types that `load_npy` gives.
Arrays load_npz(const std::string& path);
/// Reads only the arrays `names`, which the file must have. With none, it just lists what there is.
Arrays load_npz(const std::string& path, const std::vector<std::string>& names);

/// Streams .npy files of any size. Element i holds row i of each file, as in `npy_dataset({"x.npy", "y.npy"})`.
Dataset npy_dataset(const std::vector<std::string>& paths);

struct NumpyOptions {
  /// Rounds floating-point tensors to float16. A finite value beyond its range is an error.
  bool half = false;
  bool fortran_order = false;
  bool big_endian = false;
  /// For .npz files alone, as `numpy.savez_compressed`.
  bool compressed = false;
};

// These write files for `numpy.load`, with the same bytes each time. An earlier file stays as it was unless the whole
// of the new one is written.

void save_npy(const std::string& path, const Tensor& tensor, const NumpyOptions& options = {});
void save_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays,
              const NumpyOptions& options = {});

}  // namespace trainer
