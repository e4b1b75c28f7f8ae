#include "dist/relay.h"

#include "core/activity.h"
#include "core/own_threads.h"
#include "dist/processes.h"
#include "dist/rounds.h"

namespace trainer {
namespace {

// A smaller sum on the CPU leaves with its first stage, and takes less time to finish than a thread takes to wake.
constexpr int64_t kLeastBytesToEscort = 32 << 10;
// The escort may share a core with a replica, so it sleeps between looks, and longer while nothing moves.
constexpr std::chrono::microseconds kShortestNap{50};
constexpr std::chrono::microseconds kLongestNap{800};

class Relay final : public Rendezvous {
 public:
  Relay(const Placement& placement, std::unique_ptr<Exchange> exchange)
      : Rendezvous(placement), exchange_(std::move(exchange)), escort_(start_thread([this] { escort(); })) {}

  ~Relay() override {
    is_closing_ = true;
    called_.notify();
    escort_.join();
  }

  int64_t scratch_bytes(int64_t bytes) const override { return exchange_->scratch_bytes(bytes); }

 private:
  void prepare(int local, int64_t index) override { exchange_->prepare(local, index); }
  void publish(int local) override { exchange_->publish(local); }

  void advance(int local, Meeting& meeting) override {
    is_in_step_ = true;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) pump();
    if (!meeting.is_ready || meeting.is_done) return;
    if (meeting.bytes() < kLeastBytesToEscort && placement().devices[local].kind == Device::Kind::Cpu) return;
    is_called_ = true;
    called_.notify();
  }

  void complete(Meeting& meeting) override {
    if (meeting.is_done) return;
    const Wait wait("waiting for a sum", meeting.sums[0].purpose);
    const std::lock_guard lock(mutex_);
    const auto is_over = [&] { return meeting.is_done || is_stopped(); };
    while (!is_over()) poll_until([&] { return pump() || is_over(); });  // Each stage begins wide awake.
  }

  void withdraw() noexcept override {
    const std::lock_guard lock(mutex_);
    poll_until([&] {
      pump();
      return !is_in_round_;
    });
  }

  void conclude(const std::string& failure) override {
    const std::lock_guard lock(mutex_);
    is_in_step_ = false;
    current_ = &first_meeting();
    stage_ = 0;
    // A failed round has ended the step in every process.
    if (std::exchange(round_has_failed_, false) || placement().counts.size() == 1) return;
    if (!failure.empty()) return processes::report_failure(failure, placement().time_limit);
    Rounds::instance().begin("the end of a step", placement().time_limit, [](int, Rounds::Message&) {});
    Rounds::instance().wait();
  }

  /// Runs every stage that need not wait, and says whether there was one. The caller holds the lock.
  bool pump() noexcept {
    bool has_moved = false;
    try {
      while (is_in_step_ && run_stage()) has_moved = true;
    } catch (const processes::RoundFailed& error) {
      round_has_failed_ = true;
      stop(error);
    } catch (const DeviceError& error) {
      stop(error);
    } catch (const std::exception& error) {
      stop(ReplicaError(error.what()));
    }
    return has_moved;
  }

  bool run_stage() {
    if (std::exchange(is_in_round_, false)) {
      is_in_round_ = !Rounds::instance().poll();
      if (is_in_round_) return false;
      if (is_stopped()) {
        exchange_->wind_up(*current_);
        return false;
      }
    } else if (is_stopped() || !current_->is_ready) {
      return false;
    }
    is_in_round_ = !exchange_->work(*current_, stage_++);
    if (!is_in_round_) {
      stage_ = 0;
      mark_done(*std::exchange(current_, current_->next));
    }
    return true;
  }

  void escort() {
    while (!is_closing_) {
      called_.wait([this] { return is_called_ || is_closing_; }, Deadline::max(), Cores::Crowded);
      is_called_ = false;
      for (auto nap = kShortestNap; !is_closing_;) {
        std::this_thread::sleep_for(nap);
        nap = std::min(2 * nap, kLongestNap);
        const std::unique_lock lock(mutex_, std::try_to_lock);
        if (!lock) continue;
        if (pump()) nap = kShortestNap;
        if (!is_in_round_) break;
      }
    }
  }

  std::mutex mutex_;  // For the next five.
  std::unique_ptr<Exchange> exchange_;
  Meeting* current_ = &first_meeting();
  int64_t stage_ = 0;
  bool is_in_round_ = false;
  bool round_has_failed_ = false;

  std::atomic<bool> is_in_step_ = false;
  std::atomic<bool> is_called_ = false;
  std::atomic<bool> is_closing_ = false;
  Signal called_;
  std::thread escort_;
};

}  // namespace

std::unique_ptr<Communicator> make_relay(const Placement& placement, std::unique_ptr<Exchange> exchange) {
  return std::make_unique<Relay>(placement, std::move(exchange));
}

}  // namespace trainer
