#pragma once

namespace trainer {

/// This process's place among those that an MPI launcher started, as its environment tells it.
struct ProcessPlace {
  int count = 1;
  int rank = 0;
  int local_count = 1;  ///< On this machine.
  int local_rank = 0;
};

ProcessPlace process_place();

}  // namespace trainer
