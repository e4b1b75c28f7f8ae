#include "diagnosis.h"

#include <trainer/doctor.h>
#include <trainer/profiler.h>

#include "commands.h"
#include "output.h"

int run_doctor(const Arguments& arguments) {
  const trainer::Diagnosis diagnosis = trainer::doctor();
  print_result(arguments.json ? to_json(diagnosis) : to_string(diagnosis));
  return diagnosis.is_healthy() ? 0 : 1;
}

void run_profiled(const Arguments& arguments) {
  if (arguments.profile.empty()) return run_command(arguments);
  if (!arguments.profile.ends_with(".json")) throw WrongUsage("--profile must end in .json");
  check_output("--profile", arguments.profile, data_paths(arguments, {arguments.model, arguments.history}));

  trainer::Profiler profiler;
  run_command(arguments);
  note(profiler.table());
  profiler.save_trace(arguments.profile);
  note("Wrote " + arguments.profile);
}
