// libFuzzer's entry points. One program holds every target.

#include "tests/fuzz/target.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "core/fail.h"
#include "trainer/device.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_bytes);

namespace trainer::fuzz {
namespace {

constexpr int64_t kMostTensorBytes = int64_t{256} << 20;

std::map<std::string_view, Target>& targets() {
  static std::map<std::string_view, Target> all;
  return all;
}

const Target& chosen() {
  static const char* const name = std::getenv("TRAINER_FUZZ_TARGET");
  const auto found = targets().find(name == nullptr ? "" : name);
  if (found == targets().end()) fail<UsageError>("TRAINER_FUZZ_TARGET must name a target. `./run fuzz` sets it.");
  return found->second;
}

}  // namespace

Registration::Registration(std::string_view name, Target target) { targets().emplace(name, target); }

std::string file_with(std::string_view bytes) {
  static const std::string path = std::filesystem::temp_directory_path() / "trainer_fuzz_input";
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

unsigned take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte;
}

void attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const OutOfMemoryError& error) {
    fmt::print(stderr, "A small input asks for much memory: {}\n", error.what());
    std::abort();
  } catch (const Error&) {
    return;
  }
}

/// The HDF5 library loses a few bytes whenever it refuses an object's header.
extern "C" const char* __lsan_default_suppressions() { return "leak:libhdf5"; }

/// If the last argument is a folder, it is the corpus.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  set_default_device(Device::cpu());
  set_thread_count(1);
  set_memory_limit(kMostTensorBytes);
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (chosen().make_seed != nullptr && std::filesystem::is_directory(corpus))
    std::ofstream(corpus / "seed", std::ios::binary) << chosen().make_seed();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  attempt([&] { chosen().parse({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_bytes, unsigned seed) {
  std::minstd_rand random(seed);
  char* text = reinterpret_cast<char*>(data);
  std::string changed;
  if (chosen().mutate != nullptr && random() % 4 != 0)
    attempt([&] { changed = chosen().mutate({text, size}, random); });
  return changed.empty() ? LLVMFuzzerMutate(data, size, most_bytes) : changed.copy(text, most_bytes);
}

}  // namespace trainer::fuzz
