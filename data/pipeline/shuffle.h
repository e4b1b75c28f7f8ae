#pragma once

#include "data/pipeline/stage.h"

namespace trainer::pipeline {

/// For a stage that holds its input's order fixed. If that order would have changed from epoch to epoch, the stage's
/// own elements get a new one in each epoch but the first.
Dataset with_shuffle_restored(StagePointer stage);

/// The key of the order that `stage` draws in this pass.
uint64_t shuffle_key(const DatasetStage& stage, const ShuffleOptions& options, const Pass& pass);

/// The input of a stage that `shuffle` made, or null for any other.
StagePointer input_of_shuffle(const DatasetStage& stage);

}  // namespace trainer::pipeline
