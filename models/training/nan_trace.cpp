#include "models/training/nan_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/device_wait.h"
#include "core/replica.h"
#include "core/warning.h"
#include "models/layers/layer_runner.h"
#include "models/training/training_data.h"
#include "ops/collective/totals.h"
#include "ops/guard/non_finite_search.h"
#include "ops/random/deferred_draws.h"
#include "trainer/ops/create.h"

namespace trainer {
namespace {

constexpr size_t kMostRowsListed = 5;

std::string rows_in_data(const Batches& batches, const Tensor& values) {
  std::vector<int64_t> rows = non_finite_rows(values);
  const bool known = batches.source_row(0, 0).has_value();
  for (int64_t& row : rows) {
    row += Replica::current() != nullptr ? Replica::current()->shard.first : 0;
    row = batches.source_row(0, row).value_or(row);
  }
  std::sort(rows.begin(), rows.end());
  const size_t listed = std::min(rows.size(), kMostRowsListed);
  return fmt::format("row{} {}{} of {}", rows.size() == 1 ? "" : "s", fmt::join(std::span(rows).first(listed), ", "),
                     listed < rows.size() ? fmt::format(" and {} more", rows.size() - listed) : "",
                     known ? "the data" : "this batch");
}

std::string account_of(const NonFiniteSearch::Source& source, const Layer& model, const Batches& batches,
                       TensorList batch) {
  const char* value = std::isnan(source.value) ? "NaN" : "infinity";
  if (source.argument) {
    return fmt::format("It comes from the data: {} in {}, {}. Drop or fill those values.", value,
                       name_in_batch(model, *source.argument), rows_in_data(batches, batch[*source.argument]));
  }
  if (!source.was_made) return fmt::format("It comes from the {} that {} held before this step.", value, source.place);
  return fmt::format(
      "It comes from the {} that {} made of finite values. Keep its input in range: scale the data, lower the "
      "learning rate or clip the gradients.",
      value, source.place);
}

StepFunction without_effect(StepFunction step) {
  return [step = std::move(step)](TensorList arguments) {
    const DeferredDraws draws;
    const DeferredUpdates updates;
    const HeldTotals totals;
    step(arguments);
    wait_for_device();
    return Tensors();
  };
}

}  // namespace

StepFunction traced(const Layer& model, const Batches& batches, StepFunction checks, std::string_view then) {
  const auto search_in = [&model, &batches, checks = std::move(checks), then](TensorList batch) {
    const NonFiniteSearch search(batch);
    try {
      checks(batch);
      wait_for_device();
      return Tensors();
    } catch (const NonFiniteError& error) {
      if (!search.culprit()) throw;
      const LaunchObserver::Pause own_launches;
      const std::string_view message = error.what();
      throw NonFiniteError(fmt::format("{}. {}{}{}", message.substr(0, message.find(". ")),
                                       account_of(*search.culprit(), model, batches, batch), then.empty() ? "" : " ",
                                       then));
    }
  };
  return without_effect(batches.around(search_in, true));
}

void warn_with_source(const std::string& problem, const Layer& model, Batches& batches, int64_t first_step,
                      const StepFunction& checks) {
  const StepFunction quickly = without_effect(batches.around(checks, true));
  const auto failure_of = [](const StepFunction& step, TensorList arguments) -> std::optional<std::string> {
    try {
      step(arguments);
      return std::nullopt;
    } catch (const NonFiniteError& error) {
      return error.what();
    }
  };
  std::string source = "Look for NaN or very large values in the data.";
  batches.seek({.pass = 0, .step = first_step});
  for (TensorList arguments = batches.next(); !arguments.empty(); arguments = batches.next()) {
    if (!failure_of(quickly, arguments)) continue;
    const std::string found = failure_of(traced(model, batches, checks), arguments).value_or("");
    if (const size_t start = found.find("It comes from"); start != std::string::npos) source = found.substr(start);
    break;
  }
  batches.end_pass();
  warn(fmt::format("{}. {}", problem, source));
}

}  // namespace trainer
