#include "cuda/kernels/fault.cuh"
#include "ops/update/formulas.h"
#include "ops/update/launches.h"

// The tensors of a launch are laid end to end, each rounded up to whole warps, and a thread takes an element. Their
// list travels in the kernel's arguments, so a graph holds it and nothing is uploaded. A longer list takes more
// launches.

namespace trainer::cuda {
namespace {

constexpr size_t kArgumentBytes = 3840;  // Of the 4096 that a kernel may have.

template <class Entry>
struct List {
  static constexpr int kCapacity = kArgumentBytes / (sizeof(Entry) + sizeof(int64_t));
  Entry entries[kCapacity];
  int64_t sizes[kCapacity];
  int64_t first_tensor;  // Its number in the whole launch.
  int64_t positions;
};

/// Finds the tensor at each of a rising series of positions.
struct Cursor {
  int tensor = 0;
  int64_t start = 0;

  /// The index within the tensor, which may lie in the padding after it.
  template <class Entry>
  TRAINER_DEVICE int64_t move_to(const List<Entry>& list, int64_t position) {
    while (position >= start + round_up(list.sizes[tensor], kWarp)) start += round_up(list.sizes[tensor++], kWarp);
    return position - start;
  }
};

/// Calls `run(list)` for lists that together hold `entry_of(i)` for each of `tensors`.
template <class EntryOf, class Run>
void for_each_list(std::span<const View> tensors, const EntryOf& entry_of, const Run& run) {
  using Tensors = List<decltype(entry_of(0))>;
  for (size_t first = 0; first < tensors.size(); first += Tensors::kCapacity) {
    Tensors list{};
    list.first_tensor = static_cast<int64_t>(first);
    for (size_t i = 0; i < Tensors::kCapacity && first + i < tensors.size(); ++i) {
      list.entries[i] = entry_of(first + i);
      list.sizes[i] = tensors[first + i].shape.elements();
      list.positions += round_up(list.sizes[i], kWarp);
    }
    run(list);
  }
}

struct Parameter {
  const float* gradient;
  float* weights;
  float* slots[kMaxSlots];
};

template <class Rule>
__global__ void update(Rule rule, const float* learning_rate, const int64_t* steps, List<Parameter> list,
                       const Fault* fault) {
  if (stands(fault)) return;
  // Once for the block, because it takes float64 arithmetic, which most cards do slowly.
  auto* shared_step = shared_memory<scalar::Step<Rule>>();
  if (threadIdx.x == 0) *shared_step = scalar::Step<Rule>(rule, *learning_rate, *steps);
  __syncthreads();
  const scalar::Step<Rule> step = *shared_step;
  Cursor cursor;
  for (int64_t position = first_index(); position < list.positions; position += grid_threads()) {
    const int64_t i = cursor.move_to(list, position);
    if (i >= list.sizes[cursor.tensor]) continue;
    const Parameter parameter = list.entries[cursor.tensor];
    float weight = parameter.weights[i];
    float slots[kMaxSlots];
#pragma unroll
    for (int s = 0; s < kMaxSlots; ++s) slots[s] = s < rule.slots() ? parameter.slots[s][i] : 0;
    step.apply(parameter.gradient[i], weight, slots);
    parameter.weights[i] = weight;
#pragma unroll
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < rule.slots()) parameter.slots[s][i] = slots[s];
    }
  }
}

template <class Rule>
void run_update(const Rule& rule, const Call& call) {
  const std::span<const View> gradients = call.inputs.subspan(2);
  const auto parameter = [&](size_t i) {
    const std::span<const View> state = call.outputs.subspan(i * (1 + rule.slots()));
    Parameter entry{gradients[i].as(), state[0].as(), {}};
    for (int s = 0; s < rule.slots(); ++s) entry.slots[s] = state[1 + s].as();
    return entry;
  };
  for_each_list(gradients, parameter, [&](const List<Parameter>& list) {
    launch(update<Rule>, blocks_for(divide_up(list.positions, kBlockThreads), sizeof(scalar::Step<Rule>)), rule,
           call.inputs[0].as(), call.inputs[1].as<int64_t>(), list, call.fault);
  });
}

__global__ void check_magnitude(CheckMagnitude op, const float* learning_rate, List<const float*> list,
                                FirstFault first_fault) {
  const float limit = op.limit(learning_rate);
  unsigned long long bad = FirstFault::kNone;
  Cursor cursor;
  for (int64_t position = first_index(); position < list.positions; position += grid_threads()) {
    const int64_t i = cursor.move_to(list, position);
    if (i >= list.sizes[cursor.tensor] || scalar::absolute(list.entries[cursor.tensor][i]) <= limit) continue;
    bad = position;
    break;
  }
  first_fault.finish(bad, [&](int64_t position, Fault& fault) {
    Cursor place;
    const int64_t i = place.move_to(list, position);
    fault.row = list.first_tensor + place.tensor;
    fault.value = list.entries[place.tensor][i];
  });
}

void run_check_magnitude(const CheckMagnitude& op, const Call& call) {
  const std::span<const View> tensors = call.inputs.subspan(1);
  CheckMagnitude limits = op;
  limits.fault.subject = nullptr;  // The host's pointers travel in FirstFault alone.
  for_each_list(
      tensors, [&](size_t i) { return tensors[i].as<const float>(); },
      [&](const List<const float*>& list) {
        launch(check_magnitude, threads_for(list.positions), limits, call.inputs[0].as(), list,
               FirstFault(call, op.fault));
      });
}

__global__ void increment(int64_t* counter, const Fault* fault) {
  if (!stands(fault)) ++*counter;
}

void run_increment(const Increment& /*op*/, const Call& call) {
  launch(increment, {1, 1}, call.outputs[0].as<int64_t>(), call.fault);
}

__global__ void accumulate(Accumulate op, const float* values, int64_t n, double* sums, const Fault* fault) {
  if (stands(fault)) return;
  for (int64_t i = first_index(); i <= n; i += grid_threads()) sums[i] += i < n ? values[i] * op.scale : op.count;
}

__global__ void add_totals(const double* totals, int64_t n, double* sums, const Fault* fault) {
  if (stands(fault)) return;
  for (int64_t i = first_index(); i < n; i += grid_threads()) sums[i] += totals[i];
}

void run_accumulate(const Accumulate& op, const Call& call) {
  const int64_t n = call.inputs[0].shape.elements();
  if (call.inputs[0].dtype == DType::Float64)
    return launch(add_totals, threads_for(n), call.inputs[0].as<double>(), n, call.outputs[0].as<double>(), call.fault);
  launch(accumulate, threads_for(n + 1), op, call.inputs[0].as(), n, call.outputs[0].as<double>(), call.fault);
}

const Registration<SgdUpdate, run_update<SgdUpdate>> kSgd;
const Registration<AdamUpdate, run_update<AdamUpdate>> kAdam;
const Registration<RmspropUpdate, run_update<RmspropUpdate>> kRmsprop;
const Registration<CheckMagnitude, run_check_magnitude> kCheckMagnitude;
const Registration<Increment, run_increment> kIncrement;
const Registration<Accumulate, run_accumulate> kAccumulate;

}  // namespace
}  // namespace trainer::cuda
