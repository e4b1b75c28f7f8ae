#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainer {

/// What may change without changing a result's bits.
enum class Determinism : uint8_t {
  Fast,          ///< Nothing is promised.
  Reproducible,  ///< Runs, threads, loader workers, replay, and for predictions on the CPU the batch size.
  Invariant      ///< All that, and the count of replicas, the instruction set and the device.
};

/// That of `set_determinism`, or else TRAINER_DETERMINISM, or else Reproducible.
Determinism determinism();
/// For every thread. Call it before building a model.
void set_determinism(Determinism mode);

/// Reads "fast", "reproducible" or "invariant".
Determinism parse_determinism(std::string_view text);
std::string to_string(Determinism mode);

}  // namespace trainer
