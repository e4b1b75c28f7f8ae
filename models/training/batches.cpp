#include "models/training/batches.h"

#include <algorithm>

#include "core/fail.h"

namespace trainer {

StepFunction model_step(StepFunction function, bool eagerly) {
  if (eagerly) return function;
  return
      [step = std::make_shared<CompiledStep>(std::move(function))](TensorList arguments) { return (*step)(arguments); };
}

Tensors Batches::first() {
  in_pass_ = false;
  start(0);
  return next().to_vector();
}

int64_t Batches::run_all(const Spread& spread, const Loop& loop, FunctionRef<bool(int64_t, TensorList)> run) {
  const auto counted = loop.counter.item<int64_t>();
  int64_t fetched = 0;
  int64_t finished = 0;
  try {
    spread.together([&] {
      for (bool goes_on = true; goes_on && finished != loop.steps;) {
        if (!in_pass_) start(loop.next_pass());
        const TensorList arguments = next();
        in_pass_ = !arguments.empty();
        if (!in_pass_ && !loop.steps) break;
        if (!in_pass_) continue;
        goes_on = run(fetched++, arguments);
        ++finished;
      }
      spread.meet("the end of the data");
      loop.counter.item<int64_t>();
    });
    return finished;
  } catch (Error& error) {
    // A device that has failed cannot be asked, and the host's step is then the latest that it can have been.
    const bool can_ask =
        dynamic_cast<DeviceError*>(&error) == nullptr && dynamic_cast<ReplicaError*>(&error) == nullptr;
    const int64_t step = can_ask ? std::min(finished, loop.counter.item<int64_t>() - counted) : finished;
    std::string place = fmt::format("{}, step {}", loop.place, step + 1);
    if (auto* bad_value = dynamic_cast<DataError*>(&error); bad_value != nullptr && step < fetched) {
      const std::optional<int64_t> row = source_row(fetched - 1 - step, bad_value->row());
      if (row) bad_value->set_row(*row);
      if (!row) place += " (counting the rows of that batch)";
    }
    error.add_context(place);
    throw;
  }
}

}  // namespace trainer
