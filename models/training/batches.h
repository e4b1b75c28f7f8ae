#pragma once

#include <optional>
#include <string>

#include "core/function_ref.h"
#include "models/training/distribution.h"

namespace trainer {

/// `function`, compiled unless it is to run `eagerly`.
StepFunction model_step(StepFunction function, bool eagerly);

/// The data of `fit` or its like, as the arguments of one step after another.
class Batches {
 public:
  struct Loop {
    /// An int64 scalar on the device, to which each step adds 1. A device reports a fault late, and the counter, which
    /// stops at one, tells the step. Undefined if the steps wait for the device themselves.
    Tensor counter;
    /// Such as "epoch 3", for errors.
    std::string place;
    /// The number for a pass over the data that is about to start, from which its order follows.
    std::function<int64_t()> next_pass = [] { return 0; };
    /// If set, the loop has that many steps, which go on from the last loop's and may cross into a new pass.
    std::optional<int64_t> steps = {};
    /// If set, it is run on the arguments of a step that met a NaN, to throw an error that says more.
    StepFunction trace = {};
    /// The steps that ran before the loop was resumed. It numbers its own after them, and counts them too.
    int64_t earlier_steps = 0;
  };
  /// Of the next batch.
  struct Position {
    int64_t pass = 0;
    int64_t step = 0;
    bool operator==(const Position&) const = default;
  };

  virtual ~Batches() = default;

  /// Of one pass, if they are known.
  virtual std::optional<int64_t> steps() const = 0;
  /// Makes a step that takes these arguments out of one that takes what the model needs.
  virtual StepFunction around(StepFunction step, bool /*eagerly*/) const { return step; }

  /// Nothing between passes.
  const std::optional<Position>& position() const { return position_; }
  void seek(Position position);
  void end_pass() { position_.reset(); }
  /// Within a pass. Empty at its end, but never at its start. Valid until the next call.
  TensorList next();
  /// The first arguments of a pass, which is then dropped.
  Tensors first();
  /// Where in the user's data a row lay, of the batch that `next` gave `back` calls before its last.
  virtual std::optional<int64_t> source_row(int64_t back, int64_t row) const = 0;

  /// Calls `run` with each step's number, from 0, and arguments, until it returns false. Waits for the last step and
  /// returns how many ran. An error names the step, and a bad value's row in the whole data.
  int64_t run_all(const Spread& spread, const Loop& loop, FunctionRef<bool(int64_t step, TensorList arguments)> run);

  /// How long `run_all` has waited for a data set so far.
  virtual double seconds_waited() const { return 0; }

  /// For checkpoints: lines that tell this data from other data. `role` is such as "training data".
  virtual std::string describe(std::string_view role) const = 0;
  /// The position.
  virtual void keep_state(KeptState state);

 private:
  virtual void start(Position position) = 0;
  virtual TensorList fetch() = 0;
  /// `latest` is what `next` gave last. Returns if the step does not fail again.
  void trace(const Spread& spread, const Loop& loop, int64_t back, TensorList latest);

  std::optional<Position> position_;
  Position latest_;  // Of the last batch that `next` gave.
};

}  // namespace trainer
