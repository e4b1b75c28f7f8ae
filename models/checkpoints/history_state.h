#pragma once

#include "trainer/checkpoints.h"
#include "trainer/history.h"

namespace trainer {

/// In a few arrays, however many epochs there are.
void keep_history(KeptState state, History& history);

}  // namespace trainer
