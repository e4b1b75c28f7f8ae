#include "models/checkpoints/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "data/atomic_file.h"
#include "dist/agreement.h"
#include "models/io/safetensors.h"

namespace trainer {
namespace {

constexpr const char* kFormat = "libtrainer checkpoint";
constexpr const char* kVersion = "1";
constexpr const char* kChecksum = "trainer/checksum";
constexpr size_t kChecksumBytes = sizeof(uint64_t);

}  // namespace

void write_checkpoint(const std::string& path, const StateArrays& state) {
  NamedTensors arrays;
  for (const auto& [name, tensor] : state.by_name) arrays.push_back({name, tensor});
  // As bytes, which are the narrowest type, it stays last.
  arrays.push_back({kChecksum, empty({kChecksumBytes}, DType::UInt8, Device::cpu())});
  const std::string header =
      safetensors_header(arrays, Config::object().set("format", kFormat).set("version", kVersion));
  arrays.pop_back();

  AtomicFile file(path);
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  const auto append = [&](std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    XXH3_64bits_update(&hash, bytes.data(), bytes.size());
    file.append(bytes);
  };
  append(std::as_bytes(std::span(header)));
  for (const NamedTensor& array : arrays) append(HostCopy(array.tensor).bytes);
  const uint64_t sum = XXH3_64bits_digest(&hash);
  file.append(std::as_bytes(std::span(&sum, 1)));
  file.commit();
}

void verify_checkpoint(std::string_view file) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file));
  uint64_t sum = 0;
  if (bytes.size() > kChecksumBytes) std::memcpy(&sum, bytes.last(kChecksumBytes).data(), kChecksumBytes);
  if (bytes.size() <= kChecksumBytes || sum != checksum(bytes.first(bytes.size() - kChecksumBytes)))
    fail<FileError>("it is cut off or altered: its checksum does not match");
}

StateArrays decode_checkpoint(std::span<char> bytes) {
  Safetensors file = view_safetensors(bytes);
  if (!is_checkpoint(file.metadata)) fail<FileError>("it is not a checkpoint");
  if (file.metadata["version"] != kVersion) {
    fail<FileError>("its format has the version {}, but this library reads {}. Resume with the release that wrote it.",
                    file.metadata["version"].text, kVersion);
  }
  return {true, std::move(file.arrays)};
}

bool is_checkpoint(const Config& metadata) { return metadata["format"] == kFormat; }

}  // namespace trainer
