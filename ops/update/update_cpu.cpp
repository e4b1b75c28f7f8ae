#include <algorithm>
#include <atomic>
#include <limits>

#include "ops/kernel/pieces.h"
#include "ops/kernel/simd.h"
#include "ops/update/formulas.h"
#include "ops/update/launches.h"

// A task takes the same part of every tensor, so a thread mostly meets the rows of a gradient that it made itself.
// Small tensors are dealt out in turn.

TRAINER_KERNELS_BEGIN
namespace {

/// Runs `body(tensor, begin, end)` on all threads over the `size_of(tensor)` elements of each of `tensors`.
template <class Size, class Body>
void for_each_stretch(const Call& call, size_t tensors, const Size& size_of, int64_t grain, const Body& body) {
  int64_t total = 0;
  for (size_t i = 0; i < tensors; ++i) total += size_of(i);
  const int64_t rounds = std::min<int64_t>(total / grain / call.workers, call.workers == 1 ? 1 : 4);
  const int64_t tasks = rounds > 0 ? rounds * call.workers : std::max<int64_t>(total / grain, 1);
  parallel_for(call.workers, tasks, [&](int64_t task, int /*worker*/) {
    int64_t dealt = 0;
    for (size_t i = 0; i < tensors; ++i) {
      const Pieces pieces = Pieces::at_most(tasks, size_of(i), 256);
      const bool is_small = 4 * pieces.count() < 3 * tasks;
      const int64_t piece = is_small ? (task + tasks - dealt) % tasks : task;
      if (piece < pieces.count()) body(i, pieces[piece].first, pieces[piece].end());
      if (is_small) dealt = (dealt + pieces.count()) % tasks;
    }
  });
}

template <class Rule, int Slots>
void update_stretch(const Step<Rule> step, const float* gradient, std::span<const View> state, int64_t begin,
                    int64_t end) {
  float* weights = state[0].as();
  std::array<float*, kMaxSlots> slots{};
  for (int s = 0; s < Slots; ++s) slots[s] = state[1 + s].as();
  // Most rows of a large vocabulary have no gradient and stay as they are. Not writing them spares the memory bus.
  const bool is_huge = state[0].shape.elements() >= 1 << 22;
  for (int64_t i = begin; i < end; i += kLanes) {
    Floats weight = load(weights + i, end - i);
    std::array<Floats, kMaxSlots> values;
    for (int s = 0; s < kMaxSlots; ++s) values[s] = s < Slots ? load(slots[s] + i, end - i) : Floats(0.0F);
    const Floats g = load(gradient + i, end - i);
    step.apply(g, weight, values.data());
    const bool rests = is_huge && all_true(g == 0.0F);
    const auto write = [&](Floats value, float* to) {
      if (!rests || !same_bits(value, load(to, end - i))) store(value, to, end - i);
    };
    write(weight, weights + i);
    for (int s = 0; s < Slots; ++s) write(values[s], slots[s] + i);
  }
}

template <class Rule>
void run_update(const Rule& rule, const Call& call) {
  constexpr std::array kBySlots{update_stretch<Rule, 0>, update_stretch<Rule, 1>, update_stretch<Rule, 2>,
                                update_stretch<Rule, 3>};
  const Step<Rule> step(rule, *call.inputs[0].as(), *call.inputs[1].as<int64_t>());
  const std::span<const View> gradients = call.inputs.subspan(2);
  const size_t each = 1 + rule.slots();
  const auto size_of = [&](size_t i) { return gradients[i].shape.elements(); };
  for_each_stretch(call, gradients.size(), size_of, 4096, [&](size_t i, int64_t begin, int64_t end) {
    kBySlots[rule.slots()](step, gradients[i].as(), call.outputs.subspan(i * each, each), begin, end);
  });
}

bool all_within(const float* values, int64_t count, float limit) {
  const auto fits = [&](int64_t i, int64_t lanes) { return absolute(load(values + i, lanes)) <= limit; };
  Mask within = Floats(0.0F) <= limit;
  int64_t i = 0;
  for (constexpr int64_t kStep = kLanes; i + 4 * kStep <= count; i += 4 * kStep) {
    within = within &&
             ((fits(i, kStep) && fits(i + kStep, kStep)) && (fits(i + 2 * kStep, kStep) && fits(i + 3 * kStep, kStep)));
  }
  for (; i < count; i += kLanes) within = within && fits(i, count - i);
  return all_true(within);
}

/// `bounds` is empty, or has one for each tensor.
void check(const CheckMagnitude& op, const Call& call, std::span<const View> tensors, std::span<const View> bounds) {
  const float limit = op.limit(call.inputs[0].as());
  const auto size_of = [&](size_t i) {
    return !bounds.empty() && bounds[i].present && *bounds[i].as() <= limit ? 0 : tensors[i].shape.elements();
  };
  std::atomic<bool> found = false;
  for_each_stretch(call, tensors.size(), size_of, 1 << 14, [&](size_t i, int64_t begin, int64_t end) {
    if (!all_within(tensors[i].as() + begin, end - begin, limit)) found = true;
  });
  for (size_t i = 0; found && i < tensors.size(); ++i) {
    const float* values = tensors[i].as();
    const float* end = values + tensors[i].shape.elements();
    const float* bad = std::find_if_not(values, end, [=](float value) { return absolute(value) <= limit; });
    if (bad == end) continue;
    *call.fault = op.fault;
    call.fault->row = static_cast<int64_t>(i);
    call.fault->value = *bad;
    return;
  }
}

void run_check_magnitude(const CheckMagnitude& op, const Call& call) { check(op, call, call.inputs.subspan(1), {}); }

void run_check_unless_bounded(const CheckUnlessBounded& op, const Call& call) {
  check(op, call, call.inputs.subspan(1, call.inputs.size() / 2), call.inputs.last(call.inputs.size() / 2));
}

void run_bound_sums(const BoundSums& op, const Call& call) {
  const auto size_of = [&](size_t i) { return call.inputs[i].shape.elements(); };
  std::atomic<bool> found = false;
  for_each_stretch(call, call.inputs.size(), size_of, 1 << 15, [&](size_t i, int64_t begin, int64_t end) {
    if (!all_within(call.inputs[i].as() + begin, end - begin, BoundSums::kMostFactor)) found = true;
  });
  *call.outputs[0].as() = found ? std::numeric_limits<float>::quiet_NaN() : op.bound;
}

void run_increment(const Increment& /*op*/, const Call& call) { ++*call.outputs[0].as<int64_t>(); }

void run_accumulate(const Accumulate& op, const Call& call) {
  auto* sums = call.outputs[0].as<double>();
  const int64_t n = call.inputs[0].shape.elements();
  if (call.inputs[0].dtype == DType::Float64) {
    for (int64_t i = 0; i < n; ++i) sums[i] += call.inputs[0].as<double>()[i];
    return;
  }
  for (int64_t i = 0; i < n; ++i) sums[i] += call.inputs[0].as()[i] * op.scale;
  sums[n] += op.count;
}

const Registration<SgdUpdate, run_update<SgdUpdate>> kSgd;
const Registration<AdamUpdate, run_update<AdamUpdate>> kAdam;
const Registration<RmspropUpdate, run_update<RmspropUpdate>> kRmsprop;
const Registration<CheckMagnitude, run_check_magnitude> kCheckMagnitude;
const Registration<CheckUnlessBounded, run_check_unless_bounded> kCheckUnlessBounded;
const Registration<BoundSums, run_bound_sums> kBoundSums;
const Registration<Increment, run_increment> kIncrement;
const Registration<Accumulate, run_accumulate> kAccumulate;

}  // namespace
TRAINER_KERNELS_END
