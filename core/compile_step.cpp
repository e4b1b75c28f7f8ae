#include "trainer/compile_step.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "core/dry_run.h"
#include "core/launch.h"
#include "core/primitives.h"
#include "core/recorder.h"
#include "core/replica.h"
#include "core/tensor_state.h"
#include "trainer/autograd.h"

namespace trainer {
namespace {

// Each plan has copies of its arguments and results, so those of the shapes seen longest ago are dropped.
constexpr size_t kMaxPlans = 8;
// Recording costs more than a plain call, so among more shapes than that only one miss in this many replaces a plan.
constexpr int64_t kMissesPerReplacement = 16;
// A first call may make lasting state, such as an optimizer's. A function that keeps doing so is left alone.
constexpr int kMaxFailedRecordings = 3;

std::vector<Tensor> own_copies(TensorList tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) copies.push_back(tensor.defined() ? tensor.detach().clone() : tensor);
  return copies;
}

Shard current_shard() { return Replica::current() != nullptr ? Replica::current()->shard : Shard(); }

bool has_mask(TensorList tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) { return tensor.mask().defined(); });
}

/// The function as it is for one set of argument shapes and types.
class Variant {
 public:
  explicit Variant(TensorList arguments) {
    for (const Tensor& argument : arguments) inputs_.push_back(empty(argument.shape(), argument.dtype()));
  }

  bool fits(TensorList arguments) const {
    return device_ == current_device() && tape_enabled_ == GradientScope::enabled() && shard_ == current_shard() &&
           std::equal(
               inputs_.begin(), inputs_.end(), arguments.begin(), arguments.end(),
               [](const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && a.dtype() == b.dtype(); });
  }
  bool can_replay() const { return plan_ != nullptr && plan_->is_current(); }
  bool worth_recording() const { return failed_recordings_ < kMaxFailedRecordings; }

  std::vector<Tensor> replay(TensorList arguments) {
    std::vector<Tensor> copies = room_for_results();
    copy_in(arguments);
    plan_->run();
    copy_back(arguments);
    return with_results(std::move(copies));
  }

  std::vector<Tensor> record(const StepFunction& function, TensorList arguments) {
    plan_ = nullptr;
    results_.clear();
    for (Tensor& input : inputs_) {
      const bool was_kept = input.state().storage.use_count() > 1;  // By the function.
      if (was_kept) input = empty(input.shape(), input.dtype());
    }
    copy_in(arguments);
    const std::vector<uint64_t> versions = input_versions();
    std::optional<std::vector<Tensor>> copies;
    plan_ = Recorder::record([&] { keep_results(function(aliases())); }, [&] { copies = room_for_results(); });
    changed_.clear();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::shared_ptr<Storage>& storage = inputs_[i].state().storage;
      if (storage->version != versions[i]) changed_.push_back(i);
      if (storage.use_count() > 1) plan_ = nullptr;
    }
    failed_recordings_ = plan_ == nullptr ? failed_recordings_ + 1 : 0;
    copy_back(arguments);
    std::vector<Tensor> results = with_results(copies ? std::move(*copies) : room_for_results());
    if (!worth_recording()) {
      results_.clear();
      for (Tensor& input : inputs_) input = placeholder(input.shape(), input.dtype());
    }
    return results;
  }

 private:
  /// Taken before the step runs, so that it has no effect if memory runs out.
  std::vector<Tensor> room_for_results() const {
    std::vector<Tensor> copies;
    for (const Tensor& result : results_)
      copies.push_back(result.defined() ? empty(result.shape(), result.dtype()) : result);
    return copies;
  }

  std::vector<Tensor> with_results(std::vector<Tensor> copies) const {
    for (size_t i = 0; i < copies.size(); ++i) {
      if (copies[i].defined()) copy_into(copies[i], results_[i]);
    }
    return copies;
  }

  std::vector<Tensor> aliases() const {
    std::vector<Tensor> views;
    for (const Tensor& input : inputs_) views.push_back(input.detach());
    return views;
  }

  std::vector<uint64_t> input_versions() const {
    std::vector<uint64_t> versions;
    for (const Tensor& input : inputs_) versions.push_back(input.state().storage->version);
    return versions;
  }

  void keep_results(const std::vector<Tensor>& results) {
    results_ = own_copies(results);
    if (Recorder* recorder = Recorder::current()) {
      for (const Tensor& result : results_) {
        if (result.defined()) recorder->add_result(result.state().storage);
      }
    }
  }

  void copy_in(TensorList arguments) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TensorState& argument = arguments[i].state();
      if (device_ == Device::cpu() || arguments[i].device() != Device::cpu() || !arguments[i].is_contiguous()) {
        copy_into(inputs_[i], arguments[i]);
        continue;
      }
      // A batch from the host needs no kernel.
      const Storage& input = *inputs_[i].state().storage;
      backend(device_).upload(input.data(), argument.storage->data() + argument.offset * element_size(argument.dtype),
                              input.bytes());
    }
  }

  void copy_back(TensorList arguments) const {
    for (const size_t i : changed_) arguments[i].assign(inputs_[i]);
  }

  Device device_ = current_device();
  bool tape_enabled_ = GradientScope::enabled();
  Shard shard_ = current_shard();
  std::vector<Tensor> inputs_;   // The plan reads its arguments here,
  std::vector<size_t> changed_;  // assigns to these of them,
  std::vector<Tensor> results_;  // and leaves its results here.
  std::unique_ptr<Plan> plan_;
  int failed_recordings_ = 0;
};

/// The plans of one replica, or of callers that are none.
struct Plans {
  std::atomic<bool> busy = false;
  std::list<Variant> variants;  // The latest first.
  int64_t misses = 0;

  /// Null if the call is to run as plain code.
  Variant* variant_for(TensorList arguments) {
    const auto found =
        std::find_if(variants.begin(), variants.end(), [&](const Variant& variant) { return variant.fits(arguments); });
    if (found != variants.end()) {
      variants.splice(variants.begin(), variants, found);
    } else {
      if (variants.size() == kMaxPlans && ++misses % kMissesPerReplacement != 0) return nullptr;
      if (variants.size() == kMaxPlans) variants.pop_back();
      variants.emplace_front(arguments);
    }
    return &variants.front();
  }
};

}  // namespace

struct CompiledStep::State {
  StepFunction function;
  std::atomic<int64_t> replays = 0;
  Plans plain;
  std::mutex mutex;
  std::map<std::weak_ptr<Replica>, Plans, std::owner_less<>> by_replica;

  Plans& own_plans() {
    if (Replica::current() == nullptr) return plain;
    const std::lock_guard lock(mutex);
    const auto [own, is_new] = by_replica.try_emplace(Replica::current()->weak_from_this());
    if (is_new) std::erase_if(by_replica, [](const auto& entry) { return entry.first.expired(); });
    return own->second;
  }
};

CompiledStep::CompiledStep(StepFunction function) : state_(std::make_unique<State>()) {
  state_->function = std::move(function);
}
CompiledStep::~CompiledStep() = default;
CompiledStep::CompiledStep(CompiledStep&&) noexcept = default;
CompiledStep& CompiledStep::operator=(CompiledStep&&) noexcept = default;

int64_t CompiledStep::replays() const { return state_->replays; }

std::vector<Tensor> CompiledStep::operator()(TensorList arguments) const {
  const auto run_plainly = [&] { return own_copies(state_->function(arguments)); };
  Plans& plans = state_->own_plans();
  // Inside another recording it becomes part of that one. A copy of an argument would lose its tape or mask. And one
  // plan serves one caller, so a second does not wait for it.
  if (Recorder::current() != nullptr || LaunchObserver::current() != nullptr || needs_gradient(arguments) ||
      has_mask(arguments) || plans.busy.exchange(true))
    return run_plainly();
  const std::unique_ptr<Plans, void (*)(Plans*)> release(&plans, [](Plans* own) { own->busy = false; });

  Variant* variant = plans.variant_for(arguments);
  if (variant != nullptr && variant->can_replay()) {
    ++state_->replays;
    return variant->replay(arguments);
  }
  if (variant == nullptr || !variant->worth_recording()) return run_plainly();
  try {
    return variant->record(state_->function, arguments);
  } catch (const OutOfMemoryError&) {
    plans.variants.pop_front();  // A smaller batch may need the room of its arguments.
    throw;
  }
}

}  // namespace trainer
