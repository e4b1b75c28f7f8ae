#include "trainer/history.h"

#include <cmath>

#include "core/fail.h"
#include "trainer/config.h"

namespace trainer {
namespace {

std::string with_logs(Config line, const Logs& logs) {
  for (const auto& [name, value] : logs.entries) line.set(name, std::isfinite(value) ? Config(value) : Config());
  return to_string(line);
}

}  // namespace

double Logs::operator[](std::string_view name) const {
  std::string names;
  for (const auto& [entry, value] : entries) {
    if (entry == name) return value;
    names += (names.empty() ? "" : ", ") + entry;
  }
  fail<UsageError>("there is no '{}' in the logs, only: {}", name, names);
}

std::string to_string(const Logs& logs) {
  std::string text;
  for (const auto& [name, value] : logs.entries) {
    const bool plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
    text += fmt::format("{}{} {}", text.empty() ? "" : "  ", name,
                        plain ? fmt::format("{:.4f}", value) : fmt::format("{:.3e}", value));
  }
  return text;
}

std::string to_json(const Logs& logs) { return with_logs(Config::object(), logs); }

std::string to_json(const Epoch& epoch) {
  Config object = Config::object().set("epoch", epoch.number).set("steps", epoch.steps).set("seconds", epoch.seconds);
  if (epoch.skipped > 0) object.set("skipped", epoch.skipped);
  return with_logs(object, epoch.logs);
}

}  // namespace trainer
