#include "core/storage_guard.h"

#include <map>
#include <mutex>

namespace trainer {
namespace {

struct Guards {
  std::mutex mutex;
  std::map<const Storage*, const StorageGuard*> of;
};

Guards& guards() {
  static auto* const instance = new Guards;
  return *instance;
}

struct Guarded {
  Guarded(void* data, int64_t bytes, StorageGuard function) : guard(std::move(function)), storage(data, bytes) {
    const std::lock_guard lock(guards().mutex);
    guards().of[&storage] = &guard;
  }
  ~Guarded() {
    const std::lock_guard lock(guards().mutex);
    guards().of.erase(&storage);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  StorageGuard guard;
  Storage storage;
};

}  // namespace

std::shared_ptr<Storage> guarded_storage(void* data, int64_t bytes, StorageGuard guard) {
  const auto guarded = std::make_shared<Guarded>(data, bytes, std::move(guard));
  return {guarded, &guarded->storage};
}

void consult_guard(const Storage& storage) {
  std::unique_lock lock(guards().mutex);
  const auto found = guards().of.find(&storage);
  if (found == guards().of.end()) return;
  const StorageGuard& guard = *found->second;
  lock.unlock();
  guard(storage.version > 0);
}

}  // namespace trainer
