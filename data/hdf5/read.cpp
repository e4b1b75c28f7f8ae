#include "data/hdf5/read.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "core/activity.h"
#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/hdf5/types.h"
#include "data/numpy/source.h"

namespace trainer::hdf5 {
namespace {

using Sizes = std::array<hsize_t, Shape::kMaxRank>;

Sizes sizes_of(const Shape& shape) {
  Sizes sizes{};
  std::ranges::copy(shape, sizes.begin());
  return sizes;
}

void check_unchanged(const FileStamp& file) {
  if (stamp_of(file.path) != file)
    fail<FileError>("the file has changed since it was first opened. Make the data set again.");
}

}  // namespace

class OpenDatasets {
 public:
  OpenDatasets() = default;
  ~OpenDatasets() {
    for (auto& [id, handle] : open_) close_if_possible(handle.release());
  }
  OpenDatasets(const OpenDatasets&) = delete;
  OpenDatasets& operator=(const OpenDatasets&) = delete;

  /// Valid within the caller's Scope, until the next call.
  hid_t find(const Array& array) {
    constexpr size_t kMostOpen = 16;
    const auto found = std::ranges::find(open_, array.id, &Open::first);
    if (found != open_.end()) {
      open_.splice(open_.begin(), open_, found);
      return found->second;
    }
    if (open_.size() == kMostOpen) open_.pop_back();
    const Handle file(TRAINER_HDF5(H5Fopen)(array.file.path.c_str(), kReadOnly, H5P_DEFAULT));
    // Whole chunks are read, and kept by the caller, so the library's cache would only take memory.
    const Handle access(TRAINER_HDF5(H5Pcreate)(TRAINER_HDF5(H5P_CLS_DATASET_ACCESS_ID_g)));
    checked(TRAINER_HDF5(H5Pset_chunk_cache)(access, 1, 0, 1));
    return open_.emplace_front(array.id, Handle(TRAINER_HDF5(H5Dopen2)(file, array.dataset.c_str(), access))).second;
  }

 private:
  using Open = std::pair<uint64_t, Handle>;
  std::list<Open> open_;  // A dataset keeps its file open.
};

std::shared_ptr<OpenDatasets> open_datasets() {
  static auto* const shared = new std::weak_ptr<OpenDatasets>;
  const Scope scope;
  std::shared_ptr<OpenDatasets> open = shared->lock();
  if (open == nullptr) *shared = open = std::make_shared<OpenDatasets>();
  return open;
}

namespace {

/// A box of a dataset's records.
struct Box {
  Shape start;
  Shape size;
};

/// The records of some whole rows, in row-major order.
struct Rows {
  Box box;
  std::byte* records;
};

/// Has the library write the records of `part`, as `type`, to their places in `rows`.
void read_by_library(hid_t dataset, hid_t type, const Box& part, const Rows& rows) {
  const Handle from(TRAINER_HDF5(H5Dget_space)(dataset));
  const Handle to(TRAINER_HDF5(H5Screate_simple)(rows.box.size.rank(), sizes_of(rows.box.size).data(), nullptr));
  if (part.size.rank() > 0) {
    const auto select = [&](hid_t space, const Shape& start) {
      checked(TRAINER_HDF5(H5Sselect_hyperslab)(space, H5S_SELECT_SET, sizes_of(start).data(), nullptr,
                                                sizes_of(part.size).data(), nullptr));
    };
    select(from, part.start);
    select(to, part.start.with(0, part.start[0] - rows.box.start[0]));
  }
  // It leaves unwritten records as they are if the dataset has no fill value.
  const std::vector<std::byte> zero(TRAINER_HDF5(H5Tget_size)(type));
  checked(TRAINER_HDF5(H5Dfill)(zero.data(), type, rows.records, type, to));
  checked(TRAINER_HDF5(H5Dread)(dataset, type, to, from, H5P_DEFAULT, rows.records));
}

/// Reads the chunks that some rows lie in. It holds the library only to fetch them as they are stored. Where the rows
/// have no memory, it only makes sure that each chunk is whole.
class ChunkReader {
 public:
  ChunkReader(const Array& array, OpenDatasets& open, const Rows& rows)
      : array_(array),
        open_(open),
        rows_(rows),
        next_(rows.box.start),
        chunk_strides_(contiguous_strides(array.chunk)),
        row_strides_(contiguous_strides(rows.box.size)) {
    next_[0] -= next_[0] % array.chunk[0];
  }

  void read() {
    while (has_next()) {
      for (const Stored& chunk : fetch()) {
        try {
          decode(chunk);
        } catch (FileError& error) {
          error.add_context(fmt::format("the chunk at {} is damaged", to_string(chunk.start)));
          throw;
        }
      }
    }
  }

 private:
  struct Stored {
    Shape start;
    uint32_t skipped_filters;
    std::span<const std::byte> bytes;
  };

  bool has_next() const { return next_[0] < rows_.box.start[0] + rows_.box.size[0]; }

  void advance() {
    int axis = next_.rank() - 1;
    for (; axis > 0 && next_[axis] + array_.chunk[axis] >= array_.extent[axis]; --axis) next_[axis] = 0;
    next_[axis] += array_.chunk[axis];
  }

  /// The part of the chunk at `start` that is wanted.
  Box part_of(const Shape& start) const {
    Box part{start, start};
    for (int axis = 0; axis < start.rank(); ++axis) {
      part.start[axis] = std::max(start[axis], rows_.box.start[axis]);
      part.size[axis] =
          std::min(start[axis] + array_.chunk[axis], rows_.box.start[axis] + rows_.box.size[axis]) - part.start[axis];
    }
    return part;
  }

  /// The next chunks, as many as are worth one turn at the lock.
  std::vector<Stored> fetch() {
    constexpr int64_t kBytesPerTurn = int64_t{1} << 20;
    constexpr size_t kChunksPerTurn = 1024;
    std::vector<Stored> chunks;
    std::span<std::byte> room;
    const Scope scope;
    const hid_t dataset = open_.find(array_);
    for (; has_next() && chunks.size() < kChunksPerTurn; advance()) {
      const Sizes start = sizes_of(next_);
      hsize_t bytes = 0;
      // This fails alike for a chunk that was never written and for a damaged index. The library's read tells them
      // apart.
      if (TRAINER_HDF5(H5Dget_chunk_storage_size)(dataset, start.data(), &bytes) < 0 || bytes == 0) {
        if (rows_.records != nullptr)
          read_by_library(dataset, Handle(TRAINER_HDF5(H5Dget_type)(dataset)), part_of(next_), rows_);
        continue;
      }
      if (std::cmp_greater(bytes, array_.file.bytes))
        fail<FileError>("the chunk at {} is damaged: it claims {} bytes, in a file of {}", next_, bytes,
                        array_.file.bytes);
      if (chunks.empty()) room = stored_.take(std::max(kBytesPerTurn, static_cast<int64_t>(bytes)));
      if (bytes > room.size()) break;
      Stored& chunk = chunks.emplace_back(Stored{next_, 0, room.first(bytes)});
      checked(TRAINER_HDF5(H5Dread_chunk)(dataset, H5P_DEFAULT, start.data(), &chunk.skipped_filters, room.data()));
      room = room.subspan(bytes);
    }
    return chunks;
  }

  void decode(const Stored& chunk) {
    const Box part = part_of(chunk.start);
    const int64_t bytes =
        array_.chunk.elements() * (rows_.records != nullptr ? array_.record_bytes : array_.chunk_record_bytes);
    if (bytes / numpy::kMostDeflateRatio > 2 * std::ssize(chunk.bytes))
      fail<FileError>("its {} bytes cannot unpack to {}", chunk.bytes.size(), bytes);
    if (rows_.records == nullptr)
      return decoder_.decode(array_.filters, chunk.skipped_filters, chunk.bytes, decoded_.take(bytes));
    int64_t from = 0;
    int64_t to = 0;
    for (int axis = 0; axis < part.start.rank(); ++axis) {
      from += (part.start[axis] - chunk.start[axis]) * chunk_strides_[axis] * array_.record_bytes;
      to += (part.start[axis] - rows_.box.start[axis]) * row_strides_[axis] * array_.record_bytes;
    }
    // From `inner` on, the part is one run of bytes in the chunk and in the rows.
    int inner = part.size.rank() - 1;
    while (inner > 0 && part.size[inner] == array_.chunk[inner] && part.size[inner] == rows_.box.size[inner]) --inner;
    const bool is_whole = inner == 0 && part.size[0] == array_.chunk[0];
    const std::span<std::byte> decoded = is_whole ? std::span(rows_.records + to, bytes) : decoded_.take(bytes);
    decoder_.decode(array_.filters, chunk.skipped_filters, chunk.bytes, decoded);
    if (!is_whole) copy(part.size, 0, inner, decoded.data() + from, rows_.records + to);
  }

  void copy(const Shape& size, int axis, int inner, const std::byte* from, std::byte* to) const {
    const int64_t run = size[inner] * chunk_strides_[inner] * array_.record_bytes;
    const int64_t count = axis == inner ? 1 : size[axis];
    const int64_t from_step = chunk_strides_[axis] * array_.record_bytes;
    const int64_t to_step = row_strides_[axis] * array_.record_bytes;
    for (int64_t i = 0; i < count; ++i) {
      if (axis + 1 < inner) {
        copy(size, axis + 1, inner, from + i * from_step, to + i * to_step);
      } else {
        std::memcpy(to + i * to_step, from + i * from_step, run);
      }
    }
  }

  const Array& array_;
  OpenDatasets& open_;
  Rows rows_;
  Shape next_;
  Shape chunk_strides_;
  Shape row_strides_;
  Scratch stored_;
  Scratch decoded_;
  ChunkDecoder decoder_;
};

}  // namespace

void RowReader::read_records(const Array& array, int64_t first, int64_t count, std::byte* records) {
  const Activity activity("reading '{0}' at row {1}", array.file.path, first);
  check_unchanged(array.file);
  if (array.reader == Array::Reader::Contiguous) {
    const numpy::FileSource file(array.file.path);
    return numpy::FilePart(file, array.address + first * array.stored_row_bytes())
        .read({records, static_cast<size_t>(count * array.stored_row_bytes())});
  }
  Rows rows{{{}, array.extent}, records};
  for (int axis = 0; axis < array.extent.rank(); ++axis) rows.box.start.push_back(axis == 0 ? first : 0);
  if (array.extent.rank() > 0) rows.box.size[0] = count;
  if (array.reader == Array::Reader::Chunks) return ChunkReader(array, open_, rows).read();
  // The library would read beyond the end of a chunk that is too short.
  if (array.chunk_record_bytes > 0) ChunkReader(array, open_, {rows.box, nullptr}).read();
  const Scope scope;
  const hid_t dataset = open_.find(array);
  read_by_library(dataset, find_field(Handle(TRAINER_HDF5(H5Dget_type)(dataset)), array.fields).memory_type, rows.box,
                  rows);
}

void RowReader::read(const Array& array, int64_t first, int64_t count, std::byte* values) {
  if (count == 0 || array.row_bytes() == 0) return;
  const numpy::Encoding& encoding = array.encoding;
  const int64_t numbers = array.shape.slice(array.extent.rank()).elements();
  const int64_t records = count * array.extent.slice(1).elements();
  const bool is_whole_record = numbers * encoding.stored_size == array.record_bytes;
  try {
    if (is_whole_record && encoding.is_verbatim) return read_records(array, first, count, values);
    if (last_ == nullptr || array.reader == Array::Reader::Library || last_->reader != array.reader ||
        last_->dataset != array.dataset || last_->file != array.file || last_rows_ != std::pair(first, count)) {
      last_ = nullptr;
      records_ = scratch_.take(records * array.record_bytes).data();
      read_records(array, first, count, records_);
      last_ = &array;
      last_rows_ = {first, count};
    }
    if (is_whole_record) return encoding.convert(records_, values, records * numbers);
    const int64_t step = numbers * element_size(encoding.dtype);
    for (int64_t i = 0; i < records; ++i)
      encoding.convert(records_ + i * array.record_bytes + array.field_offset, values + i * step, numbers);
  } catch (Error& error) {
    error.add_context(fmt::format("{}: '{}', rows {} to {}", array.file.path, array.name, first, first + count - 1));
    throw;
  }
}

}  // namespace trainer::hdf5
