#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/error.h"
#include "trainer/tensor.h"

namespace trainer {

class Mean;
class RandomStream;
struct StateArrays;

/// With a folder, `fit` saves the whole run there from time to time. The same call then goes on from the latest
/// checkpoint, with the bits of a run that never stopped.
struct CheckpointOptions {
  /// It is made if need be, and serves one call of `fit`.
  std::string folder = {};
  /// In steps. By default as often as costs 1% of the time, but at most every 10 seconds.
  std::optional<int64_t> every = {};
  /// How many of the latest are kept.
  int64_t keep = 3;
  /// While `fit` runs, Ctrl-C or SIGTERM makes it finish the step, save, and throw Interrupted. A second signal ends
  /// the process at once.
  bool save_on_signal = false;
};

/// `fit` has saved and stopped, as `CheckpointOptions::save_on_signal` asks.
class Interrupted : public Error {
 public:
  Interrupted(std::string message, int signal) : Error(std::move(message)), signal_(signal) {}
  /// As a shell gives it for the signal: 130 for Ctrl-C and 143 for SIGTERM.
  int exit_status() const { return 128 + signal_; }

 private:
  int signal_;
};

/// Writes an object's variables to a checkpoint, or reads them back, through the same calls:
///
///     void keep_state(KeptState& state) override { state("count", count_); }
class KeptState {
 public:
  bool reading() const;

  void operator()(std::string_view name, bool& value);
  void operator()(std::string_view name, int& value);
  void operator()(std::string_view name, int64_t& value);
  void operator()(std::string_view name, float& value);
  void operator()(std::string_view name, double& value);
  void operator()(std::string_view name, std::optional<double>& value);
  void operator()(std::string_view name, std::string& text);
  void operator()(std::string_view name, std::vector<int64_t>& values);
  void operator()(std::string_view name, std::vector<double>& values);
  /// It is overwritten in place if it has the saved shape and type, and otherwise replaced. It may be undefined.
  void operator()(std::string_view name, Tensor& tensor);
  void operator()(std::string_view name, Tensors& tensors);
  /// It is overwritten in place, and must have the saved shape.
  void operator()(std::string_view name, const Tensor& tensor);
  void operator()(std::string_view name, const Mean& mean);
  void operator()(std::string_view name, const RandomStream& stream);

  /// For a part whose names are to be kept apart from the others.
  KeptState within(std::string_view name) const { return {*arrays_, path_of(name) + "/"}; }

  /// For the library's own use.
  KeptState(StateArrays& arrays, std::string prefix) : arrays_(&arrays), prefix_(std::move(prefix)) {}

 private:
  std::string path_of(std::string_view name) const { return prefix_ + std::string(name); }

  StateArrays* arrays_;
  std::string prefix_;
};

}  // namespace trainer
