#pragma once

#include "trainer/model.h"

namespace trainer {

/// `Model::memory_report`, as if there were no replicas.
MemoryReport report_memory(const Model& model, int64_t batch_size, const LabelledData& like);

}  // namespace trainer
