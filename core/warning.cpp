#include "core/warning.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "trainer/process.h"

namespace trainer {
namespace {

void print(const std::string& text) { std::fputs(("warning: " + text + "\n").c_str(), stderr); }

}  // namespace

void warn(const std::string& text) {
  if (process_rank() == 0) print(text);
}

void warn_locally(const std::string& text) {
  print(process_count() == 1 ? text : "rank " + std::to_string(process_rank()) + ": " + text);
}

void warn_once(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::lock_guard lock(mutex);
  if (given.insert(text).second) warn(text);
}

}  // namespace trainer
