#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainer {

struct Finding {
  enum class Status : uint8_t {
    Ok,
    Warning,  ///< Training works, but not as well as it could.
    Error
  };

  std::string name;  ///< Such as "cuDNN" or "cuda:0 self-test".
  std::string value;
  Status status = Status::Ok;
  std::string problem = {};  ///< What is wrong, and then its fix. Empty if nothing is.
};

struct Diagnosis {
  std::vector<Finding> findings;

  /// No finding is an error. Having no GPU is none.
  bool is_healthy() const;
};

/// Examines the machine, the libraries and each GPU, and runs the self-tests. Each part runs in a forked child, so a
/// library that crashes or hangs is a finding. Once this process has looked for a GPU, the GPUs' parts run in it.
Diagnosis doctor();

/// A line for each finding, and then the problems.
std::string to_string(const Diagnosis& diagnosis);
/// {"healthy": true, "findings": [{"name": ..., "value": ..., "status": "ok", "problem": ""}, ...]}
std::string to_json(const Diagnosis& diagnosis);

}  // namespace trainer
