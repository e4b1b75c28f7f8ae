#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <sstream>
#include <utility>

#include "core/activity.h"
#include "core/arithmetic.h"
#include "core/fail.h"
#include "data/hdf5/array.h"
#include "data/hdf5/check.h"
#include "data/hdf5/types.h"
#include "data/numpy/source.h"

namespace trainer::hdf5 {
namespace {

constexpr size_t kMostLinks = 1'000'000;
constexpr int kMostDepth = 200;
constexpr double kGibibyte = 0x1p30;
// Chunks that are unwritten or all alike take next to no room, so a small file may be right to claim much.
constexpr double kFreeBytes = kGibibyte;
constexpr double kFreeChunks = 100'000;
constexpr double kMostExpansion = 10'000;
constexpr double kMostChunkBytes = 2 * kGibibyte;

/// A file that is open, within a Scope.
class File {
 public:
  explicit File(const FileStamp& stamp)
      : bytes_(stamp.path),
        file_(open(stamp, bytes_)),
        links_(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_LINK_ACCESS_ID_g))) {
    const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) -> herr_t {
      return -1;
    };
    checked(TRAINER_HDF5(H5Pset_elink_cb)(links_, refuse, nullptr));
    const Handle creation(TRAINER_HDF5(H5Fget_create_plist)(file_));
    checked(TRAINER_HDF5(H5Pget_userblock)(creation, &base_));
    checked(TRAINER_HDF5(H5Pget_sizes)(creation, &address_bytes_, &size_bytes_));
  }

  std::vector<std::string> names() const {
    struct Visit {
      const File& file;
      std::vector<std::string> links = {};
      std::exception_ptr error = {};
    } visit{*this};
    const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* state) -> herr_t {
      Visit& own = *static_cast<Visit*>(state);
      try {
        const std::string& path = own.links.emplace_back(name);
        if (own.links.size() > kMostLinks || std::ranges::count(path, '/') > kMostDepth)
          fail<FileError>("it has over {} objects or {} levels of groups, which is too many to list", kMostLinks,
                          kMostDepth);
        own.file.check_target(*link);  // Before the library enters it.
      } catch (...) {
        own.error = std::current_exception();
      }
      return own.error ? 1 : 0;
    };
    // If the library sorts a large group and finds it damaged, it frees pointers that it never set.
    checked(TRAINER_HDF5(H5Lvisit)(file_, H5_INDEX_NAME, H5_ITER_NATIVE, add, &visit));
    if (visit.error) std::rethrow_exception(visit.error);
    std::ranges::sort(visit.links);
    std::vector<std::string> found;
    for (const std::string& name : visit.links) {
      int64_t ignored = 0;
      const std::optional<Handle> object = follow(name, ignored);
      if (object && TRAINER_HDF5(H5Iget_type)(*object) == H5I_DATASET)
        list_numbers(Handle(TRAINER_HDF5(H5Dget_type)(*object)), name, found);
    }
    return found;
  }

  /// Opens the dataset that the array's name starts with, and takes the rest of the name for fields.
  Handle find(Array& array) const {
    std::optional<Handle> dataset;
    std::istringstream parts(array.name);
    for (std::string part; std::getline(parts, part, '/');) {
      if (part.empty()) continue;
      if (dataset) {
        array.fields.push_back(part);
        continue;
      }
      array.dataset += "/" + part;
      if (checked(TRAINER_HDF5(H5Lexists)(file_, array.dataset.c_str(), links_)) == 0) break;
      std::optional<Handle> object = follow(array.dataset, array.chunk_record_bytes);
      if (!object)
        fail<FileError>("it is a link that leads nowhere, or to another file. Give the file that holds the array.");
      if (TRAINER_HDF5(H5Iget_type)(*object) == H5I_DATASET) dataset = std::move(object);
    }
    if (!dataset) fail<FileError>("there is no such array. The file has {}.", quoted_list(names()));
    return std::move(*dataset);
  }

 private:
  static Handle open(const FileStamp& stamp, const numpy::FileSource& bytes) {
    if (TRAINER_HDF5(H5Fis_hdf5)(stamp.path.c_str()) == 0)
      fail<FileError>("{}", stamp.bytes == 0 ? "it is empty" : "it is not an HDF5 file");
    check_root_header(bytes);
    const Scope scope("it is damaged or cut off, or another program is writing it");
    return Handle(TRAINER_HDF5(H5Fopen)(stamp.path.c_str(), kReadOnly, H5P_DEFAULT));
  }

  uint64_t check_target(const H5L_info_t& link) const {
    uint64_t address = 0;
    std::memcpy(&address, &link.u, sizeof address);  // Versions of the library name it differently.
    const bool is_known = link.type == H5L_TYPE_HARD && address_bytes_ == 8 && size_bytes_ == 8;
    return is_known ? check_header(bytes_, base_, address) : 0;
  }

  /// Nothing if the link leads nowhere, or out of the file.
  std::optional<Handle> follow(const std::string& name, int64_t& chunk_record_bytes) const {
    H5L_info_t link{};
    checked(TRAINER_HDF5(H5Lget_info)(file_, name.c_str(), &link, links_));
    chunk_record_bytes = static_cast<int64_t>(check_target(link));
    const hid_t id = TRAINER_HDF5(H5Oopen)(file_, name.c_str(), links_);
    if (id < 0 && link.type != H5L_TYPE_HARD) return {};
    return Handle(id);
  }

  numpy::FileSource bytes_;
  Handle file_;
  Handle links_;
  hsize_t base_ = 0;
  size_t address_bytes_ = 0;
  size_t size_bytes_ = 0;
};

/// Sets the shapes, unless they are more than the file can hold.
void read_shape(hid_t dataset, const Shape& field, Array& array) {
  const Handle space(TRAINER_HDF5(H5Dget_space)(dataset));
  const int rank = checked(TRAINER_HDF5(H5Sget_simple_extent_ndims)(space));
  if (TRAINER_HDF5(H5Sget_simple_extent_type)(space) == H5S_NULL) fail<FileError>("it has no shape and no values");
  if (rank + field.rank() > Shape::kMaxRank)
    fail<FileError>("it has {} axes, and a tensor at most {}", rank + field.rank(), Shape::kMaxRank);
  std::array<hsize_t, Shape::kMaxRank> sizes{};
  std::array<hsize_t, Shape::kMaxRank> limits{};
  checked(TRAINER_HDF5(H5Sget_simple_extent_dims)(space, sizes.data(), limits.data()));
  auto bytes = static_cast<double>(array.record_bytes);
  bool fits = true;
  for (int axis = 0; axis < rank; ++axis) {
    array.extent.push_back(static_cast<int64_t>(sizes[axis]));
    bytes *= std::max(1.0, static_cast<double>(sizes[axis]));
    fits &= sizes[axis] <= limits[axis];
  }
  array.shape = array.extent.append(field);
  if (!fits)
    fail<FileError>("it is damaged: its shape, {}, is beyond the largest that it says it can have", array.shape);
  if (bytes > kFreeBytes + kMostExpansion * static_cast<double>(array.file.bytes)) {
    fail<FileError>(
        "it claims the shape {}, which takes {:.3g} bytes, in a file of {}. The limit is 1 GiB and {} times the file.",
        array.shape, bytes, array.file.bytes, kMostExpansion);
  }
}

/// False if there is one that only the library can undo.
bool read_filters(hid_t creation, Array& array) {
  bool are_all_own = true;
  for (int step = 0; step < checked(TRAINER_HDF5(H5Pget_nfilters)(creation)); ++step) {
    unsigned flags = 0;
    std::array<unsigned, 4> parameters{};
    size_t count = parameters.size();
    std::array<char, 80> name{};
    const H5Z_filter_t number = checked(TRAINER_HDF5(H5Pget_filter2)(creation, step, &flags, &count, parameters.data(),
                                                                     name.size() - 1, name.data(), nullptr));
    if (is_own_filter(number)) {
      array.filters.push_back({static_cast<Filter::Kind>(number), std::max<int64_t>(parameters[0], 1)});
      continue;
    }
    are_all_own = false;
    // Szip divides by its sizes without a look at them.
    if (number == H5Z_FILTER_SZIP && std::ranges::count(parameters, 0U) > 0)
      fail<FileError>("the settings of its szip filter are damaged");
    if (TRAINER_HDF5(H5Zfilter_avail)(number) <= 0) {
      fail<FileError>(
          "it needs the filter '{}' (number {}), which is not installed. Install HDF5's plug-in for it, such as "
          "Debian's "
          "hdf5-filter-plugin-blosc-serial for Blosc, or set HDF5_PLUGIN_PATH to the plug-in's folder.",
          name.data(), number);
    }
  }
  return are_all_own;
}

void read_chunking(hid_t creation, Array& array) {
  std::array<hsize_t, Shape::kMaxRank> sizes{};
  const int rank = checked(TRAINER_HDF5(H5Pget_chunk)(creation, Shape::kMaxRank, sizes.data()));
  if (rank != array.extent.rank() || rank == 0)
    fail<FileError>("it is damaged: it has {} axes and its chunks {}", array.extent.rank(), rank);
  auto bytes = static_cast<double>(array.record_bytes);
  for (int axis = 0; axis < rank; ++axis) {
    array.chunk.push_back(static_cast<int64_t>(sizes[axis]));
    bytes *= static_cast<double>(sizes[axis]);
  }
  if (bytes == 0 || bytes > kMostChunkBytes)
    fail<FileError>("it claims chunks of {}, which take {:.3g} bytes. The limit is 2 GiB.", array.chunk, bytes);
  double chunks = 1;
  for (int axis = 0; axis < rank; ++axis)
    chunks *= static_cast<double>(divide_up(array.extent[axis], array.chunk[axis]));
  if (chunks > kFreeChunks + static_cast<double>(array.file.bytes)) {
    fail<FileError>(
        "it claims the shape {} in {:.3g} chunks, in a file of {} bytes. The limit is {} and one for each byte.",
        array.shape, chunks, array.file.bytes, kFreeChunks);
  }
  unsigned options = 0;  // The only one leaves the chunks at the edge unfiltered.
  checked(TRAINER_HDF5(H5Pget_chunk_opts)(creation, &options));
  if (read_filters(creation, array) && options == 0) array.reader = Array::Reader::Chunks;
}

void read_layout(hid_t dataset, Array& array) {
  const Handle creation(TRAINER_HDF5(H5Dget_create_plist)(dataset));
  const H5D_layout_t layout = TRAINER_HDF5(H5Pget_layout)(creation);
  // The library would take a missing file for fill values, and would read any file that this one names.
  if (layout == H5D_VIRTUAL || checked(TRAINER_HDF5(H5Pget_external_count)(creation)) > 0)
    fail<FileError>(
        "its values lie in other files, which are never followed. Give those files, or copy them into one.");
  if (layout == H5D_CHUNKED) return read_chunking(creation, array);

  const haddr_t address = TRAINER_HDF5(H5Dget_offset)(dataset);
  const hsize_t stored = TRAINER_HDF5(H5Dget_storage_size)(dataset);
  if (layout == H5D_CONTIGUOUS && stored == 0) return;  // It was never written.
  const hsize_t bytes = array.extent.elements() * array.record_bytes;
  const auto end = static_cast<hsize_t>(array.file.bytes);
  if (stored < bytes || (layout == H5D_CONTIGUOUS && (address > end || bytes > end - address)))
    fail<FileError>("it is damaged or cut off: its shape, {}, takes {} bytes, and the file does not hold them",
                    array.shape, bytes);
  if (layout != H5D_CONTIGUOUS) return;
  array.reader = Array::Reader::Contiguous;
  array.address = static_cast<int64_t>(address);
}

void describe_array(const File& file, Array& array) {
  static std::atomic<uint64_t> count = 0;
  array.id = ++count;
  const Handle dataset = file.find(array);
  const Handle type(TRAINER_HDF5(H5Dget_type)(dataset));
  const Field field = find_field(type, array.fields);
  array.encoding = field.encoding;
  array.field_offset = field.offset;
  array.record_bytes = static_cast<int64_t>(TRAINER_HDF5(H5Tget_size)(type));
  read_shape(dataset, field.shape, array);
  read_layout(dataset, array);
  if (array.chunk_record_bytes > 0 && std::cmp_not_equal(array.chunk_record_bytes, stored_size_of(type)))
    fail<FileError>("it is damaged: its type and its chunks do not agree on the size of a value");
  if (array.reader != Array::Reader::Chunks) array.chunk_record_bytes = 0;
  if (field.needs_library) array.reader = Array::Reader::Library;
  if (array.reader != Array::Reader::Library) return;
  array.field_offset = 0;
  array.record_bytes = field.shape.elements() * field.encoding.stored_size;
}

}  // namespace

FileStamp stamp_of(const std::string& path) {
  struct stat status {};
  if (fstat(numpy::FileSource(path).descriptor(), &status) != 0) fail<FileError>("the file cannot be examined");
  return {path, status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void in_file(const std::string& path, const std::string& name, FunctionRef<void()> work) {
  const Activity activity("in the HDF5 file '{0}'", path);
  try {
    work();
  } catch (Error& error) {
    error.add_context(name.empty() ? path : fmt::format("{}: '{}'", path, name));
    throw;
  }
}

std::vector<Array> describe(const std::string& path, const std::vector<std::string>& names) {
  const Scope scope;
  FileStamp stamp;
  std::unique_ptr<File> file;
  in_file(path, "", [&] { file = std::make_unique<File>(stamp = stamp_of(path)); });
  std::vector<Array> arrays(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    arrays[i].file = stamp;
    arrays[i].name = names[i];
    in_file(path, names[i], [&] { describe_array(*file, arrays[i]); });
  }
  return arrays;
}

std::vector<std::string> names_in(const std::string& path) {
  const Scope scope;
  std::vector<std::string> names;
  in_file(path, "", [&] { names = File(stamp_of(path)).names(); });
  return names;
}

}  // namespace trainer::hdf5
