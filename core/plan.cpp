#include "core/plan.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/bands.h"
#include "core/launch.h"
#include "core/primitives.h"
#include "core/replica.h"
#include "core/timeline.h"

namespace trainer {
namespace {

std::atomic<uint64_t> plan_generation = 0;

}  // namespace

Call call_of(const Recording::Launch& launch, const void* attributes, int workers, std::vector<View>& views) {
  views.reserve(launch.operands.size());
  for (const Recording::Operand& operand : launch.operands) views.push_back(operand.view);
  return {.inputs = std::span(views).first(launch.inputs),
          .outputs = std::span(views).subspan(launch.inputs),
          .attributes = attributes,
          .workers = workers,
          .determinism = determinism()};
}

void invalidate_plans() { ++plan_generation; }

int64_t workspace_bytes(Device device, const Recording::Launch& launch) {
  Backend& queue = backend(device);
  const Kernel& kernel = choose_kernel(queue, *launch.operation);
  if (kernel.workspace == nullptr) return 0;
  std::vector<View> views;
  return queue.workspace_bytes(kernel, call_of(launch, launch.attributes.data(), queue.workers(), views));
}

void optimize(Recording& recording) {
  shorten_checks(recording);
  fuse_into_bands(recording);
}

std::vector<Lifetime> lifetimes_of(const Recording& recording) {
  std::vector<Lifetime> lifetimes(recording.buffers.size());
  for (int64_t now = 0; now < std::ssize(recording.launches); ++now) {
    for (const Recording::Operand& operand : recording.launches[now].operands) {
      if (operand.buffer < 0 || !recording.buffers[operand.buffer].storage.expired()) continue;
      Lifetime& lifetime = lifetimes[operand.buffer];
      if (lifetime.bytes == 0) lifetime = {recording.buffers[operand.buffer].bytes, now, now};
      lifetime.last = now;
    }
    lifetimes.push_back({workspace_bytes(recording.device, recording.launches[now]), now, now});
  }
  return lifetimes;
}

Plan::Plan(Recording recording)
    : backend_(backend(recording.device)),
      target_(backend_.target()),
      workers_(backend_.workers()),
      generation_(plan_generation) {
  optimize(recording);
  std::vector<std::shared_ptr<Storage>> outside;
  for (const Recording::Buffer& buffer : recording.buffers) outside.push_back(settle(buffer));

  const ArenaLayout layout = lay_out_arena(lifetimes_of(recording));
  arena_.emplace(recording.device, layout.bytes);
  allocate();

  steps_.reserve(recording.launches.size());
  for (Recording::Launch& launch : recording.launches) {
    add_step(launch);
    Step& step = steps_.back();
    step.workspace_offset = layout.offsets[recording.buffers.size() + steps_.size() - 1];
    for (size_t i = 0; i < step.views.size(); ++i) {
      const auto& [view, buffer, byte_offset] = launch.operands[i];
      if (buffer < 0) continue;
      if (outside[buffer] != nullptr) step.views[i].data = outside[buffer]->data() + byte_offset;
      if (outside[buffer] == nullptr) slots_.push_back({&step.views[i], layout.offsets[buffer] + byte_offset});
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
  const bool dropped = buffer.held != nullptr && storage.use_count() == 2;
  if (buffer.made_here || dropped) {
    owned_.push_back(storage);
  } else {
    captured_.push_back({storage, storage->tracking, buffer.written});
  }
  return storage;
}

void Plan::allocate() {
  std::vector<Storage*> fresh;
  try {
    arena_->memory();
    for (const std::shared_ptr<Storage>& storage : owned_) {
      if (!storage->has_memory()) fresh.emplace_back(storage.get())->allocate();
    }
  } catch (...) {
    for (Storage* storage : fresh) storage->deallocate();  // So that nobody reads what no kernel wrote.
    throw;
  }
}

void Plan::move_to(std::byte* arena) {
  base_ = arena;
  for (const auto& [view, offset] : slots_) view->data = arena + offset;
  for (Step& step : steps_) step.call.workspace = arena + step.workspace_offset;
  for (Stretch& stretch : stretches_) stretch.graph = nullptr;
}

void Plan::add_step(Recording::Launch& launch) {
  Step& step = steps_.emplace_back(Step{launch.operation,
                                        &choose_kernel(backend_, *launch.operation),
                                        std::move(launch.attributes),
                                        {},
                                        {},
                                        launch.origin,
                                        std::move(launch.details)});
  step.call = call_of(launch, step.attributes.data(), workers_, step.views);
}

bool Plan::is_current() const {
  return generation_ == plan_generation && target_ == backend_.target() && workers_ == backend_.workers() &&
         std::all_of(captured_.begin(), captured_.end(), [](const Captured& captured) {
           const std::shared_ptr<Storage> storage = captured.storage.lock();
           return storage != nullptr && storage->tracking == captured.tracking;
         });
}

void Plan::run() {
  const std::shared_ptr<Storage> arena = arena_->memory();
  const bool has_moved = arena->data() != base_;
  if (has_moved) move_to(arena->data());
  // The first run's writes were counted as they were recorded, and many plans have no second run to repay a graph.
  const bool again = std::exchange(has_run_, true);
  for (const Captured& captured : captured_) {
    if (again && captured.written) ++captured.storage.lock()->version;
  }
  try {
    run_stretches(again && !has_moved);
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
