#pragma once

#include <map>
#include <string>

#include "trainer/checkpoints.h"

namespace trainer {

/// What `KeptState` fills or reads. Every variable is a tensor, and a text one of bytes.
struct StateArrays {
  bool reading = false;
  std::map<std::string, Tensor> by_name = {};
};

}  // namespace trainer
