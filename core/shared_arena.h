#pragma once

#include <memory>

#include "core/storage.h"

namespace trainer {

/// A plan's claim on scratch memory. The plans of one thread never run at once, so on each device they share one block,
/// as large as the largest of them needs. A claim that finds another thread in the block gets one of its own.
class SharedArena {
 public:
  SharedArena(Device device, int64_t bytes);
  ~SharedArena() { leave(); }
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;

  /// Hold it for one run. Its content is unspecified, and it moves when a larger claim comes or goes.
  std::shared_ptr<Storage> memory();

  /// What this thread's plans hold now.
  static int64_t held_bytes(Device device);

 private:
  struct Pool;
  static std::shared_ptr<Pool> own_pool(Device device);
  void join(std::shared_ptr<Pool> pool);
  void leave() noexcept;

  Device device_;
  int64_t bytes_;
  std::shared_ptr<Pool> pool_;
};

}  // namespace trainer
