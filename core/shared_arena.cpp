#include "core/shared_arena.h"

#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>

namespace trainer {

struct SharedArena::Pool {
  std::mutex mutex;  // A plan may run or end in any thread.
  std::multiset<int64_t> claims;
  std::shared_ptr<Storage> block;
};

SharedArena::SharedArena(Device device, int64_t bytes)
    : device_(device), bytes_(bytes == 0 ? 0 : CachingAllocator::block_bytes(bytes)) {
  join(own_pool(device));
}

std::shared_ptr<SharedArena::Pool> SharedArena::own_pool(Device device) {
  struct Pools {
    std::mutex mutex;
    std::map<std::tuple<std::thread::id, Device::Kind, int>, std::weak_ptr<Pool>> of;
  };
  static auto* const pools = new Pools;
  const std::lock_guard lock(pools->mutex);
  std::erase_if(pools->of, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Pool>& known = pools->of[{std::this_thread::get_id(), device.kind, device.index}];
  std::shared_ptr<Pool> pool = known.lock();
  if (pool == nullptr) known = pool = std::make_shared<Pool>();
  return pool;
}

void SharedArena::join(std::shared_ptr<Pool> pool) {
  {
    const std::lock_guard lock(pool->mutex);
    pool->claims.insert(bytes_);
  }
  leave();
  pool_ = std::move(pool);
}

void SharedArena::leave() noexcept {
  if (pool_ == nullptr) return;
  const std::lock_guard lock(pool_->mutex);
  std::multiset<int64_t>& claims = pool_->claims;
  claims.erase(claims.find(bytes_));
  if (pool_->block != nullptr && (claims.empty() || *claims.rbegin() < pool_->block->bytes())) pool_->block = nullptr;
}

std::shared_ptr<Storage> SharedArena::memory() {
  std::unique_lock lock(pool_->mutex);
  if (pool_->block.use_count() > 1) {  // Another thread is running a plan in it.
    lock.unlock();
    join(std::make_shared<Pool>());
    lock = std::unique_lock(pool_->mutex);
  }
  if (pool_->block == nullptr || pool_->block->bytes() < bytes_) {
    pool_->block = nullptr;  // First, so that the two are never held together.
    auto larger = std::make_shared<Storage>(device_, bytes_);
    if (bytes_ > 0) larger->allocate();
    pool_->block = std::move(larger);
  }
  return pool_->block;
}

int64_t SharedArena::held_bytes(Device device) {
  const std::shared_ptr<Pool> pool = own_pool(device);
  const std::lock_guard lock(pool->mutex);
  return pool->block != nullptr ? pool->block->bytes() : 0;
}

}  // namespace trainer
