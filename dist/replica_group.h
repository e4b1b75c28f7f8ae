#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "dist/crew.h"
#include "dist/member.h"
#include "trainer/strategy.h"

namespace trainer {

/// The rows that all of `batch` but its scalars have. Throws if they differ or there are none.
int64_t global_rows(TensorList batch);

/// The replicas of this process, when there are several in all.
class ReplicaGroup {
 public:
  /// `shares_devices`: whether a device of any process has more than one replica.
  ReplicaGroup(Placement placement, bool shares_devices, int64_t check_every);

  PerReplica run(const StepFunction& step, TensorList batch);
  Tensors reduce(Reduction reduction, const PerReplica& results);

  /// Runs code that every process runs, between and around steps. If it throws here, the others learn why, and no
  /// replica keeps an error for later.
  void together(FunctionRef<void()> body);
  /// Waits for every replica's device, and for every process to say that it is at `place` too.
  void meet(std::string_view place);
  /// Throws if the replicas' weights differ.
  void compare_weights();

  const Placement& placement() const { return placement_; }
  Seconds time_limit() const { return placement_.time_limit; }
  int64_t failures() const { return failures_; }

 private:
  struct Failure {
    std::exception_ptr error;
    const Member* member;  // Null for one between steps.
  };

  /// Returns what `job` threw in each replica's thread.
  std::vector<Failure> on_each(FunctionRef<void(Member&, size_t local)> job);
  std::vector<Failure> wait_for_devices();
  void raise_late_faults();
  /// Brings replicas and processes to one state, and throws the failure that says most.
  [[noreturn]] void give_up(std::vector<Failure> failures, bool within_step);

  Placement placement_;
  int64_t check_every_;
  std::unique_ptr<Communicator> communicator_;
  std::vector<std::shared_ptr<Member>> members_;
  std::optional<Mirrors> mirrors_;
  std::recursive_mutex mutex_;
  int64_t steps_ = 0;
  int64_t last_rows_ = 0;
  bool compares_next_batch_ = true;
  int64_t failures_ = 0;
  std::exception_ptr given_up_on_;
  Crew crew_;  // Last, so that its threads end first.
};

}  // namespace trainer
