#pragma once

#include "core/replica.h"

namespace trainer {

/// If `applies`, the draws in this scope have no axis of rows, so every replica gets the same values.
class CommonDraws {
 public:
  explicit CommonDraws(bool applies = true) : replica_(applies ? Replica::current() : nullptr) {
    if (replica_ != nullptr) std::swap(first_row_, replica_->shard.first);
  }
  ~CommonDraws() {
    if (replica_ != nullptr) replica_->shard.first = first_row_;
  }
  CommonDraws(const CommonDraws&) = delete;
  CommonDraws& operator=(const CommonDraws&) = delete;

 private:
  Replica* replica_;
  int64_t first_row_ = 0;
};

}  // namespace trainer
