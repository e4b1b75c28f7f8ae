#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/parallel.h"
#include "core/tensor_state.h"
#include "core/warning.h"
#include "data/hdf5/read.h"
#include "data/pipeline/block_cache.h"
#include "data/pipeline/distinct_files.h"
#include "trainer/hdf5.h"

namespace trainer {
namespace {

using hdf5::Array;
using pipeline::Blocks;

// A shuffle holds at least eight blocks, so taller chunks are read in parts.
constexpr int64_t kMostBlockBytes = int64_t{16} << 20;
constexpr int64_t kMostRowBytes = int64_t{1} << 30;
constexpr int64_t kMostBlocks = int64_t{1} << 27;
constexpr int64_t kBookkeepingBytes = 1024;

int64_t row_cost(const Array& array) { return std::max({array.row_bytes(), array.stored_row_bytes(), int64_t{1}}); }

/// Whole chunks of `array` that come to about `block_bytes`.
int64_t rows_per_block(const Array& array, int64_t row_bytes, int64_t block_bytes) {
  const int64_t unit = array.chunk.rank() == 0 ? 1 : array.chunk[0];
  return std::max<int64_t>(block_bytes / row_bytes / unit, 1) * unit;
}

std::vector<std::string> files_in(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    std::string ending = entry->path().extension();
    for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if ((ending == ".h5" || ending == ".hdf5") && !is_hidden) files.push_back(entry->path());
  }
  if (error) fail<FileError>("{}: the folder cannot be read: {}", path, error.message());
  if (files.empty())
    fail<FileError>("{}: the folder has no .h5 or .hdf5 files. Those in its subfolders are not taken.", path);
  std::ranges::sort(files);
  return files;
}

/// The files of a data set, and where their rows are cut into blocks.
class Catalogue {
 public:
  Catalogue(const char* operation, const std::vector<std::string>& paths, const std::vector<std::string>& names,
            bool has_classes, const Hdf5Options& options)
      : has_classes_(has_classes), block_bytes_(options.block_bytes) {
    if (paths.empty() || names.empty()) fail<UsageError>("{}: it needs at least one path and one name", operation);
    if (block_bytes_ < 1 || block_bytes_ > kMostRowBytes)
      fail<UsageError>("{}: block_bytes is from 1 to 1 GiB, not {}", operation, block_bytes_);
    blocks_.starts = blocks_.groups = {0};
    pipeline::DistinctFiles distinct(operation);
    for (size_t label = 0; label < paths.size(); ++label) {
      for (const std::string& path : files_in(paths[label])) {
        add({hdf5::describe(distinct.add(path), names), static_cast<int32_t>(label)});
        if (!has_classes) blocks_.groups.push_back(blocks_.starts.back());
      }
      if (!has_classes) continue;
      if (blocks_.groups.back() == blocks_.starts.back())
        fail<FileError>("{}: class {} has no rows", paths[label], label);
      blocks_.groups.push_back(blocks_.starts.back());
    }
    blocks_.renumber([](int64_t row) { return row; });
  }

  const Blocks& blocks() const { return blocks_; }

  Tensors load(hdf5::OpenDatasets& open, int64_t block) const {
    const int64_t start = blocks_.starts[block];
    const int64_t count = blocks_.starts[block + 1] - start;
    const int64_t number = pipeline::run_of(file_starts_, start);
    hdf5::RowReader reader(open);
    Tensors rows;
    for (const Array& array : files_[number].arrays) {
      rows.push_back(empty(array.shape.with(0, count), array.encoding.dtype, Device::cpu()));
      reader.read(array, start - file_starts_[number], count, host_elements(rows.back()));
    }
    if (has_classes_) {
      rows.push_back(empty({count}, DType::Int32, Device::cpu()));
      std::fill_n(reinterpret_cast<int32_t*>(host_elements(rows.back())), count, files_[number].label);
    }
    return rows;
  }

 private:
  struct File {
    std::vector<Array> arrays;
    int32_t label;
  };

  void check(const File& file) const {
    for (size_t i = 0; i < file.arrays.size(); ++i) {
      const Array& array = file.arrays[i];
      const Array& first = file.arrays[0];
      const Array& earlier = files_.empty() ? array : files_[0].arrays[i];
      hdf5::in_file(array.file.path, array.name, [&] {
        if (array.extent.rank() == 0)
          fail<FileError>("it is a single value, which has no rows. Read it with load_hdf5.");
        if (row_cost(array) > kMostRowBytes)
          fail<FileError>("it has the shape {}, and a row may take at most 1 GiB", array.shape);
        if (array.rows() != first.rows())
          fail<FileError>("it has {} rows, but '{}' has {}. All need as many.", array.rows(), first.name, first.rows());
        if (array.rows() > 0 &&
            (array.shape.slice(1) != earlier.shape.slice(1) || array.encoding.dtype != earlier.encoding.dtype)) {
          fail<FileError>("its rows are {} {}, but in {} they are {} {}. All files need the same.",
                          array.encoding.dtype, array.shape.slice(1), earlier.file.path, earlier.encoding.dtype,
                          earlier.shape.slice(1));
        }
      });
    }
  }

  void add(File file) {
    check(file);
    const Array& widest = *std::ranges::max_element(file.arrays, {}, row_cost);
    const int64_t rows = widest.rows();
    if (rows == 0) return;
    int64_t row_bytes = has_classes_ ? sizeof(int32_t) : 0;
    for (const Array& array : file.arrays) row_bytes += array.row_bytes();
    const int64_t cost = std::max(row_bytes, row_cost(widest));
    const int64_t step = std::min(rows_per_block(widest, cost, block_bytes_), rows);
    const int64_t parts = std::min(divide_up(step * cost, std::max(kMostBlockBytes, block_bytes_)), step);
    if (parts > 2 && !widest.filters.empty()) {
      warn_once(
          fmt::format("'{}' has compressed chunks that span over {} MiB of rows, so each is decoded several times. "
                      "Chunks of a few whole rows are faster.",
                      widest.name, 2 * kMostBlockBytes >> 20));
    }
    if (divide_up(rows, step) * parts > kMostBlocks - std::ssize(blocks_.starts))
      fail<FileError>("{}: with it the data set has over {} blocks. Raise block_bytes.", widest.file.path, kMostBlocks);

    const int64_t start = blocks_.starts.back();
    const int64_t height = divide_up(step, parts);
    const int64_t bookkeeping = kBookkeepingBytes * (1 + std::ssize(file.arrays));
    for (int64_t row = 0; row < rows;) {
      row = std::min({row + height, (row / step + 1) * step, rows});
      blocks_.starts.push_back(start + row);
      blocks_.total_bytes += bookkeeping;
    }
    blocks_.total_bytes += rows * row_bytes;
    blocks_.largest_bytes = std::max(blocks_.largest_bytes, height * row_bytes + bookkeeping);
    file_starts_.push_back(start);
    files_.push_back(std::move(file));
  }

  bool has_classes_;
  int64_t block_bytes_;
  std::vector<File> files_;
  std::vector<int64_t> file_starts_;
  Blocks blocks_;
};

Dataset stream(const std::shared_ptr<const Catalogue>& catalogue) {
  return pipeline::from_blocks(catalogue->blocks(), [catalogue] {
    return [catalogue, open = hdf5::open_datasets()](int64_t block) { return catalogue->load(*open, block); };
  });
}

}  // namespace

Dataset hdf5_dataset(const std::vector<std::string>& paths, const std::vector<std::string>& names,
                     const Hdf5Options& options) {
  return stream(std::make_shared<Catalogue>("hdf5_dataset", paths, names, false, options));
}

Dataset hdf5_class_dataset(const std::vector<std::string>& classes, const std::vector<std::string>& names,
                           const Hdf5Options& options) {
  return stream(std::make_shared<Catalogue>("hdf5_class_dataset", classes, names, true, options));
}

std::vector<std::string> hdf5_names(const std::string& path) { return hdf5::names_in(files_in(path)[0]); }

Tensor load_hdf5(const std::string& path, const std::string& name) {
  const Array array = hdf5::describe(path, {name})[0];
  if (const int64_t bytes = array.rows() * array.row_bytes(); bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES)) {
    fail<OutOfMemoryError>(
        "{}: '{}': its shape, {}, takes {} MiB, which is more than this machine has. Stream it with hdf5_dataset.",
        path, name, array.shape, bytes >> 20);
  }
  Tensor tensor = empty(array.shape, array.encoding.dtype, Device::cpu());
  if (tensor.elements() == 0) return tensor;
  std::byte* values = host_elements(tensor);
  const auto open = hdf5::open_datasets();
  const int64_t step = rows_per_block(array, row_cost(array), Hdf5Options().block_bytes);
  parallel_for(OwnThreads::workers(), divide_up(array.rows(), step), [&](int64_t block, int /*worker*/) {
    const int64_t first = block * step;
    hdf5::RowReader(*open).read(array, first, std::min(step, array.rows() - first), values + first * array.row_bytes());
  });
  return tensor;
}

}  // namespace trainer
