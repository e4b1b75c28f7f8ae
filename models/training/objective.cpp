#include "models/training/objective.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/warning.h"
#include "models/config/objects.h"
#include "models/layers/graph.h"
#include "models/training/samples.h"
#include "ops/update/update.h"

namespace trainer {

namespace {

/// The commonest way to train on nonsense is a forgotten sigmoid or softmax.
void warn_if_given_logits(const Symbol& output, const std::shared_ptr<const Config>& user) {
  if (user == nullptr || (*user)["config"]["from_logits"] != false || !output.call().layer) return;
  const std::string& kind = output.call().layer->definition().kind();
  Problems ignored;
  if ((kind != "Dense" && !kind.starts_with("Conv")) ||
      write_layer(*output.call().layer, ignored)["config"]["activation"] != "linear")
    return;
  warn(fmt::format(
      "{} needs probabilities, but '{}' has no activation. Give it a sigmoid or a softmax, or set from_logits.",
      (*user)["class_name"].text, output.call().name));
}

}  // namespace

std::vector<std::vector<Metric>> Metrics::by_output(size_t outputs) const {
  std::vector<std::vector<Metric>> lists = nested;
  if (outputs == 1 && !flat.empty()) return {flat};
  for (const Metric& metric : flat) lists.push_back({metric});
  if (!lists.empty() && lists.size() != outputs) {
    fail<UsageError>("compile: the model has {} outputs, but there are metrics for {}. Give a list for each.", outputs,
                     lists.size());
  }
  lists.resize(outputs);
  return lists;
}

Objective::Objective(const Layer& model, const CompileOptions& options) : model_(model) {
  const Symbols& symbols = graph_of(model).outputs();
  if (options.loss.size() != 1 && options.loss.size() != symbols.size()) {
    fail<UsageError>("compile: the model has {} outputs, but there are {} losses", symbols.size(), options.loss.size());
  }
  if (!options.loss_weights.empty() && options.loss_weights.size() != symbols.size()) {
    fail<UsageError>("compile: the model has {} outputs, but there are {} loss_weights", symbols.size(),
                     options.loss_weights.size());
  }
  std::multiset<std::string> seen;
  for (size_t i = 0; i < symbols.size(); ++i) {
    const std::string& layer = symbols[i].call().name;
    const size_t earlier = seen.count(layer);
    seen.insert(layer);
    outputs_.push_back({earlier == 0 ? layer : fmt::format("{}_{}", layer, earlier),
                        options.loss[options.loss.size() == 1 ? 0 : i],
                        options.loss_weights.empty() ? 1 : options.loss_weights[i]});
    warn_if_given_logits(symbols[i], outputs_.back().loss.config);
    if (!std::isfinite(outputs_.back().weight))
      fail<UsageError>("compile: a loss weight is {}", outputs_.back().weight);
  }
  add_metrics(options.metrics, false);
  add_metrics(options.weighted_metrics, true);
}

void Objective::add_metrics(const Metrics& metrics, bool weighted) {
  const std::vector<std::vector<Metric>> lists = metrics.by_output(outputs_.size());
  const auto taken = [&](const std::string& name) {
    return higher_is_better(name) || name.starts_with("val_") || name == "epoch" || name == "steps" ||
           name == "seconds";
  };
  for (size_t output = 0; output < lists.size(); ++output) {
    for (const Metric& metric : lists[output]) {
      const std::string prefix = outputs_.size() == 1 ? "" : outputs_[output].name + "_";
      const std::string name =
          fmt::format("{}{}{}", prefix, weighted && taken(prefix + metric.name()) ? "weighted_" : "", metric.name());
      if (taken(name) && !prefix.starts_with("val_")) {
        fail<UsageError>("compile: the name '{}' is taken in the logs. Give the metric another with named().", name);
      }
      for (const Measure& other : measures_) {
        if (&other.metric.definition() != &metric.definition()) continue;
        fail<UsageError>("compile: '{}' and '{}' are one metric, whose counts would mix. Make one for each.",
                         other.metric.name(), name);
      }
      warn_if_given_logits(graph_of(model_).outputs()[output], metric.config);
      measures_.push_back({metric.named(name), output, weighted});
    }
  }
}

Tensor Objective::loss_of(TensorList batch, const CallOptions& options, bool guarded, Tensors& predictions) const {
  const size_t inputs = graph_of(model_).inputs().size();
  const TensorList labels = batch.subspan(inputs, outputs_.size());
  const TensorList weights = batch.subspan(inputs + outputs_.size());
  const Penalties penalties(model_);
  predictions = model_.outputs(batch.first(inputs), options);

  Tensor total;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    try {
      const BatchLoss loss =
          batch_loss(output.loss, labels[i], predictions[i], weights.empty() ? Tensor() : weights[i]);
      loss.counted.defined() ? output.mean.add_mean(loss.own_mean, loss.counted)
                             : output.mean.add_mean(loss.own_mean, loss.samples);
      const Tensor term = output.weight == 1 ? loss.value : loss.value * output.weight;
      total = total.defined() ? total + term : term;
    } catch (Error& error) {
      if (outputs_.size() > 1) error.add_context("the output '" + output.name + "'");
      throw;
    }
  }
  if (const Tensors terms = penalties.terms(); !terms.empty()) {
    const Tensor penalty = sum(stack(terms));
    penalties_.add_mean(penalty, static_cast<double>(batch.front().dim(0)));
    total = total + penalty;
  }
  if (guarded) check_finite("the loss", total);
  return total;
}

Tensor Objective::measure(TensorList batch, const CallOptions& options) const {
  Tensors predictions;
  Tensor loss = loss_of(batch, options, false, predictions);
  for (const bool users_own : {false, true}) update_metrics(batch, predictions, users_own);
  return loss;
}

void Objective::update_metrics(TensorList batch, TensorList predictions, bool users_own) const {
  const TensorList labels = batch.subspan(graph_of(model_).inputs().size());
  const TensorList weights = labels.subspan(outputs_.size());
  for (const auto& [metric, output, weighted] : measures_) {
    if ((metric.config == nullptr) != users_own) continue;
    metric.update(labels[output], predictions[output], weighted && !weights.empty() ? weights[output] : Tensor());
  }
}

void Objective::reset() const {
  penalties_.reset();
  for (const Output& output : outputs_) output.mean.reset();
  for (const Measure& measure : measures_) measure.metric.reset();
}

Logs Objective::logs() const {
  Logs logs{{{"loss", penalties_.result()}}};
  for (const Output& output : outputs_) {
    const double mean = output.mean.result();
    logs.entries.front().second += output.weight * mean;
    if (outputs_.size() > 1) logs.entries.emplace_back(output.name + "_loss", mean);
  }
  for (const Measure& measure : measures_) logs.entries.emplace_back(measure.metric.name(), measure.metric.result());
  return logs;
}

void Objective::keep_state(KeptState state) const {
  state("penalties", penalties_);
  for (size_t i = 0; i < outputs_.size(); ++i) state(fmt::format("losses/{}", i), outputs_[i].mean);
  for (size_t i = 0; i < measures_.size(); ++i) {
    try {
      KeptState own = state.within(fmt::format("metrics/{}", i));
      measures_[i].metric.definition().keep_state(own);
    } catch (Error& error) {
      error.add_context("the metric '" + measures_[i].metric.name() + "'");
      throw;
    }
  }
}

std::optional<bool> Objective::higher_is_better(std::string_view name) const {
  if (name == "loss") return false;
  for (const Output& output : outputs_) {
    if (outputs_.size() > 1 && name == output.name + "_loss") return false;
  }
  for (const Measure& measure : measures_) {
    if (name == measure.metric.name()) return measure.metric.definition().higher_is_better();
  }
  return std::nullopt;
}

}  // namespace trainer
