#pragma once

#include <array>
#include <string>

#include "core/findings.h"
#include "cuda/library.h"

// What the doctor asks of NVIDIA's software and cards.

namespace trainer::cuda {

/// Such as "12.4" for 12040.
std::string version_text(int version);

const Library& cublas_library();

/// The major, minor and patch numbers of the one that is loaded.
std::array<size_t, 3> cudnn_version();
/// Throws a DeviceError if that cannot be used with any card.
void check_cudnn();

void examine_libraries(Findings& findings);

/// The driver must work.
void examine_each_card(Findings& findings, int count);

}  // namespace trainer::cuda
