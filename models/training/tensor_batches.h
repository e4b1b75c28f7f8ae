#pragma once

#include <vector>

#include "models/training/batches.h"
#include "trainer/ops/random.h"

namespace trainer {

/// Those rows of each of the tensors.
Tensors gather_rows(TensorList tensors, const Tensor& rows);

/// Cuts tensors with the same rows, of which there are some, into batches.
class TensorBatches final : public Batches {
 public:
  /// They start as views of the rows in their order.
  TensorBatches(TensorList tensors, int64_t batch_size);

  /// For many passes. From now on rows are picked by number, in a new order for each pass if there are `shuffles`.
  void pick_rows(std::optional<RandomStream> shuffles, const Spread& spread);
  /// For rows that are the later part of the user's data, so that an error names them as the user would.
  void set_first_row_number(int64_t number) { first_row_number_ = number; }

  int64_t rows() const { return tensors_.front().dim(0); }
  bool has_short_batch() const { return rows() % batch_size_ != 0; }
  std::optional<int64_t> steps() const override;
  StepFunction around(StepFunction step, bool eagerly) const override;
  std::optional<int64_t> source_row(int64_t back, int64_t row) const override;
  std::string describe(std::string_view role) const override;
  void keep_state(KeptState state) override;

 private:
  void start(Position position) override;
  TensorList fetch() override;

  std::vector<Tensor> tensors_;
  int64_t batch_size_;
  int64_t first_row_number_ = 0;
  int64_t step_ = 0;  // The next one.
  std::vector<Tensor> arguments_;

  std::vector<int64_t> order_;  // Empty unless it picks rows.
  std::optional<RandomStream> shuffles_;
  bool on_device_ = false;  // The whole of the data lies there, and a step's one argument is its row numbers.
  Tensor full_rows_;
  Tensor last_rows_;
};

}  // namespace trainer
