#pragma once

#include "data/hdf5/cursor.h"

// The messages that say how an array's values are stored. The library trusts every count and size in them.

namespace trainer::hdf5 {

/// Takes a type of any class from the front, and returns its size.
uint64_t check_any_type(Cursor& type, int depth = 0);

void check_filters(Cursor message);

}  // namespace trainer::hdf5
