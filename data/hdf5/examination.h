#pragma once

#include "core/findings.h"

namespace trainer::hdf5 {

/// For the doctor.
void examine_library(Findings& findings);

}  // namespace trainer::hdf5
