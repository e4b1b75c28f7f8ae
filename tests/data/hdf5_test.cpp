#include <trainer/hdf5.h>

#include <fstream>
#include <sstream>

#include "data/hdf5/check.h"
#include "tests/data/dataset_test.h"
#include "tests/data/scratch_file.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {
namespace {

const std::string kLayouts = TRAINER_SOURCE_DIR "/tests/data/fixtures/layouts.h5";

std::string bytes_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

testing::AssertionResult refuses(const std::string& path, const std::string& name, std::string_view reason) {
  return throws<FileError>([&] { values(hdf5_dataset({path}, {name})); }, {path, reason});
}

TEST(Hdf5, EveryLayoutAndTypeGivesItsValues) {
  std::vector<std::string> names = hdf5_names(kLayouts);
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("count/"); });
  EXPECT_EQ(names.size(), 19U);
  for (const int64_t block_bytes : {1, 2000, 1 << 20}) {
    const Dataset all = hdf5_dataset({kLayouts}, names, {block_bytes}).batch(3);
    std::vector<Numbers> columns(names.size());
    for (const Tensors& batch : all) {
      for (size_t i = 0; i < names.size(); ++i)
        std::ranges::copy(batch[i].to_vector<int64_t>(), back_inserter(columns[i]));
    }
    for (size_t i = 0; i < names.size(); ++i) EXPECT_EQ(columns[i], count_up(0, 42)) << names[i];
  }
  for (const std::string& name : names) {
    const Tensor whole = load_hdf5(kLayouts, name);
    EXPECT_EQ(whole.shape(), Shape({7, 3, 2})) << name;
    EXPECT_EQ(whole.to_vector<int64_t>(), count_up(0, 42)) << name;
  }
  EXPECT_EQ(load_hdf5(kLayouts, "/flags").dtype(), DType::Bool);
  EXPECT_TRUE(has_values(load_hdf5(kLayouts, "flags"), {1, 0, 1}));
  EXPECT_TRUE(has_values(load_hdf5(kLayouts, "scalar"), {2.5}));
  EXPECT_TRUE(has_values(load_hdf5(kLayouts, "sparse"), {9, 9, 9, 4, 9, 9}));
  EXPECT_TRUE(has_values(load_hdf5(kLayouts, "unwritten"), {3, 3}));
}

TEST(Hdf5, SaysWhyAnArrayCannotBeUsed) {
  EXPECT_TRUE(refuses(kLayouts, "count/nothing", "'count/gzip', 'count/i1'"));
  EXPECT_TRUE(refuses(kLayouts, "count", "no such array"));
  EXPECT_TRUE(refuses(kLayouts, "count/table", "'text', 'a', 'inner'"));
  EXPECT_TRUE(refuses(kLayouts, "count/table/c", "no field 'c'"));
  EXPECT_TRUE(refuses(kLayouts, "words", "holds text"));
  EXPECT_TRUE(refuses(kLayouts, "scalar", "no rows"));
  EXPECT_TRUE(refuses(kLayouts, "absurd", "claims the shape (1099511627776, 1024)"));
  EXPECT_TRUE(refuses(kLayouts, "crumbs", "1.34e+08 chunks"));
  EXPECT_TRUE(refuses(kLayouts, "plugin", "number 399"));
  EXPECT_TRUE(refuses(kLayouts, "outside", "another file"));
  EXPECT_TRUE(refuses(kLayouts, "raw", "other files"));
  EXPECT_TRUE(throws<FileError>(
      [] {
        hdf5_dataset({kLayouts}, {"flags", "count/cut"});
      },
      {"'count/cut': it has 7 rows, but 'flags' has 3"}));
}

TEST(Hdf5, SaysWhereAFileIsDamaged) {
  std::string bytes = bytes_of(kLayouts);
  for (const size_t size : {size_t{20}, size_t{500}, bytes.size() - 1})
    EXPECT_TRUE(refuses(ScratchFile(bytes.substr(0, size)).path(), "flags", "cut off"));
  EXPECT_TRUE(refuses(ScratchFile("").path(), "x", "empty"));
  EXPECT_TRUE(refuses(ScratchFile("a,b\n1,2\n").path(), "x", "not an HDF5 file"));
  EXPECT_TRUE(refuses(kLayouts + "x", "x", "No such file"));
  bytes[bytes.find("checked!")] = 'C';
  EXPECT_TRUE(refuses(ScratchFile(bytes).path(), "checked", "rows 0 to 7: the chunk at (0) is damaged: its checksum"));

  const TemporaryFolder folder;
  save_hdf5(folder / "x.h5", {{"x", arange(3000)}}, {.chunk_rows = 1000, .gzip_level = 1});
  bytes = bytes_of(folder / "x.h5");
  std::string no_rows = bytes;
  no_rows.replace(no_rows.find(std::string("\xe8\3\0\0\x08\0\0\0", 8)), 2, 2,
                  '\0');  // The chunk's 1000 rows of 8 bytes.
  EXPECT_TRUE(refuses(ScratchFile(no_rows).path(), "x", "damaged near byte"));
  bytes[bytes.size() - 20] ^= 1;
  EXPECT_TRUE(refuses(ScratchFile(bytes).path(), "x", "the chunk at (2000) is damaged: its gzip data"));
}

TEST(Hdf5, SizesThatTheLibraryWouldTrustAreChecked) {
  using namespace std::string_literals;
  const TemporaryFolder folder;
  save_hdf5(folder / "x.h5", {{"x", arange(3000)}}, {.chunk_rows = 1000, .gzip_level = 1});
  const std::string whole = bytes_of(folder / "x.h5");
  std::string root = whole;
  root[static_cast<uint8_t>(whole[64]) + 11] = '\x70';  // The length of the header that byte 64 points to.
  EXPECT_TRUE(refuses(ScratchFile(root).path(), "x", "damaged near byte"));
  std::string narrow = whole;
  narrow[whole.find("\xe8\3\0\0\x08\0\0\0"s) + 4] = 4;
  EXPECT_TRUE(refuses(ScratchFile(narrow).path(), "x", "do not agree on the size of a value"));

  // The library reads a table with texts itself. Its chunks of 3 records of 76 bytes now claim 7.
  std::string table = bytes_of(kLayouts);
  table[table.find("\3\0\0\0\x4c\0\0\0"s)] = 7;
  EXPECT_TRUE(refuses(ScratchFile(table).path(), "count/texts/a", "the chunk at (0) is damaged"));

  std::string flags = bytes_of(kLayouts);
  flags[flags.find("\x18\2\0\0\1\0\0\0"s) + 4] = 40;  // An enumeration of 1 byte now has more than its numbers.
  EXPECT_TRUE(refuses(ScratchFile(flags).path(), "flags", "damaged near byte"));

  std::string links = bytes_of(TRAINER_SOURCE_DIR "/tests/models/fixtures/files/link.weights.h5");
  links.replace(links.rfind("\0\0"s + std::string(16, '\xff')) + 2, 8, 8, '\0');  // A heap, but no tree for it.
  EXPECT_TRUE(throws<FileError>([&] { hdf5::check_structure(ScratchFile(links).path()); }, {"damaged near byte"}));
}

TEST(Hdf5, AGroupWithDamagedLinksIsRefused) {
  std::string large = bytes_of(kLayouts);
  large[large.find("FHDB") + 30] ^= 1;  // In the heap that holds the root's links.
  EXPECT_TRUE(throws<FileError>([&] { hdf5_names(ScratchFile(large).path()); }, {"damaged"}));

  // A small group has its links in its header: a version, flags, a type, a name's length, the name and a length.
  const std::string small = bytes_of(TRAINER_SOURCE_DIR "/tests/models/fixtures/files/link.weights.h5");
  for (const int place : {-4, -3, -2, -1, 7}) {
    std::string bytes = small;
    bytes[bytes.find("layers") + place] = 63;
    const ScratchFile file(bytes);
    EXPECT_TRUE(throws<FileError>([&] { hdf5_names(file.path()); }, {"damaged near byte"})) << place;
    EXPECT_TRUE(throws<FileError>([&] { hdf5::check_structure(file.path()); }, {"damaged near byte"})) << place;
  }
}

TEST(Hdf5, AHeapOfNamesCannotClaimMoreThanItsFile) {
  const std::string whole = bytes_of(TRAINER_SOURCE_DIR "/tests/models/fixtures/files/external.weights.h5");
  for (const size_t heap : {whole.find("HEAP"), whole.rfind("HEAP")}) {  // The root's, and that of an array's files.
    std::string bytes = whole;
    bytes[heap + 13] = 1;
    const ScratchFile file(bytes);
    EXPECT_TRUE(throws<FileError>([&] { hdf5_names(file.path()); }, {"damaged near byte"})) << heap;
    EXPECT_TRUE(throws<FileError>([&] { hdf5::check_structure(file.path()); }, {"damaged near byte"})) << heap;
  }
}

TEST(Hdf5, AFolderNeedsLikeFilesThatStayAsTheyAre) {
  const TemporaryFolder folder;
  EXPECT_TRUE(refuses(folder.path(), "x", "no .h5"));
  save_hdf5(folder / "b.HDF5", {{"x", arange(2) + 3}});
  save_hdf5(folder / "a.h5", {{"x", arange(3, DType::Float32)}});
  save_hdf5(folder / "empty.h5", {{"x", zeros({0})}});
  std::ofstream(folder / "._a.h5") << "left by macOS";
  const Dataset all = hdf5_dataset({folder.path()}, {"x"});
  EXPECT_EQ(values(all), count_up(0, 5));
  save_hdf5(folder / "b.HDF5", {{"x", ones({2, 2})}});
  EXPECT_TRUE(throws<FileError>([&] { values(all); }, {"b.HDF5", "has changed"}));
  EXPECT_TRUE(refuses(folder.path(), "x", "b.HDF5: 'x': its rows are float32 (2), but in"));
}

TEST(Hdf5, SavesEveryTypeAndLayoutOrNothing) {
  const TemporaryFolder folder;
  const std::string path = folder / "x.h5";
  for (const Hdf5SaveOptions& options : {Hdf5SaveOptions{}, {.chunk_rows = 2}, {.gzip_level = 4}}) {
    std::vector<std::pair<std::string, Tensor>> arrays{{"scalar", ones({})}, {"none", zeros({0, 2})}};
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32, DType::Int64, DType::UInt8, DType::Bool})
      arrays.emplace_back("in/" + to_string(dtype), transpose(reshape(arange(6, dtype), {2, 3})));
    save_hdf5(path, arrays, options);
    for (const auto& [name, tensor] : arrays) EXPECT_TRUE(same_bits(load_hdf5(path, name), tensor)) << name;
  }
  EXPECT_TRUE(throws<FileError>([&] { save_hdf5(path, {{"x", ones({})}, {"x", ones({})}}); }, {path, "'x'", "exists"}));
  EXPECT_EQ(hdf5_names(path).size(), 8U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Hdf5, ThePublicSamplesGiveWhatH5pyGives) {
  const std::string folder = TRAINER_SOURCE_DIR "/../shared/data/hdf5/";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "the public data is not in " << folder;
  const Tensor table = reshape(arange(6), {6, 1}) + arange(5);
  for (const std::string file : {"smpl_f64be.h5", "smpl_i32be.h5", "smpl_i64le.h5"})
    EXPECT_EQ(load_hdf5(folder + file, "TestArray").to_vector(), table.to_vector()) << file;
  EXPECT_EQ(values(hdf5_dataset({folder + "test_szip.h5"}, {"dset_szip"})), count_up(0, 800));
  EXPECT_EQ(values(hdf5_dataset({folder + "smpl_compound_chunked.h5"}, {"CompoundChunked/a_name"})), count_up(0, 6));
  EXPECT_EQ(load_hdf5(folder + "smpl_compound_chunked.h5", "CompoundChunked/d_name").shape(), Shape({6, 5, 10}));
  try {
    EXPECT_EQ(load_hdf5(folder + "blosc_bigendian.h5", "i4").to_vector<int64_t>(), count_up(0, 10));
  } catch (const FileError& error) {
    EXPECT_NE(std::string(error.what()).find("the filter 'blosc'"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace trainer::test
