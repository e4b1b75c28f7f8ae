#pragma once

#include <string>

#include "core/function_ref.h"

namespace trainer {

/// Takes what the doctor finds. A problem is a sentence that ends with its fix.
class Findings {
 public:
  virtual ~Findings() = default;

  virtual void fact(const std::string& name, const std::string& value) = 0;
  /// Training works, but not as well as it could.
  virtual void warning(const std::string& name, const std::string& value, const std::string& problem) = 0;
  virtual void error(const std::string& name, const std::string& value, const std::string& problem) = 0;

  /// A fact with the value that `find` gives, or an error if it throws. Says which.
  bool check(const std::string& name, FunctionRef<std::string()> find);

  enum class Need : bool { Optional, Required };
  /// A library's versions. `load` gives the one that is loaded, and `verify` throws if that cannot be used.
  void library(
      const std::string& name, const std::string& built, FunctionRef<std::string()> load, Need need,
      FunctionRef<void()> verify = [] {});
};

/// The path of the loaded library that holds `symbol`.
std::string file_of(const void* symbol);

}  // namespace trainer
