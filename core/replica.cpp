#include "core/replica.h"

#include <mutex>

#include "core/recorder.h"

namespace trainer {
namespace {

std::mutex shared_state_mutex;

}  // namespace

constinit thread_local Replica* Replica::current_ = nullptr;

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
