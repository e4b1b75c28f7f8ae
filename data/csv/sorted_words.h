#pragma once

#include <span>

#include "data/csv/cells.h"

namespace trainer::csv {

/// A place in a list of words, and the first bytes in which those words differ.
struct SortKey {
  uint64_t bytes;
  uint32_t word;
  /// Whether its text is that of the key before it.
  bool repeats;
};

/// The `chosen` of `words`, in the order of their bytes.
LargeVector<SortKey> sorted_words(std::span<const Sighting> words, std::span<const uint32_t> chosen);

}  // namespace trainer::csv
