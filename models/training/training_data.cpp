#include "models/training/training_data.h"

#include <cmath>

#include "models/layers/graph.h"
#include "models/layers/recurrent/rnn.h"
#include "models/training/dataset_batches.h"
#include "models/training/tensor_batches.h"

namespace trainer {
namespace {

using ClassWeights = std::map<int64_t, double>;

/// The inputs, then any labels, then any sample weights for every output, all with the same rows.
Tensors laid_out(const Layer& model, const LabelledData& data) {
  const Graph& graph = graph_of(model);
  for (const Tensor& input : data.inputs) {
    if (input.mask().defined())
      fail<UsageError>(
          "a mask on the data would be lost in batching. Make it in the model, with Masking or mask_zero.");
  }
  Tensors tensors = graph.fitted(data.inputs);
  for (const Tensors* given : {&data.labels, &data.sample_weight}) {
    for (size_t i = 0; !given->empty() && i < graph.outputs().size(); ++i)
      tensors.push_back((*given)[given->size() == 1 ? 0 : i]);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].rank() == 0)
      fail<ShapeError>("{}: it is a scalar, but needs a first axis of rows", name_in_batch(model, i));
    if (tensors[i].dim(0) != tensors[0].dim(0)) {
      fail<ShapeError>("the rows do not pair up: there are {} in {} and {} in {}", tensors[0].dim(0),
                       name_in_batch(model, 0), tensors[i].dim(0), name_in_batch(model, i));
    }
  }
  if (tensors[0].dim(0) == 0)
    fail<ShapeError>("the data is empty: {} has the shape {}", name_in_batch(model, 0), tensors[0].shape());
  return tensors;
}

const LabelledData& with_every_label(const Layer& model, const LabelledData& data) {
  const size_t outputs = graph_of(model).outputs().size();
  if (data.labels.size() != outputs)
    fail<UsageError>("the model has {} outputs, but got labels for {}", outputs, data.labels.size());
  if (data.sample_weight.size() > 1 && data.sample_weight.size() != outputs) {
    fail<UsageError>("the model has {} outputs, but got sample weights for {}", outputs, data.sample_weight.size());
  }
  return data;
}

/// Where labels are not wanted, an element may have them all the same.
LabelledData parts_of(const Layer& model, TensorList element, bool labelled) {
  const size_t inputs = graph_of(model).inputs().size();
  const size_t labels = labelled ? graph_of(model).outputs().size() : 0;
  const size_t rest = element.size() - inputs - labels;
  if (element.size() < inputs + labels || (labelled && rest > 1 && rest != labels)) {
    fail<UsageError>("an element of the data set has {} tensors, but the model needs {} for its inputs{}",
                     element.size(), inputs,
                     labelled ? fmt::format(", then {} for its labels, and then any sample weights", labels) : "");
  }
  const auto part = [&](size_t first, size_t count) { return TensorList(element.subspan(first, count)).to_vector(); };
  return {part(0, inputs), part(inputs, labels), part(inputs + labels, labelled ? rest : 0)};
}

LabelledData rows_of(LabelledData data, const Range& rows) {
  for (Tensors* tensors : {&data.inputs, &data.labels, &data.sample_weight}) {
    for (Tensor& tensor : *tensors) tensor = slice(tensor, 0, rows);
  }
  return data;
}

LabelledData weighted_by_class(const Layer& model, LabelledData data, const ClassWeights& class_weight) {
  if (class_weight.empty()) return data;
  if (!data.sample_weight.empty() || data.labels.size() != 1)
    fail<UsageError>("class_weight is for one output, without sample_weight");
  const Shape& output = graph_of(model).outputs()[0].shape();
  const int64_t classes = output[-1] == kAny ? 1 << 24 : std::max<int64_t>(output[-1], 2);
  std::vector<float> table;  // Its last entry is for every other label.
  for (const auto& [label, weight] : class_weight) {
    if (label < 0 || label >= classes || !std::isfinite(weight)) {
      fail<UsageError>("class_weight: class {} has the weight {}, but classes are from 0 to {} and weights finite",
                       label, weight, classes - 1);
    }
    table.resize(label + 2, 1);
    table[label] = static_cast<float>(weight);
  }
  const Tensor& labels = data.labels[0];
  const DeviceScope beside(labels.device());
  const bool one_hot = labels.rank() == output.rank() && labels.rank() > 1 && labels.dim(-1) > 1;
  const Tensor ids = one_hot ? argmax(labels) : cast(round(labels), DType::Int64);
  const int64_t other = std::ssize(table) - 1;
  data.sample_weight = gather(Tensor({other + 1}, table), where(logical_and(ids >= 0, ids < other), ids, other));
  return data;
}

void check_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail<UsageError>("batch_size is {}, but must be 1 or more", batch_size);
}

std::unique_ptr<TensorBatches> tensor_batches(const Layer& model, const LabelledData& data, int64_t batch_size) {
  check_batch_size(batch_size);
  auto batches = std::make_unique<TensorBatches>(laid_out(model, data), batch_size);
  if (batches->has_short_batch() && is_stateful(model)) {
    fail<ShapeError>("the model is stateful, so every batch must be full, but there are {} rows for batches of {}",
                     batches->rows(), batch_size);
  }
  return batches;
}

/// For one pass in the data's own order.
std::unique_ptr<Batches> plain_batches(const Layer& model, const GivenData& data, int64_t batch_size, bool labelled) {
  if (const auto* tensors = std::get_if<LabelledData>(&data))
    return tensor_batches(model, labelled ? with_every_label(model, *tensors) : *tensors, batch_size);
  check_batch_size(batch_size);
  if (std::get<Dataset>(data).is_endless()) fail<UsageError>("the data set never ends. Limit it with take.");
  return std::make_unique<DatasetBatches>(
      std::get<Dataset>(data), batch_size, false, std::nullopt,
      [=](TensorList element) { return laid_out(model, parts_of(model, element, labelled)); });
}

FitData divide_tensors(const Layer& model, LabelledData data, const FitOptions& options, const RandomStream& shuffles,
                       const Spread& spread) {
  if (!options.sample_weight.empty()) data.sample_weight = options.sample_weight;
  const int64_t rows = laid_out(model, with_every_label(model, data)).front().dim(0);
  std::unique_ptr<TensorBatches> held_out;
  if (options.validation_split != 0) {
    const double share = std::floor(static_cast<double>(rows) * (1 - options.validation_split));
    if (!(share >= 1 && share < static_cast<double>(rows))) {
      fail<UsageError>("a validation_split of {} does not leave some of the {} rows on each side",
                       options.validation_split, rows);
    }
    const auto kept = static_cast<int64_t>(share);
    held_out = tensor_batches(model, rows_of(data, {.start = kept}), options.batch_size);
    held_out->set_first_row_number(kept);
    data = rows_of(data, {.stop = kept});
  }
  auto training = tensor_batches(model, weighted_by_class(model, data, options.class_weight), options.batch_size);
  training->pick_rows(options.shuffle ? std::optional(shuffles) : std::nullopt, spread);
  return {std::move(training), std::move(held_out)};
}

std::unique_ptr<Batches> training_batches(const Layer& model, const Dataset& data, const FitOptions& options,
                                          const RandomStream& shuffles) {
  check_batch_size(options.batch_size);
  if (options.validation_split != 0)
    fail<UsageError>("validation_split is for tensors. Divide a data set with split, and give validation_dataset.");
  if (!options.sample_weight.empty())
    fail<UsageError>("sample_weight is for tensors. A data set has its weights in each element, after the labels.");
  if (data.is_endless() && !options.steps_per_epoch) fail<UsageError>("the data set never ends. Give steps_per_epoch.");
  const auto arrange = [model, class_weight = options.class_weight](TensorList element) {
    return laid_out(model, weighted_by_class(model, parts_of(model, element, true), class_weight));
  };
  const auto key = static_cast<uint64_t>(shuffles.position().to_vector<int64_t>().front());
  return std::make_unique<DatasetBatches>(data, options.batch_size, options.shuffle, key, arrange);
}

}  // namespace

std::string name_in_batch(const Layer& model, size_t place) {
  const Graph& graph = graph_of(model);
  if (place < graph.inputs().size()) return "the input '" + graph.inputs()[place].call().name + "'";
  place -= graph.inputs().size();
  const size_t outputs = graph.outputs().size();
  const std::string noun = place < outputs ? "the labels" : "the sample weights";
  return outputs == 1 ? noun : noun + " of '" + graph.outputs()[place % outputs].call().name + "'";
}

std::unique_ptr<Batches> input_batches(const Layer& model, const GivenData& data, int64_t batch_size) {
  return plain_batches(model, data, batch_size, false);
}

std::unique_ptr<Batches> labelled_batches(const Layer& model, const GivenData& data, int64_t batch_size) {
  return plain_batches(model, data, batch_size, true);
}

FitData divide_data(const Layer& model, const GivenData& data, const FitOptions& options, const RandomStream& shuffles,
                    const Spread& spread) {
  if (options.validation_split != 0 && options.validation_data)
    fail<UsageError>("give validation_split or validation_data, not both");
  if (options.validation_dataset && (options.validation_split != 0 || options.validation_data))
    fail<UsageError>("give validation_dataset or another kind of validation data, not both");
  const auto* tensors = std::get_if<LabelledData>(&data);
  FitData divided = tensors != nullptr
                        ? divide_tensors(model, *tensors, options, shuffles, spread)
                        : FitData{training_batches(model, std::get<Dataset>(data), options, shuffles), nullptr};
  try {
    if (options.validation_data)
      divided.validation = labelled_batches(model, *options.validation_data, options.batch_size);
    if (options.validation_dataset)
      divided.validation = labelled_batches(model, *options.validation_dataset, options.batch_size);
  } catch (Error& error) {
    error.add_context("validation_data");
    throw;
  }
  return divided;
}

}  // namespace trainer
