#include <array>

#include "tests/data/scratch_file.h"
#include "tests/support/expect.h"
#include "trainer/numpy.h"

namespace trainer::test {
namespace {

using Names = std::vector<std::string>;
constexpr std::array kSoundFiles{"stored.npz", "compressed.npz", "zip64.npz"};

std::string fixture(const std::string& name) { return TRAINER_SOURCE_DIR "/tests/data/fixtures/" + name; }

std::string fixture_bytes(const std::string& name) { return file_bytes(fixture(name)); }

bool has_saved_values(const trainer::Arrays& data) {
  return data["x0"].shape() == Shape{2, 3} && has_values(data["x0"], {0, 0.5, 1, 1.5, 2, 2.5}) &&
         data["y"].dtype() == DType::Int64 && has_values(data["y"], {7, -8});
}

testing::AssertionResult refused(const std::string& bytes, std::string_view cause) {
  const ScratchFile file(bytes);
  return throws<FileError>([&] { load_npz(file.path()); }, {"load_npz", file.path(), cause});
}

TEST(Npz, ReadsWhatNumPySaves) {
  for (const char* name : kSoundFiles) {
    const auto data = load_npz(fixture(name));
    EXPECT_EQ(data.names(), (Names{"x0", "y"})) << name;
    EXPECT_TRUE(has_saved_values(data)) << name;
  }
}

TEST(Npz, ListsItsNamesWhenOneIsMissing) {
  const auto data = load_npz(fixture("stored.npz"));
  EXPECT_TRUE(data.contains("x0"));
  EXPECT_FALSE(data.contains("x"));
  EXPECT_TRUE(throws<FileError>([&] { data["x"]; }, {"stored.npz", "named 'x'", "'x0', 'y'"}));
  EXPECT_TRUE(throws<FileError>([] { load_npz(fixture("empty.npz"))["x"]; }, {"It has no arrays"}));
}

TEST(Npz, RefusesAnUnusableArrayOnlyWhenAskedForIt) {
  const auto data = load_npz(fixture("mixed.npz"));
  EXPECT_EQ(data.names(), (Names{"classes", "ragged", "records", "hashes", "größe", "zeros"}));
  EXPECT_TRUE(has_values(data["größe"], {0, 0.5, 1, 1.5, 2, 2.5}));
  EXPECT_TRUE(data["zeros"].to_vector<uint8_t>() == std::vector<uint8_t>(1 << 20));
  EXPECT_TRUE(throws<FileError>([&] { data["classes"]; }, {"mixed.npz", "'classes'", "strings"}));
  EXPECT_TRUE(throws<FileError>([&] { data["ragged"]; }, {"'ragged'", "pickled", "np.save("}));
  EXPECT_TRUE(throws<FileError>([&] { data["records"]; }, {"'records'", "structured"}));
  EXPECT_TRUE(throws<FileError>([&] { data["hashes"]; }, {"'hashes'", "uint64"}));
}

TEST(Npz, SkipsOtherFilesAndTakesTheLaterOfTwoWithOneName) {
  const auto data = load_npz(fixture("by_hand.npz"));
  EXPECT_EQ(data.names(), (Names{"train/y", "train/y"}));
  EXPECT_TRUE(has_values(data["train/y"], {7, -8}));
}

TEST(Npz, NamesTheArrayWhoseChecksumFails) {
  std::string bytes = fixture_bytes("stored.npz");
  bytes[bytes.find("PK\1\2") - 1] ^= 1;  // The last element before the directory.
  EXPECT_TRUE(refused(bytes, "array 'y': it is damaged (CRC error)"));
}

TEST(Npz, NeverMisreadsAFileWithOneByteChanged) {
  for (const char* name : kSoundFiles) {
    const std::string sound = fixture_bytes(name);
    size_t refusals = 0;
    for (size_t i = 0; i < sound.size(); ++i) {
      std::string bytes = sound;
      bytes[i] = static_cast<char>(bytes[i] ^ (1 << i % 8));
      try {
        EXPECT_TRUE(has_saved_values(load_npz(ScratchFile(bytes).path()))) << name << " at " << i;
      } catch (const FileError&) {
        ++refusals;
      }
    }
    EXPECT_GT(refusals, sound.size() / 2) << name;  // The rest are dates, attributes and repeated fields.
  }
}

TEST(Npz, RefusesAFileCutAnywhere) {
  const std::string whole = fixture_bytes("compressed.npz");
  for (size_t size = 4; size < whole.size(); ++size) EXPECT_TRUE(refused(whole.substr(0, size), "cut off")) << size;
}

TEST(Npz, RefusesALyingDirectoryBeforeItAllocates) {
  constexpr size_t kTopByteOfPackedSize = 23;
  constexpr size_t kTopByteOfSize = 27;
  const int64_t allocations = memory_use().allocations;
  for (const char* name : {"stored.npz", "compressed.npz"}) {
    std::string bytes = fixture_bytes(name);
    const size_t directory = bytes.find("PK\1\2");
    for (const size_t field : {kTopByteOfSize, kTopByteOfPackedSize}) {
      bytes[directory + field] = 0x70;
      EXPECT_TRUE(refused(bytes, "array 'x0': it is damaged: it claims 1879048344 bytes")) << name;
    }
  }
  EXPECT_EQ(memory_use().allocations, allocations);
}

TEST(Npz, SaysWhatElseAPathIs) {
  EXPECT_TRUE(refused("\x93NUMPY\1", "load_npy"));
  EXPECT_TRUE(refused("", "empty"));
  EXPECT_TRUE(refused(fixture_bytes("no_arrays.npz"), "no .npy file"));
  EXPECT_TRUE(throws<FileError>([] { load_npz(fixture("")); }, {"folder"}));
  EXPECT_TRUE(throws<FileError>([] { load_npz("absent.npz"); }, {"absent.npz", "No such file"}));
}

}  // namespace
}  // namespace trainer::test
