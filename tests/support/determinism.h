#pragma once

#include "trainer/determinism.h"

namespace trainer::test {

/// Sets the mode until the scope ends.
class DeterminismScope {
 public:
  explicit DeterminismScope(Determinism mode) { set_determinism(mode); }
  ~DeterminismScope() { set_determinism(outer_); }
  DeterminismScope(const DeterminismScope&) = delete;
  DeterminismScope& operator=(const DeterminismScope&) = delete;

 private:
  Determinism outer_ = determinism();
};

}  // namespace trainer::test
