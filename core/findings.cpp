#include "core/findings.h"

#include <dlfcn.h>

#include <exception>

namespace trainer {

bool Findings::check(const std::string& name, FunctionRef<std::string()> find) try {
  fact(name, find());
  return true;
} catch (const std::exception& failure) {
  error(name, "failed", failure.what());
  return false;
}

void Findings::library(const std::string& name, const std::string& built, FunctionRef<std::string()> load, Need need,
                       FunctionRef<void()> verify) {
  const std::string start = "built with " + built + ", loaded ";
  std::string loaded = "none";
  try {
    loaded = load();
    verify();
    fact(name, start + loaded);
  } catch (const std::exception& failure) {
    need == Need::Required ? error(name, start + loaded, failure.what())
                           : fact(name, start + loaded + ". It is not needed here, but " + failure.what());
  }
}

std::string file_of(const void* symbol) {
  Dl_info info{};
  return dladdr(symbol, &info) != 0 ? info.dli_fname : "an unknown file";
}

}  // namespace trainer
