#pragma once

namespace trainer {

/// The processes that an MPI launcher such as `mpirun` started together, or 1. With TRAINER_MPI=0 each stands alone.
int process_count();
/// This one's number among them, from 0. Only rank 0 prints and saves.
int process_rank();

}  // namespace trainer
