#pragma once

#include <trainer/trainer.h>

/// A command-line option with a text, a whole number or several texts. What it points to is its default.
struct Option {
  const char* name;
  std::string help;
  std::string* text = nullptr;
  int64_t* count = nullptr;
  /// The counts that it takes. A default below them stands for none.
  int64_t least = 1;
  int64_t most = INT64_MAX;
  /// It takes as many texts as this holds.
  std::vector<std::string>* texts = nullptr;
  /// The name of another option, which it cannot do without.
  const char* needs = nullptr;
};

/// Parses `options` with those that all examples have, and calls `body`. Returns 0, 1 after a failure, or 2 for wrong
/// usage.
int run_program(int argc, char** argv, const char* description, const std::vector<Option>& options,
                const std::function<void()>& body);

/// That of --replicas, or `otherwise`.
trainer::MirroredStrategy chosen_strategy(const trainer::MirroredStrategy& otherwise = trainer::MirroredStrategy(1));

/// What the command line of a training example asked for.
struct Run {
  /// From --data. Absent if the example is to make its own.
  std::optional<trainer::LabelledData> data;
  /// The epochs, the batch size, the validation data and the writing of the history.
  trainer::FitOptions options;
};

struct Example {
  const char* description;
  int inputs;  ///< It reads the arrays x0 to x(inputs - 1), and y.
  int64_t epochs;
  std::function<void(const Run& run)> train;
  std::vector<Option> more_options = {};
};

/// `run_program` with the options of an example that calls `fit`.
int run_example(int argc, char** argv, const Example& example);

/// One more than the largest id. `fit` reports an id that is not a whole number in range, with its row.
inline int64_t count_of_ids(const trainer::Tensor& ids) {
  return ids.elements() == 0 ? 1 : max(where(logical_and(ids >= 0, ids < 1 << 24), ids, 0)).item<int64_t>() + 1;
}
