#include "trainer/process.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

namespace trainer {
namespace {

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  if (text != nullptr) std::from_chars(text, text + std::string_view(text).size(), otherwise);
  return otherwise;
}

}  // namespace

int process_count() { return number_in("TRAINER_MPI", 1) == 0 ? 1 : number_in("OMPI_COMM_WORLD_SIZE", 1); }

int process_rank() { return process_count() == 1 ? 0 : number_in("OMPI_COMM_WORLD_RANK", 0); }

}  // namespace trainer
