#pragma once

namespace trainer {

/// If it `applies`, the random draws in this scope have no axis of rows, whatever their shapes, so every replica of a
/// step gets the same values.
class CommonDraws {
 public:
  explicit CommonDraws(bool applies = true);
  ~CommonDraws();
  CommonDraws(const CommonDraws&) = delete;
  CommonDraws& operator=(const CommonDraws&) = delete;

 private:
  bool outer_;
};

}  // namespace trainer
