#pragma once

#include <map>
#include <string>
#include <vector>

namespace trainer {

/// What ids stand for. `set_vocabulary` in trainer/files.h keeps it with a model.
struct Vocabulary {
  /// For each text column, its categories in the order of their ids.
  std::map<std::string, std::vector<std::string>> categories = {};
  /// For each of a model's outputs, the column that it predicts, or "". It may be left empty.
  std::vector<std::string> outputs = {};
  /// The columns that make up the model's inputs, in their order. It may be left empty.
  std::vector<std::string> inputs = {};

  bool operator==(const Vocabulary&) const = default;
};

}  // namespace trainer
