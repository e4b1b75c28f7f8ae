#include "dist/crew.h"

#include <system_error>

#include "core/activity.h"
#include "core/fail.h"
#include "core/own_threads.h"
#include "core/watchdog.h"

namespace trainer {

Crew::Crew(size_t size) : finished_(size) {
  threads_.reserve(size);
  try {
    for (size_t number = 1; number < size; ++number)
      threads_.push_back(start_thread([this, number] { serve(number); }));
  } catch (const std::system_error& error) {
    stop();
    fail<ReplicaError>("the system allows no thread for each of {} replicas: {}", size, error.what());
  }
}

Crew::~Crew() { stop(); }

void Crew::stop() {
  job_ = nullptr;
  ++started_;
  start_.notify();
  for (std::thread& thread : threads_) thread.join();
}

void Crew::run(const void* team, FunctionRef<void(size_t)> job, Seconds patience, FunctionRef<void(size_t)> overdue) {
  const Teamwork teamwork(team);
  team_ = team;
  job_ = &job;
  cores_ = cores_for(finished_.size());
  const uint64_t round = ++started_;
  start_.notify();
  job(0);
  for (size_t number = 1; number < finished_.size(); ++number) {
    const auto has_finished = [&] { return finished_[number] == round; };
    if (has_finished()) continue;
    const Wait wait("waiting for the other replicas", "the end of their step");
    const auto wait_a_while = [&](Seconds time) { return finish_.wait(has_finished, deadline_after(time), cores_); };
    if (wait_for_team(team, patience, wait_a_while)) continue;
    overdue(number);
    finish_.wait(has_finished);
  }
}

void Crew::serve(size_t number) {
  set_thread_role("replica");
  for (uint64_t round = 1;; ++round) {
    start_.wait([&] { return started_ == round; }, Deadline::max(), cores_);
    if (job_ == nullptr) return;
    const Teamwork teamwork(team_);
    (*job_)(number);
    finished_[number] = round;
    finish_.notify();
  }
}

}  // namespace trainer
