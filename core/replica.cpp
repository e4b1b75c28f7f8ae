#include "core/replica.h"

#include <mutex>

#include "core/recorder.h"

namespace trainer {
namespace {

std::mutex shared_state_mutex;
std::atomic<uint64_t> last_id = 0;

}  // namespace

std::atomic<bool> Replica::any_made = false;
constinit thread_local Replica* Replica::of_thread = nullptr;

Replica::Replica() : id(++last_id) { any_made = true; }

SharedState::SharedState() {
  if (replica_ == nullptr) return;
  shared_state_mutex.lock();
  recorder_ = Recorder::exchange(nullptr);
}

SharedState::~SharedState() {
  if (replica_ == nullptr) return;
  Recorder::exchange(recorder_);
  shared_state_mutex.unlock();
}

}  // namespace trainer
