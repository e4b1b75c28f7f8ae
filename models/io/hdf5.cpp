#include "models/io/hdf5.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/host_memory.h"
#include "core/tensor_state.h"
#include "data/hdf5/check.h"
#include "data/hdf5/library.h"
#include "dist/agreement.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

using namespace hdf5;

constexpr size_t kMostObjects = 500'000;
constexpr int kMostDepth = 200;

/// HDF5 tells files in memory apart by name, and wants a name that no file on disk has.
std::string memory_name() {
  static uint64_t count = 0;
  return fmt::format("/dev/null/{}", count++);
}

/// Callbacks with which HDF5 takes `memory` for any that it asks for, and neither copies, resizes nor frees it.
H5FD_file_image_callbacks_t borrowing(void* memory) {
  return {[](size_t, H5FD_file_image_op_t, void* own) { return own; },
          [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
          [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
          [](void*, H5FD_file_image_op_t, void*) -> herr_t { return 0; },
          [](void* own) { return own; },
          [](void*) -> herr_t { return 0; },
          memory};
}

/// Lets HDF5 read `image` where it lies, instead of copying it twice.
void lend_image(hid_t access, std::span<const std::byte> image) {
  void* bytes = const_cast<std::byte*>(image.data());
  H5FD_file_image_callbacks_t callbacks = borrowing(bytes);
  checked(TRAINER_HDF5(H5Pset_file_image_callbacks)(access, &callbacks));
  checked(TRAINER_HDF5(H5Pset_file_image)(access, bytes, image.size()));
}

}  // namespace

Hdf5File::Hdf5File(const std::string& path) {
  hdf5::check_structure(path);
  const hdf5::Scope scope;
  file_ = checked(TRAINER_HDF5(H5Fopen)(path.c_str(), kReadOnly, H5P_DEFAULT));
  list_all();
}

Hdf5File::Hdf5File(std::span<const std::byte> image) {
  if (image.size() < kHdf5Magic.size() || std::memcmp(image.data(), kHdf5Magic.data(), kHdf5Magic.size()) != 0)
    fail<FileError>("its weights are not an HDF5 file");
  hdf5::check_structure(image);
  const hdf5::Scope scope;
  const Handle access(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_FILE_ACCESS_ID_g)));
  checked(TRAINER_HDF5(H5Pset_fapl_core)(access, 1 << 16, false));
  lend_image(access, image);
  file_ = checked(TRAINER_HDF5(H5Fopen)(memory_name().c_str(), kReadOnly, access));
  list_all();
}

Hdf5File::~Hdf5File() { close_if_possible(file_); }

void Hdf5File::list_all() {
  try {
    hsize_t bytes = 0;
    checked(TRAINER_HDF5(H5Fget_filesize)(file_, &bytes));
    bytes_ = static_cast<int64_t>(bytes);
    list(file_, "", 0);
  } catch (...) {
    TRAINER_HDF5(H5Fclose)(file_);
    throw;
  }
}

void Hdf5File::list(int64_t group, const std::string& path, int depth) {
  if (depth > kMostDepth) fail<FileError>("its HDF5 groups are nested over {} levels deep", kMostDepth);
  groups_.insert(path);
  using Links = std::vector<std::pair<std::string, bool>>;
  Links links;
  const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* found) -> herr_t {
    static_cast<Links*>(found)->emplace_back(name, link->type == H5L_TYPE_HARD);
    return static_cast<Links*>(found)->size() > kMostObjects ? 1 : 0;
  };
  checked(TRAINER_HDF5(H5Literate)(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &links));
  for (const auto& [name, is_hard] : links) {
    const std::string inner = path.empty() ? name : fmt::format("{}/{}", path, name);
    if (!is_hard || name.find('/') != std::string::npos)
      fail<FileError>("'{}' is a link to another file or place, which is never followed", inner);
    if (groups_.size() + shapes_.size() > kMostObjects) fail<FileError>("it has over {} HDF5 objects", kMostObjects);
    const Handle object(TRAINER_HDF5(H5Oopen)(group, name.c_str(), H5P_DEFAULT));
    const H5I_type_t type = TRAINER_HDF5(H5Iget_type)(object);
    if (type == H5I_GROUP) list(object, inner, depth + 1);
    if (type == H5I_DATASET) add_array(object, inner);
  }
}

void Hdf5File::add_array(int64_t array, const std::string& path) {
  const Handle creation(TRAINER_HDF5(H5Dget_create_plist)(array));
  if (TRAINER_HDF5(H5Pget_layout)(creation) == H5D_VIRTUAL ||
      checked(TRAINER_HDF5(H5Pget_external_count)(creation)) > 0)
    fail<FileError>("'{}' is stored in another file, which is never followed", path);
  // A filter can unpack to any size, and can name a plug-in for HDF5 to run.
  if (checked(TRAINER_HDF5(H5Pget_nfilters)(creation)) > 0)
    fail<FileError>("'{}' is compressed or filtered, as Keras never does. Undo that with h5repack -f NONE.", path);
  const Handle type(TRAINER_HDF5(H5Dget_type)(array));
  if (!is_plain_number(type)) fail<FileError>("'{}' does not hold plain numbers", path);

  const Handle space(TRAINER_HDF5(H5Dget_space)(array));
  const int rank = checked(TRAINER_HDF5(H5Sget_simple_extent_ndims)(space));
  if (rank > Shape::kMaxRank || TRAINER_HDF5(H5Sget_simple_extent_type)(space) == H5S_NULL)
    fail<FileError>("'{}' has no shape of up to {} axes", path, Shape::kMaxRank);
  std::array<hsize_t, Shape::kMaxRank> sizes{};
  checked(TRAINER_HDF5(H5Sget_simple_extent_dims)(space, sizes.data(), nullptr));
  Shape shape;
  auto needed = static_cast<double>(TRAINER_HDF5(H5Tget_size)(type));
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(static_cast<int64_t>(sizes[axis]));
    needed *= static_cast<double>(sizes[axis]);
  }
  const auto stored = static_cast<double>(TRAINER_HDF5(H5Dget_storage_size)(array));
  if (needed > stored || needed > static_cast<double>(bytes_ - claimed_bytes_))
    fail<FileError>("it is damaged: '{}' claims the shape {}, but the file does not hold that much", path, shape);
  claimed_bytes_ += static_cast<int64_t>(needed);
  shapes_[path] = shape;
}

Tensor Hdf5File::read(const std::string& name, DType dtype) const {
  Tensor tensor = empty(shapes_.at(name), dtype, Device::cpu());
  if (tensor.elements() == 0) return tensor;
  std::byte* values = host_elements(tensor);
  const hdf5::Scope scope;
  const Handle array(TRAINER_HDF5(H5Dopen2)(file_, name.c_str(), H5P_DEFAULT));
  checked(TRAINER_HDF5(H5Dread)(array, memory_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  return tensor;
}

std::vector<std::string> Hdf5File::texts(const std::string& group, const std::string& attribute) const {
  if (!has_group(group)) return {};
  const hdf5::Scope scope;
  const Handle owner(TRAINER_HDF5(H5Oopen)(file_, ("/" + group).c_str(), H5P_DEFAULT));
  if (checked(TRAINER_HDF5(H5Aexists)(owner, attribute.c_str())) == 0) return {};
  const Handle value(TRAINER_HDF5(H5Aopen)(owner, attribute.c_str(), H5P_DEFAULT));
  const Handle type(TRAINER_HDF5(H5Aget_type)(value));
  const Handle space(TRAINER_HDF5(H5Aget_space)(value));
  const auto count = static_cast<size_t>(checked(TRAINER_HDF5(H5Sget_simple_extent_npoints)(space)));
  if (count == 0) return {};
  const size_t size = TRAINER_HDF5(H5Tget_size)(type);
  if (TRAINER_HDF5(H5Tget_class)(type) != H5T_STRING || size == 0 || count > static_cast<size_t>(bytes_) / size)
    fail<FileError>("it is damaged: the attribute '{}' is not text that fits in the file", attribute);

  std::vector<std::string> result;
  if (checked(TRAINER_HDF5(H5Tis_variable_str)(type)) > 0) {
    std::vector<char*> pointers(count);
    checked(TRAINER_HDF5(H5Aread)(value, type, pointers.data()));
    for (char* text : pointers) {
      result.emplace_back(text != nullptr ? text : "");
      TRAINER_HDF5(H5free_memory)(text);
    }
    return result;
  }
  std::string letters(count * size, '\0');
  checked(TRAINER_HDF5(H5Aread)(value, type, letters.data()));
  for (size_t i = 0; i < count; ++i) result.emplace_back(&letters[i * size], strnlen(&letters[i * size], size));
  return result;
}

void Hdf5Image::lend_memory(int64_t access) {
  const auto resize = [](void* /*old*/, size_t size, H5FD_file_image_op_t, void* image) -> void* {
    Hdf5Image& own = *static_cast<Hdf5Image*>(image);
    void* const larger = allocate_on_heap(static_cast<int64_t>(size));
    if (larger == nullptr) return nullptr;
    if (own.size_ > 0) std::memcpy(larger, own.memory_.get(), std::min(own.size_, size));
    own.memory_.reset(larger);
    own.size_ = size;
    return larger;
  };
  H5FD_file_image_callbacks_t callbacks = borrowing(this);
  callbacks.image_realloc = resize;
  checked(TRAINER_HDF5(H5Pset_file_image_callbacks)(access, &callbacks));
}

Hdf5Image::Hdf5Image(const NamedTensors& arrays, const std::vector<std::string>& groups) {
  size_t expected = 4096 * (1 + arrays.size() + groups.size());
  for (const NamedTensor& array : arrays) expected += array.tensor.elements() * element_size(array.tensor.dtype());

  const hdf5::Scope scope;
  const Handle access(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_FILE_ACCESS_ID_g)));
  checked(TRAINER_HDF5(H5Pset_fapl_core)(access, expected, false));
  lend_memory(access);
  size_t used = 0;
  {
    const Handle file(TRAINER_HDF5(H5Fcreate)(memory_name().c_str(), kTruncate, H5P_DEFAULT, access));
    const Handle linking = linking_with_groups();
    const Handle creation = timeless_creation();

    for (const std::string& group : groups) {
      const Handle made(TRAINER_HDF5(H5Gcreate2)(file, group.c_str(), linking, H5P_DEFAULT, H5P_DEFAULT));
    }
    for (const auto& [name, tensor] : arrays) {
      const std::vector<hsize_t> sizes(tensor.shape().begin(), tensor.shape().end());
      const Handle space(TRAINER_HDF5(H5Screate_simple)(tensor.rank(), sizes.data(), nullptr));
      const hid_t type = memory_type(tensor.dtype());
      const Handle array(TRAINER_HDF5(H5Dcreate2)(file, name.c_str(), type, space, linking, creation, H5P_DEFAULT));
      if (tensor.elements() > 0)
        checked(TRAINER_HDF5(H5Dwrite)(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, HostCopy(tensor).bytes.data()));
    }
    checked(TRAINER_HDF5(H5Fflush)(file, H5F_SCOPE_LOCAL));
    used = checked(TRAINER_HDF5(H5Fget_file_image)(file, nullptr, 0));
  }  // Closing the file completes it.
  size_ = used;
}

}  // namespace trainer
