#include "core/recorder.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/launch.h"
#include "core/replica.h"

namespace trainer {
namespace {

thread_local Recorder* current_recorder = nullptr;

}  // namespace

Recorder* Recorder::current() { return current_recorder; }

Recorder* Recorder::exchange(Recorder* recorder) { return std::exchange(current_recorder, recorder); }

void Recorder::interrupt() {
  if (current_recorder != nullptr && current_recorder->only_lists()) {
    fail<UsageError>(
        "it reads a tensor's values or moves them between devices, so what it needs cannot be known without running "
        "it. Run a few steps, and read memory_use().peak.");
  }
  if (Recorder* recorder = std::exchange(current_recorder, nullptr)) Plan(std::move(recorder->recording_)).run();
}

void Recorder::forbid_replay() {
  if (current_recorder != nullptr) current_recorder->forbidden_ = true;
}

bool Recorder::listen(FunctionRef<void()> body) {
  interrupt();
  current_recorder = this;
  try {
    body();
  } catch (const OutOfMemoryError&) {
    // Only this replica has failed. Its launches so far could take the others past a meeting and into the update.
    if (Replica::current() != nullptr) current_recorder = nullptr;
    interrupt();
    throw;
  } catch (...) {
    interrupt();  // What came before the error takes effect, as it would have eagerly.
    throw;
  }
  return std::exchange(current_recorder, nullptr) == this;
}

std::unique_ptr<Plan> Recorder::record(FunctionRef<void()> body) {
  return record(body, [] {});
}

std::unique_ptr<Plan> Recorder::record(FunctionRef<void()> body, FunctionRef<void()> prepare) {
  Recorder recorder;
  if (!recorder.listen(body)) return nullptr;
  const bool replayable = !recorder.forbidden_ && recorder.is_self_contained();
  prepare();
  auto plan = std::make_unique<Plan>(std::move(recorder.recording_));
  plan->run();
  return replayable ? std::move(plan) : nullptr;
}

void Recorder::rehearse(FunctionRef<void()> body) {
  Recorder recorder;
  recorder.rehearses_ = true;
  if (recorder.listen(body) && !recorder.is_self_contained()) Plan(std::move(recorder.recording_)).run();
}

std::pair<Recording, bool> Recorder::list(FunctionRef<void()> body, FunctionRef<void(const Recording&)> watch) {
  interrupt();
  Recorder recorder;
  recorder.watch_ = &watch;
  const RecorderScope scope(&recorder);
  body();
  const bool replayable = !recorder.forbidden_ && recorder.is_self_contained();
  return {std::move(recorder.recording_), replayable};
}

Recording::Buffer& Recorder::buffer_of(const std::shared_ptr<Storage>& storage) {
  const auto [entry, added] = numbers_.try_emplace(storage.get(), static_cast<int>(recording_.buffers.size()));
  if (added) recording_.buffers.push_back({.storage = storage, .held = nullptr, .bytes = storage->bytes()});
  return recording_.buffers[entry->second];
}

void Recorder::add_made(const std::shared_ptr<Storage>& storage) {
  buffer_of(storage).made_here = true;
  if (only_lists()) (*watch_)(recording_);
}

void Recorder::add_result(const std::shared_ptr<Storage>& storage) { buffer_of(storage).is_result = true; }

void Recorder::add_launch(const Operation& operation, std::span<const std::byte> attributes, TensorList inputs,
                          TensorList outputs) {
  Recording::Launch launch{&operation, {attributes.begin(), attributes.end()}, {}, inputs.size()};
  for (const TensorList tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      Recording::Operand& operand = launch.operands.emplace_back();
      if (!tensor.defined()) continue;
      const TensorState& state = tensor.state();
      Recording::Buffer& buffer = buffer_of(state.storage);
      if (!buffer.made_here) state.storage->data();  // Throws if it has no values.
      if (!buffer.made_here || state.storage->has_memory()) buffer.held = state.storage;
      buffer.written = buffer.written || launch.operands.size() > launch.inputs;
      operand = {describe(tensor), numbers_[state.storage.get()], state.offset * element_size(state.dtype)};
    }
  }
  recording_.launches.push_back(std::move(launch));
  if (only_lists()) (*watch_)(recording_);
}

bool Recorder::is_self_contained() const {
  return std::all_of(recording_.buffers.begin(), recording_.buffers.end(), [](const Recording::Buffer& buffer) {
    const bool alive = buffer.storage.use_count() > (buffer.held != nullptr ? 1 : 0);
    // The next call would capture another tensor in place of one that was dropped, and would make anew one that was
    // kept, or a constant that was overwritten.
    if (!buffer.made_here) return alive;
    return buffer.is_result || (!alive && !(buffer.held != nullptr && buffer.written));
  });
}

}  // namespace trainer
