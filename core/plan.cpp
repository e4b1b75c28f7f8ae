#include "core/plan.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/arena.h"
#include "core/launch.h"
#include "core/replica.h"
#include "core/timeline.h"

namespace trainer {
namespace {

std::atomic<uint64_t> plan_generation = 0;

}  // namespace

void invalidate_plans() { ++plan_generation; }

Plan::Plan(Recording recording)
    : backend_(backend(recording.device)),
      target_(backend_.target()),
      workers_(backend_.workers()),
      generation_(plan_generation) {
  std::vector<std::shared_ptr<Storage>> outside;
  for (const Recording::Buffer& buffer : recording.buffers) outside.push_back(settle(buffer));

  // One lifetime for each buffer, then one for each launch's workspace.
  std::vector<Lifetime> lifetimes(recording.buffers.size());
  steps_.reserve(recording.launches.size());
  for (Recording::Launch& launch : recording.launches) {
    const auto now = std::ssize(steps_);
    add_step(launch);
    for (const Recording::Operand& operand : launch.operands) {
      if (operand.buffer < 0 || outside[operand.buffer] != nullptr) continue;
      Lifetime& lifetime = lifetimes[operand.buffer];
      if (lifetime.bytes == 0) lifetime = {recording.buffers[operand.buffer].bytes, now, now};
      lifetime.last = now;
    }
    const Step& step = steps_.back();
    lifetimes.push_back({backend_.workspace_bytes(*step.kernel, step.call), now, now});
  }

  const ArenaLayout layout = lay_out_arena(lifetimes);
  arena_.emplace(recording.device, layout.bytes).allocate();
  for (size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].call.workspace = arena_->data() + layout.offsets[recording.buffers.size() + i];
    for (size_t j = 0; j < steps_[i].views.size(); ++j) {
      const auto& [view, buffer, byte_offset] = recording.launches[i].operands[j];
      if (buffer < 0) continue;
      std::byte* base = outside[buffer] != nullptr ? outside[buffer]->data() : arena_->data() + layout.offsets[buffer];
      steps_[i].views[j].data = base + byte_offset;
    }
  }
  for (auto first = steps_.begin(); first != steps_.end();) {
    const auto is_collective = [](const Step& step) { return step.kernel->is_collective; };
    const auto last = std::max(first + 1, std::find_if(first, steps_.end(), is_collective));
    stretches_.push_back({{first, last}, nullptr});
    first = last;
  }
}

std::shared_ptr<Storage> Plan::settle(const Recording::Buffer& buffer) {
  std::shared_ptr<Storage> storage = buffer.storage.lock();
  if (storage == nullptr) return nullptr;
  if (buffer.made_here && !storage->has_memory()) storage->allocate();
  const bool dropped = buffer.held != nullptr && storage.use_count() == 2;
  if (buffer.made_here || dropped) {
    owned_.push_back(storage);
  } else {
    captured_.push_back({storage, storage->tracking, buffer.written});
  }
  return storage;
}

void Plan::add_step(Recording::Launch& launch) {
  Step& step = steps_.emplace_back(Step{launch.operation,
                                        &choose_kernel(backend_, *launch.operation),
                                        std::move(launch.attributes),
                                        {},
                                        {},
                                        launch.origin});
  for (const Recording::Operand& operand : launch.operands) step.views.push_back(operand.view);
  step.call = {.inputs = std::span(step.views).first(launch.inputs),
               .outputs = std::span(step.views).subspan(launch.inputs),
               .attributes = step.attributes.data(),
               .workers = workers_,
               .determinism = determinism()};
}

bool Plan::is_current() const {
  return generation_ == plan_generation && target_ == backend_.target() && workers_ == backend_.workers() &&
         std::all_of(captured_.begin(), captured_.end(), [](const Captured& captured) {
           const std::shared_ptr<Storage> storage = captured.storage.lock();
           return storage != nullptr && storage->tracking == captured.tracking;
         });
}

void Plan::run() {
  // The first run's writes were counted as they were recorded, and many plans have no second run to repay a graph.
  const bool again = std::exchange(has_run_, true);
  for (const Captured& captured : captured_) {
    if (again && captured.written) ++captured.storage.lock()->version;
  }
  try {
    run_stretches(again);
  } catch (...) {
    if (Replica::current() != nullptr) Replica::current()->leave();  // Others may still be summing into the arena.
    throw;
  }
}

void Plan::run_stretches(bool with_graphs) {
  for (Stretch& stretch : stretches_) {
    const auto start_kernels = [&] {
      for (Step& step : stretch.steps) start_kernel(backend_, *step.operation, *step.kernel, step.call, step.origin);
    };
    if (Timeline::is_on()) {  // A graph hides its kernels.
      start_kernels();
      continue;
    }
    if (with_graphs && stretch.graph == nullptr && !stretch.steps.front().kernel->is_collective)
      stretch.graph = backend_.capture(start_kernels);
    stretch.graph != nullptr ? stretch.graph->run() : start_kernels();
  }
}

}  // namespace trainer
