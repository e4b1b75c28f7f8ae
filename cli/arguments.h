#pragma once

#include <trainer/csv.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

using Paths = std::vector<std::string>;

/// What the command line said. An option that was not given is empty.
struct Arguments {
  std::string command;
  std::string model;
  int64_t batch_size = 32;
  bool has_batch_size = false;
  int64_t memory_limit = 0;
  int threads = 0;
  std::string device;
  std::string determinism;
  std::optional<int> replicas;

  Paths data;
  std::vector<std::string> x;
  std::vector<std::string> y;
  std::optional<int> workers;
  std::optional<int64_t> window;
  trainer::CsvOptions csv;
  std::string ids_from;
  /// One of the options that were given and are for CSV files alone.
  std::string csv_option;

  std::string out;
  bool json = false;
  std::string profile;

  int64_t epochs = 1;
  bool no_shuffle = false;
  std::optional<int64_t> seed;
  Paths validation;
  double validation_split = 0;
  std::optional<int64_t> patience;
  int64_t max_skipped = 0;
  std::string optimizer;
  std::optional<double> learning_rate;
  std::string loss;
  std::string history;
  std::string checkpoint;
  std::optional<int64_t> checkpoint_every;

  /// With labels, `predict` covers the rows that `evaluate` does.
  bool is_labelled() const { return command != "predict" || !y.empty(); }
};

/// Arguments that cannot work together, or with this model.
struct WrongUsage : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Returns the exit status if there is nothing more to do, as after --help or a mistake.
std::optional<int> parse_arguments(int argc, char** argv, Arguments& arguments);
