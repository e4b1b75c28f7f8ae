#pragma once

#include <algorithm>

#include "models/training/objective.h"
#include "models/training/training_data.h"
#include "trainer/compile_step.h"
#include "trainer/model.h"
#include "trainer/ops/random.h"

namespace trainer {

/// A model's layers with their optimizer, loss and metrics.
class Training {
 public:
  /// The shuffles go on from those of `earlier`, if there is one.
  Training(const Layer& model, CompileOptions options, const Training* earlier);

  History fit(const Model& model, const GivenData& data, const FitOptions& options, const Spread& spread);
  Logs train_on_batch(const LabelledData& data, const Spread& spread);
  Logs evaluate(const GivenData& data, int64_t batch_size, const Spread& spread) const;
  const CompileOptions& options() const { return options_; }
  const StepFunction& training_step() const { return training_step_; }
  const StepFunction& evaluation_step() const { return evaluation_step_; }

  // The order of an epoch's rows follows from these two.
  const RandomStream& shuffles() const { return shuffles_; }
  int64_t epochs_run() const { return epochs_run_; }
  void set_epochs_run(int64_t count) { epochs_run_ = std::clamp<int64_t>(count, 0, INT32_MAX); }

  /// The batch size that was last found to fit in memory.
  int64_t rows_that_fit = 0;

 private:
  class Run;

  /// With `only_checks`, no metric sees the batch and nothing is updated.
  void train_on(TensorList batch, bool only_checks = false) const;
  /// For a step that met a NaN.
  StepFunction traced_step(const Batches& batches) const;
  void build_optimizer() const;
  /// Starts the running means afresh, which must not happen in the middle of an epoch.
  void reset_logs() const;
  /// Checks the labels' shapes and the losses against the model, without running a kernel.
  void check_labels(Batches& batches) const;
  /// `step` is the evaluation step around the batches.
  Logs evaluate(Batches& batches, const StepFunction& step, const std::string& place, const Spread& spread) const;

  Layer model_;
  CompileOptions options_;
  Objective objective_;
  StepFunction evaluation_step_;
  StepFunction training_step_;
  RandomStream shuffles_;
  int64_t epochs_run_;
  bool in_epoch_ = false;
  std::string failed_as_;  // The checkpoint folder, settings and weights with which the last call of `fit` failed.
};

}  // namespace trainer
