#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "core/watchdog.h"
#include "dist/communicator.h"
#include "dist/waiting.h"

namespace trainer {

/// Where the replicas of one process bring the operands of one sum.
struct Meeting {
  Meeting(int64_t place, size_t replicas) : index(place), sums(replicas), values(replicas) {}

  int64_t bytes() const { return sums[0].count * element_size(sums[0].dtype); }

  int64_t index;  ///< Among the sums of the step.
  std::vector<Sum> sums;
  std::vector<std::byte*> values;  ///< Those of `sums`.
  std::atomic<Meeting*> next = nullptr;

  alignas(64) std::atomic<size_t> arrived = 0;
  std::atomic<bool> is_ready = false;  ///< All have arrived, and agree.
  std::atomic<bool> is_done = false;   ///< The host has no more to do for it.
  // For a communicator whose replicas share out the work.
  std::atomic<int64_t> pieces_taken = 0;
  std::atomic<int64_t> pieces_done = 0;
};

/// Such as "the sum of the gradients (12 float32 values)".
std::string to_string(const Sum& sum);
/// The same, in the memory that `text` has.
void describe(const Sum& sum, std::string& text);

/// Such as "replica 1" or "ranks 1, 2 and 5".
std::string list_numbered(std::string_view noun, const std::vector<int>& numbers);

/// Those of all processes.
int replica_count(const Placement& placement);
/// The number of this process's first replica.
int first_replica(const Placement& placement);

/// `processes::share`, unless the placement has only this process.
std::vector<std::string> share_among(const Placement& placement, std::string_view purpose, std::string_view mine);

/// What all communicators do within a process: pair up the replicas' sums, and notice those that differ or never come.
/// A replica whose call throws has left, so its buffers are safe to free as the error unwinds.
class Rendezvous : public Communicator {
 public:
  void start_sum(int local, const Sum& sum) final;
  void finish_sums(int local) final;
  void leave(int local) noexcept final;
  void end_step(const std::string& failure) final;

 protected:
  explicit Rendezvous(const Placement& placement);

  /// Before the others can see the replica's sum number `index`.
  virtual void prepare(int /*local*/, int64_t /*index*/) {}
  /// Does what can be done without waiting, once the replica has posted `meeting`.
  virtual void advance(int local, Meeting& meeting) = 0;
  /// Returns once `meeting`, which is ready, is done or in other hands.
  virtual void complete(Meeting& meeting) = 0;
  /// Lets the replica's later work see every sum that is done.
  virtual void publish(int /*local*/) {}
  /// Returns once nothing will touch the buffers of the step, which has been stopped.
  virtual void withdraw() noexcept = 0;
  /// The other processes' part in `end_step`.
  virtual void conclude(const std::string& /*failure*/) {}

  /// Makes every replica throw a copy of `error`, unless the step has been stopped already.
  template <class Kind>
  void stop(const Kind& error) {
    const bool is_stall = dynamic_cast<const StallError*>(&error) != nullptr;
    stop_with(error.what(), [error, is_stall] {
      if (is_stall) throw Stalled<Kind>(error.what());
      throw Kind(error);
    });
  }
  bool is_stopped() const { return is_stopped_.load(); }
  void mark_done(Meeting& meeting);
  Meeting& first_meeting() const { return *first_meeting_; }

  const Placement& placement() const { return placement_; }
  Cores cores() const { return cores_; }

 private:
  struct alignas(64) Member {
    Meeting* next = nullptr;        // Where it posts next.
    Meeting* unfinished = nullptr;  // The first that it has not waited for.
    std::atomic<int64_t> started = 0;
    bool has_left = false;
  };

  void post(int local, const Sum& sum);
  Meeting* after(Meeting& meeting);
  void open(Meeting& meeting);
  void await(int local, const Meeting& meeting, const std::atomic<bool>& flag);
  void stop_with(const char* reason, std::function<void()> raise);
  void begin_step();

  Placement placement_;
  int first_;
  Cores cores_;
  std::vector<Member> members_;
  Meeting* first_meeting_;

  std::mutex mutex_;              // For the next three.
  std::deque<Meeting> meetings_;  // Kept from step to step.
  std::string reason_;
  std::function<void()> raise_;

  alignas(64) std::atomic<bool> is_stopped_ = false;
  // Of the replicas that have left, one that started the fewest sums.
  std::atomic<const Member*> first_to_leave_ = nullptr;
  Signal changed_;
};

}  // namespace trainer
