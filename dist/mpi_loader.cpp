#include "dist/mpi_loader.h"

#include <dlfcn.h>

#include <future>
#include <stdexcept>

#include "core/fail.h"
#include "core/own_folder.h"
#include "core/own_threads.h"
#include "core/watchdog.h"
#include "dist/waiting.h"
#include "trainer/process.h"

namespace trainer {
namespace {

// The processes start MPI when they first need it, perhaps after reading their data, and hundreds take a while to.
constexpr Seconds kLeastTimeToStart{10};

/// MPI_Init has no time limit, so it gets a thread, which MPI then also wants for MPI_Finalize.
struct MpiThread {
  std::promise<Wires*> started;
  std::promise<void> may_finish;
  std::thread thread;
};

MpiThread& mpi_thread() {
  static auto* const instance = new MpiThread;  // Never destroyed, since the thread may never end.
  return *instance;
}

}  // namespace

const MpiModule& load_mpi_module() {
  const char* chosen = secure_getenv("TRAINER_MPI_LIBRARY");
  const std::string path = chosen != nullptr && *chosen != '\0' ? chosen : own_folder() / "libtrainer_mpi.so";
  // MPI's own plug-ins may look for its symbols globally.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  const auto* found =
      library != nullptr ? static_cast<const MpiModule*>(dlsym(library, "trainer_mpi_module")) : nullptr;
  if (found == nullptr) {
    fail<std::runtime_error>(
        "libtrainer's MPI module, which several processes need, does not load ({}). Install MPI (libopenmpi-dev) and "
        "build libtrainer again, or set TRAINER_MPI=0 to let each process work alone",
        dlerror());
  }
  if (std::string_view(found->version) != TRAINER_VERSION) {
    fail<std::runtime_error>("{} has the version {} and libtrainer {}: install the two together", path, found->version,
                             TRAINER_VERSION);
  }
  return *found;
}

Wires& start_mpi(Seconds time_limit, void (*at_finalize)()) {
  const MpiModule& module = load_mpi_module();
  MpiThread& own = mpi_thread();
  std::future<Wires*> started = own.started.get_future();
  own.thread = start_thread([&module, &own, at_finalize, may_finish = own.may_finish.get_future().share()] {
    try {
      own.started.set_value(module.start(process_rank(), process_count(), at_finalize));
    } catch (const std::exception&) {
      return own.started.set_exception(std::current_exception());
    }
    may_finish.wait();
    module.finish();
  });

  time_limit = std::max(time_limit, kLeastTimeToStart);
  const Deadline deadline = deadline_after(time_limit);
  if (poll_until([&] { return started.wait_for(Seconds::zero()) == std::future_status::ready; }, deadline)) {
    Wires& wires = *started.get();
    if (poll_until([&] { return wires.is_connected(); }, deadline)) return wires;
  }
  fail<Stalled<std::runtime_error>>(
      "not all {} processes had joined after {:g} s. Each must make the same calls. Raise the time limit if one is "
      "only "
      "slow",
      process_count(), time_limit.count());
}

void finish_mpi() {
  mpi_thread().may_finish.set_value();
  mpi_thread().thread.join();
}

}  // namespace trainer
