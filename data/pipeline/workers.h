#pragma once

#include <thread>

#include "data/pipeline/stage.h"

namespace trainer::pipeline {

/// Runs a stream's jobs, ahead of time in the pass's worker threads if it has any, and hands out the results in order.
class Workers {
 public:
  /// `open` gets the pass on which the stream must be opened.
  Workers(const Pass& pass, FunctionRef<Stream(const Pass&)> open);
  ~Workers() { stop(); }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Nothing at the end. It must not be called after that, or after an error.
  std::optional<Item> next();

 private:
  struct Queue;
  void stop();

  std::shared_ptr<Queue> queue_;
  std::vector<std::thread> threads_;
};

/// The threads that work ahead for a reader that prefetches.
int worker_count(const Traits& traits);

/// The most elements of that size which such a reader and its caller hold at once, with those that are being made.
int64_t most_elements_held(const Traits& traits, int64_t element_bytes);

/// Workers for all of `stage`'s elements, for a stage that must see them in order to go on.
std::shared_ptr<Workers> values_of(const DatasetStage& stage, const Pass& pass);

}  // namespace trainer::pipeline
