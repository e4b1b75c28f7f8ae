#include "core/storage.h"

#include <utility>

#include "core/backend.h"
#include "core/fail.h"
#include "core/storage_guard.h"

namespace trainer {

Storage::~Storage() { deallocate(); }

void Storage::allocate() {
  block_ = backend(device_).allocator().allocate(bytes_);
  data_ = block_.data;
}

void Storage::deallocate() noexcept {
  if (block_.data == nullptr) return;
  backend(device_).allocator().free(std::exchange(block_, {}));
  data_ = nullptr;
}

void Storage::move_to(Device device) {
  Storage moved(device, bytes_);
  moved.allocate();
  moved.copy_from(*this);
  std::swap(device_, moved.device_);
  std::swap(data_, moved.data_);
  std::swap(block_, moved.block_);
}

void Storage::copy_from(const Storage& source) {
  ++version;
  if (source.device_ == Device::cpu()) return backend(device_).upload(data(), source.data(), bytes_);
  if (device_ == Device::cpu()) return backend(source.device_).download(data(), source.data(), bytes_);
  Storage on_host(Device::cpu(), bytes_);
  on_host.allocate();
  on_host.copy_from(source);
  copy_from(on_host);
}

std::byte* Storage::data() const {
  if (data_ == nullptr && bytes_ > 0) {
    fail<UsageError>("a tensor has no values: the step that makes it failed, or another thread is still recording it");
  }
  if (is_borrowed()) consult_guard(*this);
  return data_;
}

}  // namespace trainer
