#pragma once

#include <deque>
#include <vector>

#include "models/training/batches.h"
#include "trainer/dataset.h"

namespace trainer {

/// The batches of a data set.
class DatasetBatches final : public Batches {
 public:
  /// `arrange` makes what the model needs of an element, and throws if it cannot. `seed` keys the shuffles.
  DatasetBatches(const Dataset& data, int64_t batch_size, bool shuffle, std::optional<uint64_t> seed,
                 ElementFunction arrange);

  const Dataset& source() const { return source_.first; }
  std::optional<int64_t> steps() const override { return source_.first.size(); }
  StepFunction around(StepFunction step, bool eagerly) const override;
  double seconds_waited() const override { return seconds_waited_; }
  std::optional<int64_t> source_row(int64_t back, int64_t row) const override;
  std::string describe(std::string_view role) const override;
  /// Also the seed. Throws a FileError if the data set does not give again the last batch that it gave.
  void keep_state(KeptState state) override;

 private:
  void start(Position position) override;
  TensorList fetch() override;
  void check_again(const std::string& batch);

  std::pair<Dataset, Dataset::DeviceMap> source_;
  std::optional<int64_t> elements_;
  int64_t batch_size_;
  std::optional<uint64_t> seed_;
  ElementFunction arrange_;
  std::optional<DatasetReader> reader_;
  Tensors arguments_;
  Position arguments_at_;
  std::deque<std::vector<int64_t>> source_rows_;  // Of the latest batches, the last one first.
  double seconds_waited_ = 0;
};

}  // namespace trainer
