#include "models/training/prediction.h"

#include <algorithm>
#include <set>

#include "core/device_wait.h"
#include "core/fail.h"
#include "core/tensor_state.h"
#include "models/training/nan_trace.h"
#include "ops/guard/non_finite_search.h"
#include "ops/update/update.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

/// One output's rows, batch after batch. Its room doubles when it runs out.
class Rows {
 public:
  explicit Rows(int64_t expected) : expected_(expected) {}

  void append(const Tensor& batch) {
    if (all_.defined() && batch.shape().slice(1) != all_.shape().slice(1)) {
      fail<ShapeError>(
          "the output has the shape {}, and cannot be joined to that of earlier batches, {}. Pad all batches to one "
          "size, or predict each by itself.",
          batch.shape(), all_.shape().with(0, kAny));
    }
    const int64_t end = count_ + batch.dim(0);
    if (!all_.defined() || end > all_.dim(0)) {
      const Tensor larger = empty(batch.shape().with(0, std::max({expected_, end, 2 * count_})), batch.dtype());
      if (all_.defined()) slice(larger, 0, {0, count_}).assign(filled());
      all_ = larger;
    }
    slice(all_, 0, {count_, end}).assign(batch);
    count_ = end;
  }

  Tensor filled() const { return count_ == all_.dim(0) ? all_ : slice(all_, 0, {0, count_}); }

 private:
  int64_t expected_;
  int64_t count_ = 0;
  Tensor all_;
};

void check_outputs(TensorList outputs) {
  for (const Tensor& output : outputs) {
    if (is_floating(output.dtype())) check_finite("an output", output);
  }
}

/// `ends`: the row after each batch's last.
void warn_if_not_finite(const Layer& model, Batches& batches, TensorList outputs, const std::vector<int64_t>& ends) {
  try {
    check_outputs(outputs);
    wait_for_device();
  } catch (const NonFiniteError&) {
    std::set<int64_t> rows;
    for (const Tensor& output : outputs) {
      for (const int64_t row : non_finite_rows(output)) rows.insert(row);
    }
    const auto checks = [&](TensorList inputs) {
      check_outputs(model.outputs(inputs));
      return Tensors();
    };
    warn_with_source(fmt::format("predict: the outputs hold NaN or infinity in {} of {} rows, first in row {}",
                                 rows.size(), ends.back(), *rows.begin()),
                     model, batches, std::upper_bound(ends.begin(), ends.end(), *rows.begin()) - ends.begin(), checks);
  }
}

}  // namespace

Tensors predict_all(const Layer& model, const StepFunction& step, bool eagerly, const GivenData& data,
                    int64_t batch_size, const Spread& spread) {
  const NoGrad no_grad;
  const std::unique_ptr<Batches> batches = input_batches(model, data, batch_size);
  const auto checked_step = [&](TensorList inputs) {
    std::vector<Tensor> outputs = step(inputs);
    for (const Tensor& output : outputs) {
      if (output.rank() > 0 && output.dim(0) == inputs[0].dim(0)) continue;
      fail<ShapeError>("the output for {} rows has the shape {}, but needs a row for each", inputs[0].dim(0),
                       output.shape());
    }
    return outputs;
  };
  const StepFunction predict = batches->around(checked_step, eagerly);
  const auto* tensors = std::get_if<LabelledData>(&data);
  const Batches::Loop loop{zeros({}, DType::Int64), "predict"};
  std::vector<Rows> all;
  std::vector<int64_t> ends;
  batches->run_all(spread, loop, [&](int64_t /*step*/, TensorList arguments) {
    const Tensors outputs = spread.step(predict, arguments);
    all.resize(outputs.size(),
               Rows(tensors != nullptr ? tensors->inputs[0].dim(0) : batches->steps().value_or(1) * outputs[0].dim(0)));
    for (size_t i = 0; i < outputs.size(); ++i) all[i].append(outputs[i]);
    ends.push_back((ends.empty() ? 0 : ends.back()) + outputs[0].dim(0));
    increment(loop.counter);
    return true;
  });
  Tensors outputs;
  for (const Rows& rows : all) outputs.push_back(rows.filled());
  warn_if_not_finite(model, *batches, outputs, ends);
  return outputs;
}

}  // namespace trainer
