#pragma once

#include <string>
#include <vector>

#include "core/replica.h"

namespace trainer {

/// Sends gradients to be summed while the tape is still running: small ones packed together, large ones where they lie.
class GradientBuckets final : public GradientSums {
 public:
  void add(const char* name, Tensor& gradient) override;
  void finish() override;

 private:
  void send_bucket();

  std::vector<Tensor*> waiting_;
  std::string names_;
  int64_t elements_ = 0;
  bool any_added_ = false;
};

}  // namespace trainer
