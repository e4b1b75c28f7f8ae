#pragma once

#include <functional>
#include <random>
#include <string>
#include <string_view>

namespace trainer::fuzz {

struct Target {
  /// Parses one input. It may throw an Error, but no OutOfMemoryError: inputs are small.
  void (*parse)(std::string_view input);
  /// A change that keeps the input's syntax. If there is none, or it throws an Error, libFuzzer changes bytes.
  std::string (*mutate)(std::string_view input, std::minstd_rand& random) = nullptr;
  /// A seed that only the library can make.
  std::string (*make_seed)() = nullptr;
};

/// The target runs if TRAINER_FUZZ_TARGET has its name, which needs seeds in seeds.py too.
struct Registration {
  Registration(std::string_view name, Target target);
};

/// The path of a file with these bytes, which lasts until the next call.
std::string file_with(std::string_view bytes);

/// Removes the first byte and returns it, or 0 if there is none.
unsigned take_byte(std::string_view& input);

/// Runs one of several steps, so that its clean refusal does not keep the others from running.
void attempt(const std::function<void()>& step);

/// Replaces, removes or repeats one value of a JSON text.
std::string mutate_json(std::string_view text, std::minstd_rand& random);

}  // namespace trainer::fuzz
