#include "models/training/batches.h"

#include <algorithm>

#include "core/fail.h"
#include "core/watchdog.h"

namespace trainer {

StepFunction model_step(StepFunction function, bool eagerly) {
  if (eagerly) return function;
  return
      [step = std::make_shared<CompiledStep>(std::move(function))](TensorList arguments) { return (*step)(arguments); };
}

void Batches::seek(Position position) {
  start(position);
  position_ = position;
}

TensorList Batches::next() {
  const TensorList arguments = fetch();
  if (arguments.empty()) {
    end_pass();
  } else {
    latest_ = {position_->pass, position_->step++};
  }
  return arguments;
}

Tensors Batches::first() {
  seek({});
  Tensors arguments = next().to_vector();
  end_pass();
  return arguments;
}

void Batches::keep_state(KeptState state) {
  bool in_pass = position_.has_value();
  Position position = position_.value_or(Position());
  state("in_pass", in_pass);
  state("pass", position.pass);
  state("step", position.step);
  if (!in_pass) end_pass();
  if (in_pass && position_ != position) seek(position);
}

int64_t Batches::run_all(const Spread& spread, const Loop& loop, FunctionRef<bool(int64_t, TensorList)> run) {
  watch_users_threads();
  const auto count = [&] { return loop.counter.defined() ? loop.counter.item<int64_t>() : 0; };
  const int64_t counted = count() - loop.earlier_steps;
  int64_t fetched = loop.earlier_steps;
  int64_t finished = loop.earlier_steps;
  TensorList arguments;
  try {
    spread.together([&] {
      for (bool goes_on = true; goes_on && finished != loop.steps;) {
        if (!position_) seek({loop.next_pass(), 0});
        arguments = {};
        arguments = next();
        if (arguments.empty() && !loop.steps) break;
        if (arguments.empty()) continue;
        goes_on = run(fetched++, arguments);
        ++finished;
      }
      spread.meet("the end of the data");
      count();
    });
    return finished;
  } catch (Error& error) {
    // A device that has failed cannot be asked, and the host's step is then the latest that it can have been.
    const bool can_ask = loop.counter.defined() && dynamic_cast<DeviceError*>(&error) == nullptr &&
                         dynamic_cast<ReplicaError*>(&error) == nullptr;
    const int64_t step = can_ask ? std::min(finished, count() - counted) : finished;
    const int64_t back = fetched - 1 - step;
    std::string place = fmt::format("{}, step {}", loop.place, step + 1);
    if (auto* bad_value = dynamic_cast<DataError*>(&error); bad_value != nullptr && back >= 0) {
      const std::optional<int64_t> row = source_row(back, bad_value->row());
      if (row) bad_value->set_row(*row);
      if (!row) place += " (counting the rows of that batch)";
    }
    try {
      if (dynamic_cast<NonFiniteError*>(&error) != nullptr && loop.trace && back >= 0)
        trace(spread, loop, back, arguments);
    } catch (NonFiniteError& traced) {
      traced.add_context(place);
      throw;
    } catch (const Error&) {
      // The first error stands, though its source could not be found.
    }
    error.add_context(place);
    throw;
  }
}

void Batches::trace(const Spread& spread, const Loop& loop, int64_t back, TensorList latest) {
  if (back > latest_.step) return;
  spread.together([&] {
    if (back > 0 || latest.empty()) {
      seek({latest_.pass, latest_.step - back});
      latest = next();
    }
    if (!latest.empty()) spread.step(loop.trace, latest);
  });
}

}  // namespace trainer
