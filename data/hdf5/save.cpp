#include <algorithm>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/atomic_file.h"
#include "data/hdf5/array.h"
#include "data/hdf5/library.h"
#include "trainer/hdf5.h"

namespace trainer {
namespace {

using namespace hdf5;

constexpr int64_t kUsualChunkBytes = int64_t{256} << 10;

/// Bool is the enumeration that h5py takes for it.
Handle stored_type(DType dtype) {
  if (dtype != DType::Bool) return Handle(TRAINER_HDF5(H5Tcopy)(memory_type(dtype)));
  Handle type(TRAINER_HDF5(H5Tenum_create)(TRAINER_HDF5(H5T_NATIVE_INT8_g)));
  for (const int8_t value : {0, 1}) checked(TRAINER_HDF5(H5Tenum_insert)(type, value == 0 ? "FALSE" : "TRUE", &value));
  return type;
}

void write(hid_t file, const std::string& name, const Tensor& tensor, const Hdf5SaveOptions& options) {
  std::vector<hsize_t> sizes(tensor.shape().begin(), tensor.shape().end());
  const Handle space(TRAINER_HDF5(H5Screate_simple)(tensor.rank(), sizes.data(), nullptr));
  const Handle creation = timeless_creation();
  if ((options.chunk_rows > 0 || options.gzip_level > 0) && tensor.rank() > 0 && tensor.elements() > 0) {
    const int64_t row_bytes = tensor.shape().slice(1).elements() * element_size(tensor.dtype());
    sizes[0] = std::clamp<int64_t>(options.chunk_rows > 0 ? options.chunk_rows : kUsualChunkBytes / row_bytes, 1,
                                   tensor.dim(0));
    checked(TRAINER_HDF5(H5Pset_chunk)(creation, tensor.rank(), sizes.data()));
    if (options.gzip_level > 0) {
      checked(TRAINER_HDF5(H5Pset_shuffle)(creation));
      checked(TRAINER_HDF5(H5Pset_deflate)(creation, options.gzip_level));
    }
  }
  const Handle type = stored_type(tensor.dtype());
  const Handle array(
      TRAINER_HDF5(H5Dcreate2)(file, name.c_str(), type, space, linking_with_groups(), creation, H5P_DEFAULT));
  if (tensor.elements() == 0) return;
  const DeviceScope on_host(Device::cpu());
  const Tensor values = tensor.is_contiguous() ? tensor.detach().to(Device::cpu()) : tensor.detach().clone();
  checked(TRAINER_HDF5(H5Dwrite)(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, host_elements(values)));
  checked(TRAINER_HDF5(H5Dflush)(array));
}

}  // namespace

void save_hdf5(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays,
               const Hdf5SaveOptions& options) {
  if (options.chunk_rows < 0 || options.gzip_level < 0 || options.gzip_level > 9) {
    fail<UsageError>("save_hdf5: chunk_rows is 0 or more and gzip_level from 0 to 9, not {} and {}", options.chunk_rows,
                     options.gzip_level);
  }
  in_file(path, "", [&] {
    AtomicFile target(path);
    {
      const Scope scope("the file cannot be written");
      const Handle file(TRAINER_HDF5(H5Fcreate)(target.temporary_path().c_str(), kTruncate, H5P_DEFAULT, H5P_DEFAULT));
      for (const auto& array : arrays)
        in_file(fmt::format("'{}'", array.first), "", [&] { write(file, array.first, array.second, options); });
      checked(TRAINER_HDF5(H5Fflush)(file, H5F_SCOPE_LOCAL));
    }
    target.commit();
  });
}

}  // namespace trainer
