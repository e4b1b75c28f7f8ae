#include "data/hdf5/array.h"
#include "data/hdf5/filters.h"
#include "data/images/pixels.h"
#include "tests/fuzz/target.h"
#include "trainer/csv.h"
#include "trainer/hdf5.h"
#include "trainer/idx.h"
#include "trainer/numpy.h"

namespace trainer::fuzz {
namespace {

void parse_npy(std::string_view input) {
  const std::string path = file_with(input);
  attempt([&] { load_npy(path); });
  npy_dataset({path}).read().next();
}

void parse_npz(std::string_view input) {
  const Arrays arrays = load_npz(file_with(input));
  for (const std::string& name : arrays.names()) attempt([&] { arrays[name]; });
}

void parse_idx(std::string_view input) { load_idx(file_with(input)); }

/// The first two bytes choose options, and zeros the defaults.
void parse_csv(std::string_view input) {
  CsvOptions options;
  const unsigned flags = take_byte(input);
  const unsigned choices = take_byte(input);
  options.missing = static_cast<Missing>((flags & 3U) % 3);
  options.quotes = (flags & 4U) == 0;
  if ((flags & 8U) != 0) options.missing_markers = {"?", "-200"};
  if ((flags & 16U) != 0) options.text_columns = {"column1"};
  if ((flags & 32U) != 0) options.skip_lines = {2};
  if ((flags & 64U) != 0) options.footer_lines = 1;
  if ((flags & 128U) != 0) options.encoding = "LATIN1";
  if ((choices & 3U) != 0) options.separator = ",; "[(choices & 3U) - 1];
  if ((choices & 12U) != 0) options.header_line = (choices >> 2U & 3U) - 1;
  if ((choices & 16U) != 0) options.decimal = ',';
  if ((choices & 32U) != 0) options.thousands = '.';
  if ((choices & 64U) != 0) options.row_names = true;
  if ((choices & 128U) != 0) options.columns = {"a..c"};
  const CsvTable table = load_csv(file_with(input), options);
  for (const std::string& name : table.names()) attempt([&] { table[name]; });
  table.run_starts(2);
  table.matrix(table.names());
}

void parse_exif(std::string_view input) {
  const int orientation = images::exif_orientation({reinterpret_cast<const uint8_t*>(input.data()), input.size()});
  images::upright(images::new_image(2, 3, 3), orientation);
}

/// A byte each for the number of filters, those that are skipped, the element's width and the chunk's size, one for
/// each filter, and then the stored chunk.
void parse_hdf5_chunk(std::string_view input) {
  using Kind = hdf5::Filter::Kind;
  constexpr std::array kKinds{Kind::Gzip, Kind::Shuffle, Kind::Fletcher32, Kind::Lzf};
  std::vector<hdf5::Filter> filters(take_byte(input) % 5);
  const unsigned skipped = take_byte(input);
  const int64_t width = 1 + take_byte(input);
  std::vector<std::byte> chunk(1 + take_byte(input));
  for (hdf5::Filter& filter : filters) filter = {kKinds[take_byte(input) % kKinds.size()], width};
  hdf5::ChunkDecoder().decode(filters, skipped, std::as_bytes(std::span(input)), chunk);
}

/// An array may be far larger than its file, which holds no chunk that was never written. So only the first row of each
/// is read.
void parse_hdf5_data(std::string_view input) {
  const std::string path = file_with(input);
  for (const std::string& name : hdf5_names(path)) {
    attempt([&] {
      const hdf5::Array array = hdf5::describe(path, {name})[0];
      // Filters that only HDF5 can undo are its own parsers, and they trust the chunks.
      if (array.reader == hdf5::Array::Reader::Library && array.chunk.rank() > 0 && array.chunk_record_bytes == 0)
        return;
      hdf5_dataset({path}, {name}, {.block_bytes = 1024}).read().next();
    });
  }
}

const Registration kNpy("npy", {parse_npy});
const Registration kNpz("npz", {parse_npz});
const Registration kIdx("idx", {parse_idx});
const Registration kCsv("csv", {parse_csv});
const Registration kExif("exif", {parse_exif});
const Registration kHdf5Chunk("hdf5_chunk", {parse_hdf5_chunk});
const Registration kHdf5Data("hdf5_data", {parse_hdf5_data});

}  // namespace
}  // namespace trainer::fuzz
