#include "trainer/process.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/launcher.h"

namespace trainer {
namespace {

/// The variables that hold the fields of a ProcessPlace: for Open MPI, and for the Hydra of MPICH and Intel MPI.
constexpr std::array<std::array<const char*, 4>, 2> kLaunchers{
    {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
     {"PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"}}};

/// -1 if there is none.
int number_in(const char* variable) {
  int number = -1;
  const char* text = std::getenv(variable);
  if (text != nullptr) std::from_chars(text, text + std::string_view(text).size(), number);
  return number;
}

}  // namespace

ProcessPlace process_place() {
  if (number_in("TRAINER_MPI") == 0) return {};
  for (const auto& names : kLaunchers) {
    const ProcessPlace place{number_in(names[0]), number_in(names[1]), number_in(names[2]), number_in(names[3])};
    if (place.rank >= 0 && place.rank < place.count && place.local_rank >= 0 && place.local_rank < place.local_count) {
      return place;
    }
  }
  return {};
}

int process_count() { return process_place().count; }

int process_rank() { return process_place().rank; }

}  // namespace trainer
