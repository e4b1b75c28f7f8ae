#include "models/memory/memory_check.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/shared_arena.h"
#include "data/pipeline/workers.h"
#include "dist/replica_group.h"
#include "models/layers/graph.h"
#include "models/memory/step_memory.h"
#include "models/training/dataset_batches.h"
#include "models/training/optimizer_state.h"
#include "models/training/tensor_batches.h"

namespace trainer {
namespace {

/// The steps of several shapes, as they follow one another in a thread.
struct Tally {
  int64_t kept = 0;
  int64_t arena = 0;
  int64_t passing = 0;

  void add(const StepMemory& step) {
    kept += step.kept;
    arena = std::max(arena, step.arena);
    passing = std::max(passing, step.peak - step.kept - step.arena);
  }
};

const pipeline::Traits* traits_of(const Batches& batches) {
  const auto* dataset = dynamic_cast<const DatasetBatches*>(&batches);
  return dataset != nullptr ? &dataset->source().stage()->traits() : nullptr;
}

std::optional<int64_t> rows_of(const Batches& batches) {
  const auto* tensors = dynamic_cast<const TensorBatches*>(&batches);
  return tensors != nullptr ? std::optional(tensors->rows()) : std::nullopt;
}

}  // namespace

/// What an epoch and its validation would take beyond what is in use now, at any batch size.
class MemoryCheck::Estimate {
 public:
  Estimate(const MemoryCheck& check, TensorList arguments)
      : check_(check),
        arguments_(arguments),
        rows_(arguments[0].dim(0)),
        loaded_(std::max<int64_t>(0, memory_use().in_use - check.in_use_before_)),
        available_(available_memory()) {
    if (check.validation_ == nullptr) return;
    const Tensors first = check.validation_->first();
    validation_arguments_ = with_rows(first, first[0].dim(0));
  }

  int64_t available() const { return available_; }

  /// Exact for tensors on one device. Where it is not, it errs upwards if it is `cautious`, and else downwards.
  int64_t need(int64_t rows, bool cautious) const {
    Tally tally;
    add_steps(tally, check_.batches_, check_.training_.training_step(), arguments_, rows, cautious);
    int64_t loading = loader_bytes(check_.batches_, arguments_, rows, cautious);
    int64_t beside = 0;
    if (Batches* validation = check_.validation_) {
      const NoGrad no_grad;
      // A data set whose batches differ from those of training has a size of its own.
      const int64_t first = validation_arguments_[0].dim(0);
      const int64_t own = rows_of(*validation) ? std::min(rows, *rows_of(*validation)) : first == rows_ ? rows : first;
      add_steps(tally, *validation, check_.training_.evaluation_step(), validation_arguments_, own, cautious);
      loading = std::max(loading, loader_bytes(*validation, validation_arguments_, own, cautious));
      beside = block_bytes(placeholder({}, DType::Int64));  // It counts its steps.
    }
    if (const std::optional<int64_t> all = rows_of(check_.batches_))
      beside += row_number_bytes(rows, *all % rows) - row_number_bytes(rows_, *all % rows_);
    beside += loading - loader_bytes_in_use(cautious);
    if (check_.spread_.has_replicas()) return on_replicas(tally) + beside;
    const int64_t growth = std::max<int64_t>(0, tally.arena - SharedArena::held_bytes(current_device()));
    return tally.kept + growth + tally.passing + beside;
  }

  /// 0 if there is none.
  int64_t largest_batch() const {
    // Other programs change what the machine has free.
    const int64_t room = memory_limit() > 0 ? available_ : available_ - available_ / 16;
    int64_t fits = 0;
    for (int64_t fails = rows_; fails - fits > 1;) {
      const int64_t middle = std::midpoint(fits, fails);
      (need(middle, true) <= room ? fits : fails) = middle;
    }
    return fits;
  }

 private:
  void add_steps(Tally& tally, const Batches& batches, const StepFunction& step, TensorList like, int64_t rows,
                 bool cautious) const {
    const ReplicaGroup* group = check_.spread_.group();
    const int64_t replicas =
        group != nullptr ? std::accumulate(group->placement().counts.begin(), group->placement().counts.end(), 0) : 1;
    const auto around = [&](StepFunction inner) { return batches.around(std::move(inner), true); };
    const int64_t last = rows_of(batches) ? *rows_of(batches) % rows : cautious ? rows - 1 : 0;
    for (const int64_t size : {rows, last}) {
      if (size == 0) continue;
      tally.add(dry_run_around(step, around, with_rows(like, divide_up(size, replicas)),
                               !check_.training_.options().run_eagerly));
    }
  }

  /// The batches that wait in the device's memory, which only the CPU has.
  int64_t loader_bytes(const Batches& batches, TensorList like, int64_t rows, bool cautious) const {
    const pipeline::Traits* traits = traits_of(batches);
    if (current_device() != Device::cpu() || (traits == nullptr && !check_.spread_.has_replicas())) return 0;
    const Tensors batch = with_rows(like, rows);
    if (traits == nullptr) return 2 * block_bytes(batch);
    int64_t bytes = 0;
    for (const Tensor& tensor : batch) bytes += bytes_of(tensor);
    const int64_t count = pipeline::most_elements_held(*traits, bytes);
    if (cautious) return (count + 2) * block_bytes(batch);
    return std::min(count, traits->size.value_or(count)) * block_bytes(batch);
  }

  /// What reading has taken so far may also be a buffer for shuffling, which a smaller batch would not free.
  int64_t loader_bytes_in_use(bool cautious) const {
    const pipeline::Traits* traits = traits_of(check_.batches_);
    const int64_t held = std::min(loaded_, loader_bytes(check_.batches_, arguments_, rows_, false));
    const bool is_unsure = traits != nullptr && traits->access != pipeline::Access::Random;
    return cautious && is_unsure ? std::min(held, block_bytes(arguments_)) : held;
  }

  /// Each also packs its gradients for the sum, and mirrors the weights and the optimizer's state.
  int64_t on_replicas(const Tally& tally) const {
    const std::vector<Device>& devices = check_.spread_.group()->placement().devices;
    const int64_t here = std::count(devices.begin(), devices.end(), current_device());
    int64_t state = block_bytes(check_.model_.weights());
    for (const auto& [weight, group] : check_.training_.options().optimizer.state().groups)
      state += block_bytes(TensorList(group.tensors).subspan(group.accumulated.defined() ? 0 : 1));
    const int64_t sums = 2 * block_bytes(check_.model_.trainable_weights());
    const int64_t step = tally.kept + tally.arena + tally.passing + sums;
    return here * (step + step / 4) + (here - 1) * state;
  }

  const MemoryCheck& check_;
  TensorList arguments_;
  int64_t rows_;
  int64_t loaded_;
  int64_t available_;
  Tensors validation_arguments_;
};

MemoryCheck::MemoryCheck(Training& training, const Layer& model, Batches& batches, Batches* validation,
                         const Spread& spread)
    : training_(training), model_(model), batches_(batches), validation_(validation), spread_(spread) {}

void MemoryCheck::run_step(TensorList arguments, FunctionRef<void()> step) {
  const bool has_rows = arguments[0].rank() > 0 && arguments[0].dim(0) > 0;
  try {
    // Replicas' needs are known only roughly. Their first step takes all its memory before it runs.
    if (std::exchange(is_first_, false) && has_rows && !spread_.has_replicas() &&
        arguments[0].dim(0) != training_.rows_that_fit) {
      if (may_not_fit(arguments[0].dim(0))) check(arguments, false);
      training_.rows_that_fit = arguments[0].dim(0);
    }
    try {
      step();
    } catch (const OutOfMemoryError&) {
      training_.rows_that_fit = 0;
      if (has_rows) check(arguments, true);
      throw;
    }
  } catch (const OutOfMemoryError&) {
    give_pass_back();
    throw;
  }
}

bool MemoryCheck::may_not_fit(int64_t rows) const {
  constexpr double kBytesForEachValue = 128;  // With its gradient, and what its layer keeps inside.
  constexpr double kSizeThatVaries = 1024;
  constexpr double kLittle = 64 << 20;
  if (memory_limit() > 0) return true;
  auto values = static_cast<double>(model_.count_params());
  for (const Graph::Step& step : graph_of(model_).steps()) {
    for (const LayerCall::Output& output : step.call->outputs) {
      auto count = static_cast<double>(rows);
      for (int axis = 1; axis < output.shape.rank(); ++axis)
        count *= output.shape[axis] == kAny ? kSizeThatVaries : static_cast<double>(output.shape[axis]);
      values += count;
    }
  }
  const double bytes = values * kBytesForEachValue;
  return bytes > kLittle && bytes > static_cast<double>(available_memory());
}

void MemoryCheck::check(TensorList arguments, bool has_failed) const {
  const int64_t rows = arguments[0].dim(0);
  std::string problem;
  std::string advice = "Use a smaller batch or model";
  try {
    const Estimate estimate(*this, arguments);
    const int64_t need = estimate.need(rows, has_failed);
    if (need <= estimate.available()) return;
    const int64_t limit = memory_limit();
    problem = fmt::format("batches of {} need {}{} more on {}, but only {} are available{}", rows,
                          spread_.has_replicas() ? "about " : "", size_text(need), to_string(current_device()),
                          size_text(estimate.available()), limit > 0 ? " under the limit of " + size_text(limit) : "");
    const int64_t largest = estimate.largest_batch();
    advice = largest == 0 ? "Not even a batch of 1 is sure to fit: use a smaller model"
                          : fmt::format("The largest batch that {} is {}. Use that",
                                        spread_.has_replicas() ? "is sure to fit" : "fits", largest);
  } catch (const DeviceError&) {
    throw;
  } catch (const Error&) {
    // The step reads values, or takes no other batch size, or is wrong in a way that it will report itself.
    if (problem.empty()) return;
  }
  fail<OutOfMemoryError>("out of memory: {}. {}, or {}.", problem, advice,
                         memory_limit() > 0 ? "raise the limit" : "free some memory");
}

void MemoryCheck::give_pass_back() {
  if (const auto& position = batches_.position(); position && position->step == 1)
    training_.set_epochs_run(position->pass);
}

}  // namespace trainer
