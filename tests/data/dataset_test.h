#pragma once

#include <trainer/dataset.h>
#include <trainer/ops.h>

#include <algorithm>
#include <numeric>

#include "tests/support/expect.h"

namespace trainer::test {

using Numbers = std::vector<int64_t>;

inline Numbers count_up(int64_t first, int64_t end, int64_t step = 1) {
  Numbers numbers;
  for (int64_t number = first; number < end; number += step) numbers.push_back(number);
  return numbers;
}

inline Tensor number(int64_t value) { return {{}, Numbers{value}}; }

/// The numbers below `size`, readable by index.
inline Dataset table_of(int64_t size) { return Dataset::from_tensors(arange(size, DType::Int64)); }

/// The same from a generator.
inline Dataset stream_of(int64_t size) {
  return Dataset::from_generator([size](int64_t /*epoch*/) {
    return [size, next = int64_t{0}]() mutable -> std::optional<Tensors> {
      if (next == size) return {};
      return number(next++);
    };
  });
}

/// Every value of one tensor of each element, end to end.
inline Numbers values(const Dataset& dataset, const DatasetPosition& from = {}, size_t column = 0) {
  Numbers all;
  DatasetReader reader = dataset.read(from);
  while (const std::optional<Tensors> element = reader.next()) {
    const Numbers own = element->at(column).to_vector<int64_t>();
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

inline Numbers sorted(Numbers numbers, const Numbers& more = {}) {
  numbers.insert(numbers.end(), more.begin(), more.end());
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

}  // namespace trainer::test
