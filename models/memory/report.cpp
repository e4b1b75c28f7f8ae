#include "models/memory/report.h"

#include <algorithm>
#include <unordered_map>

#include "core/tensor_state.h"
#include "models/layers/graph.h"
#include "models/memory/step_memory.h"
#include "models/training/optimizer_state.h"
#include "models/training/tensor_batches.h"
#include "models/training/training.h"

namespace trainer {
namespace {

/// Sorts bytes into the rows of a need.
class Ledger {
 public:
  explicit Ledger(const Layer& model) {
    for (const LayerDefinition* layer : all_layers(model)) {
      Tensors lasting = layer->carried_state();
      for (const LayerDefinition::Weight& weight : layer->own_weights()) lasting.push_back(weight.tensor);
      MemoryParts& parts = row(LayerRunner::subject(*layer));
      for (const Tensor& tensor : lasting) parts.weights += bytes_of(tensor);
      add_lasting(block_bytes(lasting), true);
    }
  }

  void add_slot(const char* subject, const Tensor& slot, bool exists) {
    row(subject).optimizer += bytes_of(slot);
    add_lasting(block_bytes(slot), exists);
  }

  /// `beside` is what the loop around the step holds.
  MemoryNeed with_step(const StepMemory& step, int64_t beside) && {
    const char* optimizer = intern(OptimizerState::kSubject);
    for (const auto& [origin, bytes, is_workspace] : step.buffers) {
      MemoryParts& parts = row(origin.subject);
      const bool is_gradient = origin.backward || origin.subject == optimizer;
      (is_workspace ? parts.workspace : is_gradient ? parts.gradients : parts.activations) += bytes;
    }
    row(nullptr).activations += beside;
    std::erase_if(need_.layers, [](const LayerMemory& layer) { return layer.total() == 0; });
    std::stable_partition(need_.layers.begin(), need_.layers.end(),
                          [](const LayerMemory& layer) { return layer.name != kOther; });
    need_.padding = lasting_ + step.peak + beside - need_.parts().total();
    return std::move(need_);
  }

 private:
  static constexpr const char* kOther = "other";

  MemoryParts& row(const char* subject) {
    const auto [place, is_new] = places_.try_emplace(subject, need_.layers.size());
    if (is_new) need_.layers.push_back({{}, subject != nullptr ? subject : kOther});
    return need_.layers[place->second];
  }

  void add_lasting(int64_t bytes, bool exists) {
    lasting_ += bytes;
    need_.held += exists ? bytes : 0;
  }

  MemoryNeed need_;
  std::unordered_map<const char*, size_t> places_;
  int64_t lasting_ = 0;
};

/// Gives an optimizer placeholders for the state that it has not made yet, until the scope ends.
class LentSlots {
 public:
  LentSlots(OptimizerState& optimizer, TensorList weights) : optimizer_(optimizer), own_(optimizer.groups) {
    for (const Tensor& weight : weights) {
      const auto slot = [&] { return placeholder(weight.shape(), weight.dtype()); };
      if (!exists(weight)) optimizer.groups[&weight.state()] = optimizer.make_group(weight, slot);
    }
  }
  ~LentSlots() {
    std::erase_if(optimizer_.groups, [&](const auto& entry) { return !own_.contains(entry.first); });
  }
  LentSlots(const LentSlots&) = delete;
  LentSlots& operator=(const LentSlots&) = delete;

  bool exists(const Tensor& weight) const { return own_.contains(&weight.state()); }

 private:
  OptimizerState& optimizer_;
  decltype(OptimizerState::groups) own_;
};

Tensor made_up(const Symbol& symbol, Shape shape, DType dtype, int64_t rows) {
  if (shape.rank() == 0 || std::find(shape.begin() + 1, shape.end(), kAny) != shape.end()) {
    fail<UsageError>("'{}' has the shape {}, which does not tell the size of a row. Pass some data too.", symbol.name(),
                     symbol.shape());
  }
  return placeholder(shape.with(0, rows), dtype);
}

/// Labels are like the outputs, but a sparse loss has an int32 for each class.
LabelledData made_up_data(const Model& model, const LabelledData& like, int64_t rows, bool labelled) {
  LabelledData data{with_rows(like.inputs, rows), {}};
  for (size_t i = 0; like.inputs.empty() && i < model.input_symbols().size(); ++i) {
    const Symbol& input = model.input_symbols()[i];
    data.inputs.push_back(made_up(input, input.shape(), input.dtype(), rows));
  }
  if (!labelled) return data;
  data.labels = with_rows(like.labels, rows);
  data.sample_weight = with_rows(like.sample_weight, rows);
  const Losses& losses = model.compile_options()->loss;
  for (size_t i = 0; like.labels.empty() && i < model.output_symbols().size(); ++i) {
    const Symbol& output = model.output_symbols()[i];
    const std::shared_ptr<const Config>& loss = losses[losses.size() == 1 ? 0 : i].config;
    const bool sparse = loss != nullptr && (*loss)["class_name"] == "SparseCategoricalCrossentropy";
    const Shape shape = output.shape().slice(0, output.shape().rank() - (sparse ? 1 : 0));
    data.labels.push_back(made_up(output, shape, sparse ? DType::Int32 : DType::Float32, rows));
  }
  return data;
}

MemoryNeed training_need(const Model& model, const LabelledData& data, int64_t rows) {
  const Training& training = *model.training();
  OptimizerState& optimizer = training.options().optimizer.state();
  const LentSlots lent(optimizer, model.trainable_weights());
  Ledger ledger(model);
  for (const LayerDefinition* layer : all_layers(model)) {
    for (const LayerDefinition::Weight& weight : layer->own_weights()) {
      const auto found = optimizer.groups.find(&weight.tensor.state());
      if (found == optimizer.groups.end()) continue;
      Tensors slots = found->second.tensors;
      slots.front() = found->second.accumulated;
      for (const Tensor& slot : slots) {
        if (slot.defined()) ledger.add_slot(LayerRunner::subject(*layer), slot, lent.exists(weight.tensor));
      }
    }
  }
  const Tensors whole = labelled_batches(model, data, rows)->first();
  const auto picking_rows = [&](StepFunction step) -> StepFunction {
    return [&whole, step = std::move(step)](TensorList numbers) { return step(gather_rows(whole, numbers[0])); };
  };
  const StepMemory step = dry_run_around(training.training_step(), picking_rows, placeholder({rows}, DType::Int64),
                                         !training.options().run_eagerly);
  return std::move(ledger).with_step(step, row_number_bytes(rows, 0));
}

MemoryNeed inference_need(const Model& model, const LabelledData& data, int64_t rows) {
  const NoGrad no_grad;
  const bool eagerly = model.training() != nullptr && model.compile_options()->run_eagerly;
  const StepMemory step = dry_run([&](TensorList inputs) { return model.outputs(inputs); },
                                  input_batches(model, data, rows)->first(), !eagerly);
  // `predict` counts its steps, and joins their results.
  return Ledger(model).with_step(step, block_bytes(placeholder({}, DType::Int64)) + block_bytes(step.results));
}

}  // namespace

MemoryReport report_memory(const Model& model, int64_t batch_size, const LabelledData& like) {
  try {
    if (batch_size < 1) fail<UsageError>("batch_size is {}, but must be 1 or more", batch_size);
    const bool trains = model.training() != nullptr && !model.trainable_weights().empty();
    MemoryReport report{current_device(), batch_size, {}, {}, {}};
    report.inference = inference_need(model, made_up_data(model, like, batch_size, false), batch_size);
    if (trains) report.training = training_need(model, made_up_data(model, like, batch_size, true), batch_size);
    return report;
  } catch (Error& error) {
    error.add_context("memory_report");
    throw;
  }
}

}  // namespace trainer
