#pragma once

#include <cstdint>

namespace trainer {

/// That of the last `set_seed`.
uint64_t global_seed();
void set_global_seed(uint64_t seed);

/// While it exists, every random draw in this thread follows from `key`, the stream's own key and the count of draws
/// in the scope, and no stream moves on. Work on an element then gives the same values in any thread and order.
class KeyedDraws {
 public:
  explicit KeyedDraws(uint64_t key);
  ~KeyedDraws();
  KeyedDraws(const KeyedDraws&) = delete;
  KeyedDraws& operator=(const KeyedDraws&) = delete;

  /// The innermost, or null.
  static KeyedDraws* current();
  uint64_t key() const { return key_; }
  int64_t next_draw() { return draws_++; }

 private:
  uint64_t key_;
  int64_t draws_ = 0;
  KeyedDraws* outer_;
};

}  // namespace trainer
