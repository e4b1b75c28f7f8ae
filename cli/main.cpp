#include <trainer/checkpoints.h>
#include <trainer/determinism.h>
#include <trainer/device.h>
#include <trainer/ops/random.h>

#include <csignal>
#include <iostream>

#include "diagnosis.h"
#include "output.h"

namespace {

int run(int argc, char** argv) {
  Arguments arguments;
  if (const std::optional<int> status = parse_arguments(argc, argv, arguments)) return *status;
  if (arguments.command == "doctor") return run_doctor(arguments);
  trainer::set_thread_count(arguments.threads);
  if (!arguments.determinism.empty()) trainer::set_determinism(trainer::parse_determinism(arguments.determinism));
  if (!arguments.device.empty()) trainer::set_default_device(trainer::parse_device(arguments.device));
  if (arguments.memory_limit > 0) trainer::set_memory_limit(arguments.memory_limit);
  trainer::set_seed(arguments.seed.value_or(0));
  run_profiled(arguments);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size is then a failed write, and not the end of a training run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = run(argc, argv);
    if (!std::cout.flush()) throw std::runtime_error("cannot write the result to stdout");
    return status;
  } catch (const trainer::Interrupted& stop) {
    note(stop.what());
    return stop.exit_status();
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return dynamic_cast<const WrongUsage*>(&error) != nullptr ? 2 : 1;
  }
}
