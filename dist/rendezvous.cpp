#include "dist/rendezvous.h"

#include <numeric>

#include "core/activity.h"
#include "core/fail.h"
#include "core/watchdog.h"
#include "dist/processes.h"
#include "trainer/process.h"

namespace trainer {

std::string to_string(const Sum& sum) {
  std::string text;
  describe(sum, text);
  return text;
}

void describe(const Sum& sum, std::string& text) {
  text.clear();
  fmt::format_to(std::back_inserter(text), "the sum of {} ({} {} values)", sum.purpose, sum.count,
                 to_string(sum.dtype));
}

std::string list_numbered(std::string_view noun, const std::vector<int>& numbers) {
  std::string list = fmt::format("{}{}", noun, numbers.size() > 1 ? "s" : "");
  for (size_t i = 0; i < numbers.size(); ++i) {
    list += fmt::format("{}{}", i == 0 ? " " : i + 1 < numbers.size() ? ", " : " and ", numbers[i]);
  }
  return list;
}

int replica_count(const Placement& placement) { return std::reduce(placement.counts.begin(), placement.counts.end()); }

int first_replica(const Placement& placement) {
  const std::vector<int>& counts = placement.counts;
  return counts.size() == 1 ? 0 : std::accumulate(counts.begin(), counts.begin() + process_rank(), 0);
}

std::vector<std::string> share_among(const Placement& placement, std::string_view purpose, std::string_view mine) {
  if (placement.counts.size() == 1) return {std::string(mine)};
  return processes::share(purpose, mine, placement.time_limit);
}

Rendezvous::Rendezvous(const Placement& placement)
    : placement_(placement),
      first_(first_replica(placement)),
      cores_(cores_for(placement.devices.size())),
      members_(placement.devices.size()) {
  first_meeting_ = &meetings_.emplace_back(0, members_.size());
  begin_step();
}

void Rendezvous::begin_step() {
  for (Meeting* meeting = first_meeting_; meeting != nullptr && meeting->arrived != 0; meeting = meeting->next) {
    meeting->arrived.store(0, std::memory_order_relaxed);
    meeting->is_ready.store(false, std::memory_order_relaxed);
    meeting->is_done.store(false, std::memory_order_relaxed);
    meeting->pieces_taken.store(0, std::memory_order_relaxed);
    meeting->pieces_done.store(0, std::memory_order_relaxed);
  }
  for (Member& member : members_) {
    member.next = member.unfinished = first_meeting_;
    member.started.store(0, std::memory_order_relaxed);
    member.has_left = false;
  }
  first_to_leave_ = nullptr;
  is_stopped_ = false;
}

void Rendezvous::start_sum(int local, const Sum& sum) try { post(local, sum); } catch (...) {
  leave(local);
  throw;
}

void Rendezvous::post(int local, const Sum& sum) {
  Member& member = members_[local];
  if (is_stopped()) raise_();
  if (member.has_left) fail<UsageError>("replica {} started {} after its step ended", first_ + local, to_string(sum));
  Meeting& meeting = *member.next;
  prepare(local, meeting.index);
  member.next = after(meeting);
  meeting.sums[local] = sum;
  meeting.values[local] = sum.values;
  member.started = meeting.index + 1;
  if (meeting.arrived.fetch_add(1) + 1 == members_.size()) open(meeting);
  advance(local, meeting);
}

Meeting* Rendezvous::after(Meeting& meeting) {
  if (meeting.next == nullptr) {
    const std::lock_guard lock(mutex_);
    if (meeting.next == nullptr) meeting.next = &meetings_.emplace_back(meeting.index + 1, members_.size());
  }
  return meeting.next;
}

void Rendezvous::open(Meeting& meeting) {
  const Sum& first = meeting.sums[0];
  for (size_t local = 1; local < members_.size(); ++local) {
    const Sum& other = meeting.sums[local];
    if (other.purpose == first.purpose && other.count == first.count && other.dtype == first.dtype) continue;
    stop(ReplicaError(
        fmt::format("replica {} is at {}, but replica {} is at {}. Every replica must run the same operations.", first_,
                    to_string(first), first_ + local, to_string(other))));
    raise_();
  }
  meeting.is_ready = true;
  changed_.notify();
}

void Rendezvous::mark_done(Meeting& meeting) {
  meeting.is_done = true;
  changed_.notify();
}

void Rendezvous::finish_sums(int local) try {
  Member& member = members_[local];
  for (Meeting* meeting = member.unfinished; meeting != member.next; meeting = meeting->next) {
    await(local, *meeting, meeting->is_ready);
    complete(*meeting);
  }
  for (; member.unfinished != member.next; member.unfinished = member.unfinished->next) {
    await(local, *member.unfinished, member.unfinished->is_done);
  }
  publish(local);
} catch (...) {
  leave(local);
  throw;
}

void Rendezvous::await(int local, const Meeting& meeting, const std::atomic<bool>& flag) {
  if (flag) return;
  const Wait wait("waiting for the other replicas", meeting.sums[local].purpose);
  const auto is_deserted = [&] {
    const Member* gone = first_to_leave_;
    return gone != nullptr && gone->started <= meeting.index;
  };
  wait_for_team(static_cast<Communicator*>(this), placement_.time_limit, [&](Seconds time) {
    return changed_.wait([&] { return flag || is_stopped() || is_deserted(); }, deadline_after(time), cores_);
  });
  if (flag) return;

  std::vector<int> absent;
  const std::string what = to_string(meeting.sums[local]);
  for (int other = 0; other < std::ssize(members_); ++other) {
    if (members_[other].started <= meeting.index) absent.push_back(first_ + other);
  }
  if (is_deserted()) {
    stop(ReplicaLeft(fmt::format("replica {} ended its step before {}. Every replica must run the same operations.",
                                 first_ + (first_to_leave_.load() - members_.data()), what)));
  } else {
    stop<ReplicaError>(Stalled<ReplicaError>(with_threads(fmt::format(
        "{} did not join {} within {:g} s of its last progress. Raise the time limit if it is only slow.",
        absent.empty() ? "a replica" : list_numbered("replica", absent), what, placement_.time_limit.count()))));
  }
  raise_();
}

void Rendezvous::stop_with(const char* reason, std::function<void()> raise) {
  const std::lock_guard lock(mutex_);
  if (is_stopped()) return;
  reason_ = reason;
  raise_ = std::move(raise);
  is_stopped_ = true;
  changed_.notify();
}

void Rendezvous::leave(int local) noexcept {
  Member& member = members_[local];
  if (std::exchange(member.has_left, true)) return;
  if (member.unfinished != member.next) {
    stop(ReplicaLeft(fmt::format("replica {} ended its step during {}.", first_ + local,
                                 to_string(member.unfinished->sums[local]))));
    withdraw();
    try {
      publish(local);
    } catch (const DeviceError&) {
      // The device is lost, and its next use says so.
    }
  }
  for (const Member* gone = first_to_leave_; gone == nullptr || gone->started > member.started;) {
    if (first_to_leave_.compare_exchange_weak(gone, &member)) break;
  }
  changed_.notify();
}

void Rendezvous::end_step(const std::string& failure) {
  for (int local = 0; local < std::ssize(members_); ++local) leave(local);
  const auto restart = [](Rendezvous* self) { self->begin_step(); };
  const std::unique_ptr<Rendezvous, decltype(restart)> ending(this, restart);
  const bool is_unreported = failure.empty() && is_stopped();
  conclude(is_unreported ? reason_ : failure);
  if (is_unreported) raise_();
}

}  // namespace trainer
