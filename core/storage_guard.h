#pragma once

#include <functional>
#include <memory>

#include "core/storage.h"

namespace trainer {

/// Called each time that a storage's address is taken, perhaps by several threads at once. `written` is true from
/// before the first write on. It may throw, in order to forbid the use.
using StorageGuard = std::function<void(bool written)>;

/// A storage that borrows the host's memory. It keeps `guard`, which may own that memory, for as long as it lives.
std::shared_ptr<Storage> guarded_storage(void* data, int64_t bytes, StorageGuard guard);

/// Calls the storage's guard, if it has one.
void consult_guard(const Storage& storage);

}  // namespace trainer
