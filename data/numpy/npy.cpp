#include "data/numpy/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/parallel.h"
#include "core/tensor_state.h"
#include "data/numpy/header.h"
#include "data/numpy/mapping.h"
#include "trainer/numpy.h"

namespace trainer {
namespace numpy {
namespace {

// Elements that need converting or reordering pass through buffers of this many.
constexpr int64_t kConvertElements = int64_t{1} << 15;
constexpr int64_t kReorderElements = int64_t{1} << 20;
// A thread's share of a file is a multiple of this, so that it fills whole huge pages.
constexpr int64_t kShareElements = int64_t{1} << 21;
// A smaller file is read in a moment, and then ties up neither a descriptor nor a thread.
constexpr int64_t kLeastMappedBytes = int64_t{256} << 20;

void check_size(const Header& header, int64_t needed, int64_t available) {
  if (needed > available) {
    fail<FileError>("it is cut off: the shape {} of '{}' needs {} bytes, and only {} follow. Save or copy it again.",
                    header.shape, header.type, needed, available);
  }
  if (needed < available) {
    fail<FileError>(
        "the shape {} of '{}' needs {} bytes, but {} follow. It is damaged, or several arrays were saved into it: "
        "join them with np.concatenate, or use np.savez.",
        header.shape, header.type, needed, available);
  }
}

/// Visits the rows of a row-major array, which lie along its last axis, with the first axis running fastest.
class FortranRows {
 public:
  explicit FortranRows(const Shape& shape) : shape_(shape), strides_(contiguous_strides(shape)) {}

  /// The offset of the next row, in elements. The first row follows the last.
  int64_t next() {
    const int64_t row = offset_;
    for (int axis = 0; axis < shape_.rank() - 1; ++axis) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      index_[axis] = 0;
    }
    return row;
  }

 private:
  Shape shape_;
  Shape strides_;
  std::array<int64_t, Shape::kMaxRank> index_{};
  int64_t offset_ = 0;
};

/// Reads the next `count` elements into `values`.
using ReadNext = FunctionRef<void(std::byte* values, int64_t count)>;

// The file holds one column after another. As many whole columns as fit are read at once, so that neighbours in a row
// are written together; a longer column is read in parts.
template <int64_t kSize>
void reorder(ReadNext read, const Shape& shape, std::byte* values) {
  const int64_t columns = shape[-1];
  const int64_t rows = shape.elements() / columns;
  const int64_t block_rows = std::min(rows, kReorderElements);
  const int64_t block_columns = std::min(columns, kReorderElements / block_rows);
  std::vector<std::byte> block(block_rows * block_columns * kSize);
  FortranRows offsets(shape);
  for (int64_t column = 0; column < columns; column += block_columns) {
    const int64_t width = std::min(block_columns, columns - column);
    for (int64_t row = 0; row < rows; row += block_rows) {
      const int64_t height = std::min(block_rows, rows - row);
      read(block.data(), height * width);
      for (int64_t i = 0; i < height; ++i) {
        std::byte* place = values + (offsets.next() + column) * kSize;
        for (int64_t j = 0; j < width; ++j) std::memcpy(place + j * kSize, &block[(j * height + i) * kSize], kSize);
      }
    }
  }
}

void read_fortran_order(ReadNext read, const Shape& shape, DType dtype, std::byte* values) {
  const int64_t size = element_size(dtype);
  (size == 1 ? reorder<1> : size == 4 ? reorder<4> : reorder<8>)(read, shape, values);
}

}  // namespace

int64_t stored_bytes(const Shape& shape, const Encoding& encoding) {
  constexpr int64_t kMaxElements = int64_t{1} << 50;
  int64_t bound = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound) || bound > kMaxElements) {
      fail<FileError>("its header is damaged: the shape {} is larger than any file. Save it again.", shape);
    }
  }
  return shape.elements() * encoding.stored_size;
}

void read_elements(Source& source, const Encoding& encoding, std::byte* values, int64_t count) {
  if (encoding.is_verbatim) return source.read({values, static_cast<size_t>(count * encoding.stored_size)});
  std::vector<std::byte> stored(std::min(count, kConvertElements) * encoding.stored_size);
  for (int64_t done = 0; done < count; done += kConvertElements) {
    const int64_t now = std::min(count - done, kConvertElements);
    source.read(std::span(stored).first(now * encoding.stored_size));
    encoding.convert(stored.data(), values + done * element_size(encoding.dtype), now);
  }
}

Layout read_layout(Source& source) {
  const Header header = read_header(source);
  const Encoding encoding = find_encoding(header.type);
  check_size(header, stored_bytes(header.shape, encoding), source.remaining());
  const int64_t elements = header.shape.elements();
  const bool is_line =
      elements == 0 || std::find(header.shape.begin(), header.shape.end(), elements) != header.shape.end();
  return {header.shape, encoding, header.fortran_order && header.shape.rank() > 1 && !is_line};
}

Tensor read_array(Source& source) {
  const Layout layout = read_layout(source);
  Tensor tensor = empty(layout.shape, layout.encoding.dtype, Device::cpu());
  const auto read = [&](std::byte* values, int64_t count) { read_elements(source, layout.encoding, values, count); };
  if (layout.fortran_order) {
    read_fortran_order(read, layout.shape, tensor.dtype(), host_elements(tensor));
  } else {
    read(host_elements(tensor), tensor.elements());
  }
  return tensor;
}

NpyFile::NpyFile(const std::string& path)
    : file_(std::make_shared<FileSource>(path)), layout_(read_layout(*file_)), start_(file_->position()) {}

void NpyFile::read_elements(int64_t first, int64_t count, std::byte* values) const {
  FilePart part(*file_, start_ + first * layout_.encoding.stored_size);
  numpy::read_elements(part, layout_.encoding, values, count);
}

void NpyFile::read_rows(int64_t first, int64_t count, std::byte* values) const {
  const int64_t row_elements = layout_.shape.slice(1).elements();
  if (!layout_.fortran_order) return read_elements(first * row_elements, count * row_elements, values);
  // The rows make up a smaller array in the same order, which lies in the file as runs of `count` elements.
  int64_t done = 0;
  const auto read = [&](std::byte* to, int64_t wanted) {
    while (wanted > 0) {
      const int64_t run = count == layout_.shape[0] ? wanted : std::min(wanted, count - done % count);
      read_elements(done / count * layout_.shape[0] + first + done % count, run, to);
      to += run * element_size(layout_.encoding.dtype);
      done += run;
      wanted -= run;
    }
  };
  read_fortran_order(read, layout_.shape.with(0, count), layout_.encoding.dtype, values);
}

Tensor NpyFile::read_all() const {
  Tensor tensor = empty(layout_.shape, layout_.encoding.dtype, Device::cpu());
  std::byte* values = host_elements(tensor);
  const int64_t size = element_size(tensor.dtype());
  if (layout_.fortran_order) {
    // Bands of rows that fit the cache, but are long enough to repay a call to the system for each column.
    constexpr int64_t kLeastBandRows = 2048;
    const int64_t rows = tensor.dim(0);
    const int64_t row_elements = tensor.elements() / rows;
    const int64_t band = std::max(kLeastBandRows, kReorderElements / row_elements) | 16;  // No power of two.
    parallel_for(OwnThreads::workers(), divide_up(rows, band), [&](int64_t task, int /*worker*/) {
      read_rows(task * band, std::min(band, rows - task * band), values + task * band * row_elements * size);
    });
  } else {
    parallel_ranges(OwnThreads::workers(), tensor.elements(), kShareElements,
                    [&](int64_t begin, int64_t end) { read_elements(begin, end - begin, values + begin * size); });
  }
  file_->check_unchanged();
  return tensor;
}

Tensor NpyFile::map(const std::string& name) const {
  if (!layout_.encoding.is_verbatim || layout_.fortran_order || start_ % layout_.encoding.stored_size != 0) return {};
  auto state = std::make_shared<TensorState>();
  state->storage = map_file(file_, start_, name);
  state->shape = layout_.shape;
  state->strides = contiguous_strides(layout_.shape);
  state->dtype = layout_.encoding.dtype;
  return state->storage == nullptr ? Tensor() : Tensor(std::move(state));
}

}  // namespace numpy

Tensor load_npy(const std::string& path) {
  const std::string context = fmt::format("load_npy: '{}'", path);
  try {
    const numpy::NpyFile file(path);
    const Tensor mapped = file.source().size() < numpy::kLeastMappedBytes ? Tensor() : file.map(context);
    return mapped.defined() ? mapped : file.read_all();
  } catch (const OutOfMemoryError& error) {
    fail<OutOfMemoryError>("{}: {} Or stream its rows with npy_dataset.", context, error.what());
  } catch (Error& error) {
    error.add_context(context);
    throw;
  }
}

}  // namespace trainer
