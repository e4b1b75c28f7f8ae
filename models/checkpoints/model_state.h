#pragma once

#include "models/io/weights.h"
#include "trainer/checkpoints.h"

namespace trainer {

/// All that training changes in a model: weights, frozen layers, carried states, random streams and the optimizer.
class ModelState {
 public:
  /// Make it before the first step, and before reading a checkpoint.
  ModelState(const Layer& model, Optimizer optimizer, RandomStream shuffles);

  const WeightLayout& layout() const { return layout_; }
  void keep_state(KeptState state) const;
  /// Of the weights and the key of the shuffles, which between them tell the seed.
  int64_t checksum() const;
  /// As in description.h: the learning rate and the frozen layers, which a callback may change as the run goes on.
  std::string settings() const;

 private:
  /// One that no layer declares, such as that of an augmentation in `map_on_device`.
  struct LooseStream {
    RandomStream stream;
    std::string name;
    mutable int64_t first_draw;  ///< -1 once it has been read from a checkpoint.
  };

  void keep_layers(KeptState state) const;
  void keep_optimizer(KeptState state) const;
  void keep_loose_streams(KeptState state) const;

  LayerOrder order_;
  WeightLayout layout_;
  Optimizer optimizer_;
  RandomStream shuffles_;
  std::vector<LooseStream> loose_;
};

}  // namespace trainer
