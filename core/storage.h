#pragma once

#include "core/allocator.h"

namespace trainer {

/// The memory behind a tensor and its views.
class Storage {
 public:
  /// What the tape would do with the parameter that lies here. A plan holds only while this stays as it was recorded.
  enum class Tracking : uint8_t { None, Parameter, ParameterWithGradient };

  /// Has no memory until `allocate`: a recording decides later where its buffers go.
  Storage(Device device, int64_t bytes) : device_(device), bytes_(bytes) {}
  /// Borrows memory.
  Storage(void* data, int64_t bytes, Device device = Device::cpu())
      : device_(device), bytes_(bytes), data_(static_cast<std::byte*>(data)) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void allocate();
  /// Gives back what `allocate` took, and is without memory again.
  void deallocate() noexcept;
  /// Takes the values to another device, for every view of them. It must not be borrowed, and no plan may use it again.
  void move_to(Device device);
  /// Overwrites it with a storage of the same size on any device. No recording sees that.
  void copy_from(const Storage& source);
  bool is_borrowed() const { return block_.data == nullptr && data_ != nullptr; }
  bool has_memory() const { return data_ != nullptr; }
  /// Throws if it has no memory.
  std::byte* data() const;
  Device device() const { return device_; }
  int64_t bytes() const { return bytes_; }

  /// Counts the writes, so that a saved tensor can tell that it was changed.
  uint64_t version = 0;
  Tracking tracking = Tracking::None;

 private:
  Device device_;
  int64_t bytes_;
  std::byte* data_ = nullptr;
  CachingAllocator::Block block_;
};

}  // namespace trainer
