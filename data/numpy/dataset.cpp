#include <algorithm>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/numpy/npy.h"
#include "data/pipeline/block_cache.h"
#include "trainer/numpy.h"

namespace trainer {
namespace {

// Small blocks shuffle best. They grow only so that a huge file has not too many, or so that a file in Fortran order,
// which takes a call to the system for each column, gives many rows at a time.
constexpr int64_t kLeastBlockBytes = int64_t{256} << 10;
constexpr int64_t kMostBlockBytes = int64_t{4} << 20;
constexpr int64_t kFortranRows = 1024;
constexpr int64_t kManyBlocks = int64_t{1} << 16;

template <class Action>
auto naming(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.add_context(fmt::format("npy_dataset: '{}'", path));
    throw;
  }
}

numpy::NpyFile open_rows(const std::string& path) {
  numpy::NpyFile file(path);
  if (file.layout().shape.rank() == 0) fail<ShapeError>("it holds a scalar, which has no rows. Read it with load_npy.");
  return file;
}

Tensor read_block(const numpy::NpyFile& file, int64_t first, int64_t count) {
  Tensor rows = empty(file.layout().shape.with(0, count), file.layout().encoding.dtype, Device::cpu());
  file.read_rows(first, count, host_elements(rows));
  file.source().check_unchanged();
  return rows;
}

}  // namespace

Dataset npy_dataset(const std::vector<std::string>& paths) {
  if (paths.empty()) fail<UsageError>("npy_dataset: it needs at least one file");
  std::vector<numpy::NpyFile> files;
  int64_t row_bytes = 0;
  int64_t wanted_rows = 1;
  for (const std::string& path : paths) {
    const numpy::Layout& layout = files.emplace_back(naming(path, [&] { return open_rows(path); })).layout();
    if (layout.shape[0] != files.front().layout().shape[0]) {
      fail<ShapeError>("npy_dataset: '{}' has the shape {} and '{}' has {}. All need as many rows.", path, layout.shape,
                       paths.front(), files.front().layout().shape);
    }
    row_bytes += layout.shape.slice(1).elements() * element_size(layout.encoding.dtype);
    if (layout.fortran_order) wanted_rows = kFortranRows;
  }
  const int64_t rows = files.front().layout().shape[0];
  const int64_t block_bytes =
      std::clamp(std::max(wanted_rows, rows / kManyBlocks) * row_bytes, kLeastBlockBytes, kMostBlockBytes);
  const int64_t block_rows = std::max<int64_t>(row_bytes == 0 ? rows : block_bytes / row_bytes, 1);

  pipeline::Blocks blocks{{}, {0, rows}, std::min(block_rows, rows) * row_bytes, rows * row_bytes};
  for (int64_t first = 0; first < rows; first += block_rows) blocks.starts.push_back(first);
  blocks.starts.push_back(rows);
  return pipeline::from_blocks(std::move(blocks), [paths, files, rows, block_rows](int64_t block) {
    const int64_t first = block * block_rows;
    Tensors tensors;
    for (size_t i = 0; i < files.size(); ++i)
      tensors.push_back(
          naming(paths[i], [&] { return read_block(files[i], first, std::min(block_rows, rows - first)); }));
    return tensors;
  });
}

}  // namespace trainer
