#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainer {

/// The loss and the metrics by name, in the order in which they were compiled.
struct Logs {
  std::vector<std::pair<std::string, double>> entries;

  /// Throws, with the names that there are, if `name` is not one.
  double operator[](std::string_view name) const;
};

struct Epoch {
  int64_t number = 0;  ///< From 1.
  int64_t steps = 0;
  double seconds = 0;  ///< Of training, without validation.
  /// Means over the epoch's rows. Those of the validation data start with "val_".
  Logs logs;
  double data_seconds = 0;  ///< The part of `seconds` spent waiting for a data set.
  int64_t skipped = 0;      ///< The steps that were left out for a NaN or an infinity.
};

using History = std::vector<Epoch>;

/// Such as "loss 0.0123  accuracy 0.9871".
std::string to_string(const Logs& logs);

/// One JSON object, at full precision. A value that is not finite is null.
std::string to_json(const Logs& logs);
/// One line of JSON with "epoch", "steps", "seconds" and the logs, at full precision.
std::string to_json(const Epoch& epoch);

}  // namespace trainer
