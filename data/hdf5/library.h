#pragma once

#include <hdf5.h>

#include <mutex>
#include <utility>

#include "trainer/dtype.h"

// HDF5 is opened at its first use. Linked in, it and the dozens of libraries that it needs would add to the start-up
// time and the memory of every program.

namespace trainer::hdf5 {

// The flags H5F_ACC_RDONLY and H5F_ACC_TRUNC, whose macros call into the library.
inline constexpr unsigned kReadOnly = 0;
inline constexpr unsigned kTruncate = 2;

/// Holds the library for this thread, and keeps it from printing. Scopes may nest. Throws a StallError if another
/// thread keeps it beyond the time limit.
class Scope {
 public:
  /// `problem` is what a failed call is taken to mean.
  explicit Scope(const char* problem = "its HDF5 data is damaged or cut off");
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  std::unique_lock<std::recursive_timed_mutex> lock_;
  const char* outer_problem_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Closes an identifier, outside any Scope. It stays open if another thread is stuck in the library.
void close_if_possible(hid_t id) noexcept;

void* find_symbol(const char* name);

/// Throws a FileError with the cause that HDF5 gives.
[[noreturn]] void fail_with_cause();

template <class Result>
Result checked(Result result) {
  if (result < 0) fail_with_cause();
  return result;
}

// These are for use within a Scope. A name is expanded first, since some stand for one version of a function.
#define TRAINER_HDF5_TEXT(name) #name
#define TRAINER_HDF5(name) (*reinterpret_cast<decltype(&(name))>(trainer::hdf5::find_symbol(TRAINER_HDF5_TEXT(name))))

/// Closes what an identifier stands for.
class Handle {
 public:
  /// Throws if `id` is a failure.
  explicit Handle(hid_t id) : id_(checked(id)) {}
  ~Handle() {
    if (id_ >= 0) TRAINER_HDF5(H5Idec_ref)(id_);
  }
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

/// Properties for a new link that make the groups on its path.
Handle linking_with_groups();

/// Properties for a new dataset with no times in it, so that the same values give the same bytes.
Handle timeless_creation();

/// The library's own identifier, which is not to be closed. Bool is uint8.
hid_t memory_type(DType dtype);

/// Whether it is an integer or an IEEE float of a usual size, in either byte order. HDF5 trusts a type's description
/// when it converts.
bool is_plain_number(hid_t type);

}  // namespace trainer::hdf5
