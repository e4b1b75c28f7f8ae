#include "trainer/determinism.h"

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/fail.h"
#include "core/plan.h"

namespace trainer {
namespace {

constexpr std::array<std::string_view, 3> kNames{"fast", "reproducible", "invariant"};
constexpr int kNotChosen = -1;
std::atomic<int> chosen_mode = kNotChosen;

Determinism named_by_environment() {
  const char* text = std::getenv("TRAINER_DETERMINISM");
  try {
    return text != nullptr && *text != '\0' ? parse_determinism(text) : Determinism::Reproducible;
  } catch (Error& error) {
    error.add_context("TRAINER_DETERMINISM");
    throw;
  }
}

}  // namespace

Determinism determinism() {
  if (int expected = kNotChosen; chosen_mode == expected)
    chosen_mode.compare_exchange_strong(expected, static_cast<int>(named_by_environment()));
  return static_cast<Determinism>(chosen_mode.load());
}

void set_determinism(Determinism mode) {
  if (chosen_mode.exchange(static_cast<int>(mode)) != static_cast<int>(mode)) invalidate_plans();
}

Determinism parse_determinism(std::string_view text) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (text == kNames[i]) return static_cast<Determinism>(i);
  }
  fail<UsageError>("'{}' is not a determinism mode. Write fast, reproducible or invariant.", text);
}

std::string to_string(Determinism mode) { return std::string(kNames.at(static_cast<size_t>(mode))); }

}  // namespace trainer
