#include "core/dry_run.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/launch.h"
#include "core/recorder.h"

namespace trainer {
namespace {

alignas(kAlignment) std::byte nowhere;

bool is_placeholder(const Recording::Buffer& buffer) {
  return buffer.held != nullptr && buffer.held->is_borrowed() && buffer.held->data() == &nowhere;
}

/// Whether something beside the recording has it.
bool is_alive(const Recording::Buffer& buffer) { return buffer.storage.use_count() > (buffer.held != nullptr ? 1 : 0); }

/// The step's code may have kept a tensor that it made, such as a table that a layer makes at its first use. This runs
/// the launches which those depend on, unless they need made-up values or change anything else.
void fill_what_was_kept(Recording recording) {
  std::vector<Recording::Buffer>& buffers = recording.buffers;
  const auto any_of = [](std::span<const Recording::Operand> operands, const auto& holds) {
    return std::any_of(operands.begin(), operands.end(),
                       [&](const Recording::Operand& operand) { return operand.buffer >= 0 && holds(operand.buffer); });
  };
  const auto mark = [](std::span<const Recording::Operand> operands, std::vector<bool>& marks) {
    for (const Recording::Operand& operand : operands) {
      if (operand.buffer >= 0) marks[operand.buffer] = true;
    }
  };
  const auto outputs = [](const Recording::Launch& launch) {
    return std::span(launch.operands).subspan(launch.inputs);
  };

  std::vector<bool> unknown(buffers.size());
  std::transform(buffers.begin(), buffers.end(), unknown.begin(), is_placeholder);
  std::erase_if(recording.launches, [&](const Recording::Launch& launch) {
    const bool cannot_run = any_of(launch.operands, [&](int i) -> bool { return unknown[i]; }) ||
                            any_of(outputs(launch), [&](int i) { return !buffers[i].made_here; });
    if (cannot_run) mark(outputs(launch), unknown);
    return cannot_run;
  });
  std::vector<bool> needed(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    needed[i] = buffers[i].made_here && !unknown[i] && is_alive(buffers[i]);
    if (buffers[i].made_here && unknown[i] && buffers[i].held == nullptr) buffers[i].storage.reset();
  }
  if (std::find(needed.begin(), needed.end(), true) == needed.end()) return;
  std::vector<Recording::Launch> launches = std::exchange(recording.launches, {});
  for (auto launch = launches.rbegin(); launch != launches.rend(); ++launch) {
    if (!any_of(outputs(*launch), [&](int i) -> bool { return needed[i]; })) continue;
    mark(launch->operands, needed);
    recording.launches.push_back(std::move(*launch));
  }
  std::reverse(recording.launches.begin(), recording.launches.end());
  Plan(std::move(recording)).run();
}

StepMemory as_planned(Recording recording) {
  optimize(recording);
  const std::vector<Lifetime> lifetimes = lifetimes_of(recording);
  std::vector<int64_t> changes(recording.launches.size() + 1);
  for (const auto& [bytes, first, last] : lifetimes) {
    if (bytes == 0) continue;
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  const int64_t fullest = std::max_element(changes.begin(), changes.end()) - changes.begin();

  StepMemory memory;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const auto& [bytes, first, last] = lifetimes[i];
    const bool is_workspace = i >= recording.buffers.size();
    const Origin origin = is_workspace ? recording.launches[first].origin : recording.buffers[i].origin;
    if (bytes > 0 && first <= fullest && fullest <= last) memory.buffers.push_back({origin, bytes, is_workspace});
  }
  for (const Recording::Buffer& buffer : recording.buffers) {
    if (buffer.made_here && !buffer.storage.expired()) memory.add({buffer.origin, buffer.bytes});
  }
  memory.kept = memory.peak;
  const int64_t arena = lay_out_arena(lifetimes).bytes;
  memory.arena = arena == 0 ? 0 : CachingAllocator::block_bytes(arena);
  memory.peak += memory.arena;
  return memory;
}

/// Follows a recording as it grows, and finds the most that plain code would hold.
class PlainRun {
 public:
  void see(const Recording& recording) {
    for (; buffers_seen_ < recording.buffers.size(); ++buffers_seen_) {
      if (recording.buffers[buffers_seen_].made_here) live_.push_back(buffers_seen_);
    }
    std::erase_if(live_, [&](size_t i) { return !is_alive(recording.buffers[i]); });
    StepMemory now;
    for (const size_t i : live_) now.add({recording.buffers[i].origin, recording.buffers[i].bytes});
    if (std::exchange(launches_seen_, recording.launches.size()) < recording.launches.size()) {
      const Recording::Launch& launch = recording.launches.back();
      if (const int64_t bytes = workspace_bytes(recording.device, launch); bytes > 0)
        now.add({launch.origin, bytes, true});
    }
    if (now.peak > fullest.peak) fullest = std::move(now);
  }

  StepMemory fullest;

 private:
  std::vector<size_t> live_;
  size_t buffers_seen_ = 0;
  size_t launches_seen_ = 0;
};

/// With `copies`, the results are copied, as a compiled step does.
StepMemory rehearsed(const StepFunction& step, TensorList arguments, bool copies, bool planned) {
  Tensors results;
  PlainRun plain;
  const auto call = [&] {
    const Tensors given = step(arguments);
    for (const Tensor& result : given) {
      results.push_back(copies ? result.detach().clone() : result);
      if (copies) Recorder::current()->add_result(results.back().state().storage);
    }
  };
  auto [recording, is_replayable] = Recorder::list(call, [&](const Recording& so_far) {
    if (!planned) plain.see(so_far);
  });
  StepMemory memory = planned ? as_planned(recording) : std::move(plain.fullest);
  memory.is_replayed = planned && is_replayable;
  for (const Tensor& result : std::exchange(results, {}))
    memory.results.push_back(placeholder(result.shape(), result.dtype()));
  fill_what_was_kept(std::move(recording));
  return memory;
}

}  // namespace

Tensor placeholder(const Shape& shape, DType dtype) {
  auto state = std::make_shared<TensorState>();
  state->storage = std::make_shared<Storage>(&nowhere, 0, current_device());
  state->dtype = dtype;
  // The view refuses a shape whose strides would overflow.
  Tensor tensor = strided_view(Tensor(std::move(state)), shape, shape);
  tensor.state().strides = contiguous_strides(shape);
  return tensor;
}

int64_t block_bytes(TensorList tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += CachingAllocator::block_bytes(bytes_of(tensor));
  return bytes;
}

void StepMemory::add(const Buffer& buffer) {
  buffers.push_back(buffer);
  peak += CachingAllocator::block_bytes(buffer.bytes);
}

StepMemory dry_run(const StepFunction& step, TensorList arguments, bool compiled) {
  if (!compiled) return rehearsed(step, arguments, false, false);
  StepMemory planned = rehearsed(step, arguments, true, true);
  // A plan reads copies of the arguments, and the caller gets copies of its results.
  for (const TensorList copied : {arguments, TensorList(planned.results)}) {
    for (const Tensor& tensor : copied) planned.add({{}, bytes_of(tensor)});
  }
  planned.kept += block_bytes(arguments);
  if (planned.is_replayed) return planned;
  // Its first few calls are recorded all the same.
  StepMemory plain = rehearsed(step, arguments, true, false);
  StepMemory& larger = plain.peak > planned.peak ? plain : planned;
  larger.kept = block_bytes(arguments) + block_bytes(larger.results);
  larger.arena = 0;
  return std::move(larger);
}

}  // namespace trainer
