#pragma once

#include <trainer/trainer.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/expect.h"
#include "tests/support/temporary_folder.h"

namespace trainer::test {

inline std::string text_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

inline std::string checkpoint_name(int64_t step) {
  const std::string digits = std::to_string(step);
  return "step-" + std::string(9 - digits.size(), '0') + digits + ".safetensors";
}

/// Without the times.
inline std::string figures_of(History history) {
  std::string text;
  for (Epoch& epoch : history) {
    epoch.seconds = 0;
    text += to_json(epoch) + " skipped " + std::to_string(epoch.skipped) + "\n";
  }
  return text;
}

/// Exact on every device.
inline Tensor pattern(const Shape& shape, int factor, int period, float scale = 1) {
  std::vector<float> values(shape.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i * i + i * factor) % period) * scale;
  return {shape, values};
}

struct Crash {};

/// Throws a Crash after that many steps of this call, before they can be saved.
class CrashAfter : public Callback {
 public:
  explicit CrashAfter(int64_t steps) : left_(steps) {}
  void on_step_end(FitRun& /*run*/, int64_t /*step*/) override {
    if (--left_ == 0) throw Crash();
  }

 private:
  int64_t left_;
};

/// A program's objects, as it makes them at each start. Its 22 rows make 6 steps.
struct SmallRun {
  explicit SmallRun(const std::string& folder, int64_t units = 3, uint64_t seed = 0) : model(make(units, seed)) {
    model.compile({.optimizer = Adam({.learning_rate = 0.05}), .loss = MeanSquaredError(), .metrics = {Precision()}});
    if (!folder.empty()) options.checkpoint = {.folder = folder, .every = 2};
  }

  static Model make(int64_t units, uint64_t seed) {
    set_seed(seed);
    return Sequential(Input({2}), {Dense(units, {.activation = Activation::Tanh}), Dropout(0.25), Dense(1)});
  }

  History fit() const { return dataset ? model.fit(*dataset, options) : model.fit(x, y, options); }
  void crash_after(int64_t steps) {
    options.callbacks.push_back(std::make_shared<CrashAfter>(steps));
    EXPECT_THROW(fit(), Crash);
    options.callbacks.pop_back();
  }

  Model model;
  Tensor x = pattern({22, 2}, 3, 7, 0.25F);
  Tensor y = pattern({22, 1}, 2, 2);
  std::optional<Dataset> dataset;
  FitOptions options{.epochs = 3, .batch_size = 4, .verbose = false};
};

}  // namespace trainer::test
