#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace trainer {

/// The base of every exception that the library throws.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts "context: " before the message, as the error passes through a layer or a step.
  void add_context(std::string_view context) { message_.insert(0, std::string(context) + ": "); }

 protected:
  std::string message_;
};

/// Shapes that do not fit an operation, a layer or each other.
class ShapeError : public Error {
  using Error::Error;
};

/// An option out of its range, or a call that the object's state does not allow.
class UsageError : public Error {
  using Error::Error;
};

/// A file that cannot be read or written, or whose content is damaged.
class FileError : public Error {
  using Error::Error;
};

/// A device that is missing or has failed.
class DeviceError : public Error {
  using Error::Error;
};

class OutOfMemoryError : public Error {
  using Error::Error;
};

/// A NaN or an infinity that would have reached the weights.
class NonFiniteError : public Error {
  using Error::Error;
};

/// Replicas or processes that have failed, stopped answering or drifted apart.
class ReplicaError : public Error {
  using Error::Error;
};

/// An id or a label outside its range.
class DataError : public Error {
 public:
  /// The message reads "`problem` in row `row`. `advice`".
  DataError(const std::string& problem, int64_t row, std::string advice);

  /// The position along the first axis. Errors from `fit`, `evaluate` and `predict` count rows of the whole data.
  int64_t row() const { return row_; }
  void set_row(int64_t row);

 private:
  std::string ending() const;

  int64_t row_;
  std::string advice_;
};

}  // namespace trainer
