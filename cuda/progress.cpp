#include "cuda/progress.h"

#include <set>

#include "core/activity.h"

namespace trainer::cuda {

void Progress::add(const char* name, int cost, cudaStream_t stream, FunctionRef<void(cudaEvent_t)> await) {
  std::unique_lock lock(mutex_);
  unfinished_.push_back(name);
  cost_since_mark_ += cost;
  if (cost_since_mark_ < kCostPerMark) return;
  cost_since_mark_ = 0;
  Mark& mark = marks_[oldest_mark_];
  if (mark.position > finished_) {
    const Mark& later = marks_[(oldest_mark_ + kMarksPerWait - 1) % marks_.size()];
    lock.unlock();
    await(later.event.get());
    lock.lock();
    forget_up_to(later.position);
  }
  TRAINER_CUDA(cudaEventRecord, mark.event.get(), stream);
  mark.position = finished_ + std::ssize(unfinished_);
  oldest_mark_ = (oldest_mark_ + 1) % marks_.size();
}

int64_t Progress::position() const {
  const std::lock_guard lock(mutex_);
  return finished_ + std::ssize(unfinished_);
}

void Progress::finished_up_to(int64_t position) {
  const std::lock_guard lock(mutex_);
  forget_up_to(position);
}

void Progress::forget_up_to(int64_t position) {
  for (; finished_ < position; ++finished_) unfinished_.pop_front();
}

bool Progress::has_stalled(Seconds limit) {
  const std::lock_guard lock(mutex_);
  for (size_t age = 0; age < marks_.size(); ++age) {
    const Mark& mark = marks_[(oldest_mark_ + age) % marks_.size()];
    if (mark.position <= finished_) continue;
    if (!succeeded(cudaEventQuery(mark.event.get()))) break;
    forget_up_to(mark.position);
    deadline_ = Deadline::max();
    note_progress();  // For the replicas that wait for this thread.
  }
  deadline_ = std::min(deadline_, deadline_after(limit));
  return AwakeClock::now() >= deadline_;
}

void Progress::excuse() {
  const std::lock_guard lock(mutex_);
  deadline_ = Deadline::max();
}

std::string Progress::candidates() const {
  const std::lock_guard lock(mutex_);
  return list_once(unfinished_);
}

std::string list_once(const std::deque<const char*>& names) {
  std::set<const char*> seen;
  std::string list;
  for (const char* name : names) {
    if (seen.insert(name).second) list.append(list.empty() ? "" : ", ").append(name);
  }
  return list;
}

}  // namespace trainer::cuda
