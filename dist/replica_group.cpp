#include "dist/replica_group.h"

#include <algorithm>

#include "core/activity.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/own_threads.h"
#include "core/recorder.h"
#include "dist/agreement.h"
#include "dist/failure.h"
#include "dist/processes.h"
#include "dist/reduction.h"
#include "trainer/autograd.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// Makes a bad value's row one of the global batch.
void place_error(const std::exception_ptr& error, const Member& member, bool names_replica) {
  try {
    std::rethrow_exception(error);
  } catch (Error& own) {
    if (auto* bad_value = dynamic_cast<DataError*>(&own)) bad_value->set_row(member.shard.first + bad_value->row());
    if (!names_replica) return;
    own.add_context(fmt::format("replica {}{}{}", member.index,
                                process_count() > 1 ? fmt::format(" in rank {}", process_rank()) : "",
                                member.device() == Device::cpu() ? "" : " on " + to_string(member.device())));
  } catch (...) {
    // The user's own exception reaches the user as it is.
  }
}

/// With no tape, and no view of memory that replicas share.
Tensors kept(std::vector<Tensor> results) {
  for (Tensor& result : results) {
    if (!result.defined()) continue;
    result = result.state().storage->is_borrowed() ? result.detach().clone() : result.detach();
    result.state().maker = 0;
  }
  return results;
}

}  // namespace

int64_t global_rows(TensorList batch) {
  const Tensor* first = nullptr;
  for (const Tensor& tensor : batch) {
    if (tensor.requires_grad())
      fail<UsageError>(
          "no gradient can flow back to a tensor in the batch. Pass its detach(), or let the step capture it.");
    if (tensor.rank() == 0) continue;
    if (first == nullptr) first = &tensor;
    if (tensor.dim(0) != first->dim(0))
      fail<ShapeError>("the rows do not pair up: the batch has tensors of shape {} and {}", first->shape(),
                       tensor.shape());
  }
  if (first == nullptr || first->dim(0) == 0) fail<ShapeError>("the batch has no rows to divide among the replicas");
  return first->dim(0);
}

ReplicaGroup::ReplicaGroup(Placement placement, bool shares_devices, int64_t check_every)
    : placement_(std::move(placement)),
      check_every_(check_every),
      communicator_(make_communicator(placement_)),
      crew_(placement_.devices.size()) {
  std::vector<Mirrors::Owner> owners;
  for (int local = 0; local < std::ssize(placement_.devices); ++local) {
    const Member& member = *members_.emplace_back(std::make_shared<Member>(placement_, local, *communicator_));
    owners.push_back({member.device(), member.id});
  }
  mirrors_.emplace(std::move(owners), shares_devices);
  for (const std::shared_ptr<Member>& member : members_) member->use(*mirrors_);
}

PerReplica ReplicaGroup::run(const StepFunction& step, TensorList batch) {
  const std::lock_guard lock(mutex_);
  Recorder::interrupt();
  PerReplica results{std::vector<PerReplica::Part>(members_.size())};
  together([&] {
    const int64_t rows = global_rows(batch);
    // A fault's row is counted from the start of a shard, so it must be raised before the shards change.
    if (std::exchange(last_rows_, rows) != rows) raise_late_faults();
    const bool checks = steps_++ % check_every_ == 0;
    if (std::exchange(compares_next_batch_, false) || checks) check_same_batch(batch, time_limit());
    mirrors_->before_step();

    const bool has_tape = GradientScope::enabled();
    const int threads = std::max(1, OwnThreads::workers() / static_cast<int>(members_.size()));
    std::vector<Failure> failures = on_each([&](Member& member, size_t local) {
      const std::unique_ptr<Member, void (*)(Member*)> leaving(&member, [](Member* own) { own->leave(); });
      const DeviceScope device(member.device());
      const Tensors own_rows = member.take_rows(batch, rows);
      const OwnThreads own_threads(threads);
      const GradientScope tape(has_tape);
      const Replica::Scope scope(&member);
      results.parts[local] = {kept(step(own_rows)), member.shard.counts ? member.shard.rows : 0};
    });
    if (!failures.empty()) give_up(std::move(failures), true);
    communicator_->end_step({});
    mirrors_->after_step();
    if (checks) compare_weights();
  });
  return results;
}

Tensors ReplicaGroup::reduce(Reduction reduction, const PerReplica& results) {
  Tensors combined;
  together([&] {
    raise_late_faults();
    combined = combine(reduction, parts_of_all_processes(results, time_limit()));
  });
  return combined;
}

void ReplicaGroup::together(FunctionRef<void()> body) {
  try {
    body();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (std::current_exception() == given_up_on_) throw;
    give_up({{std::current_exception(), nullptr}}, false);
  }
}

void ReplicaGroup::meet(std::string_view place) {
  const std::lock_guard lock(mutex_);
  raise_late_faults();
  processes::share(place, {}, time_limit());
  compares_next_batch_ = true;
}

void ReplicaGroup::compare_weights() {
  const std::lock_guard lock(mutex_);
  raise_late_faults();
  check_same_weights(mirrors_->compare(members_.front()->index, process_count() > 1), time_limit());
}

std::vector<ReplicaGroup::Failure> ReplicaGroup::on_each(FunctionRef<void(Member&, size_t)> job) {
  std::vector<Failure> failures(members_.size());
  const Deadline deadline = deadline_after(time_limit());
  std::atomic<bool> caller_is_busy = true;
  const auto report = [&](size_t local) {
    fmt::print(stderr,
               "trainer: replica {} is still in its step after the time limit of {} s. A thread cannot be stopped from "
               "outside, so this call goes on waiting for it.\n{}",
               members_[local]->index, time_limit().count(), describe_threads());
  };
  const auto guarded = [&](size_t local) {
    try {
      const Activity activity("in the step of replica {1}", {}, members_[local]->index);
      job(*members_[local], local);
    } catch (...) {
      failures[local] = {std::current_exception(), members_[local].get()};
      if (local > 0 && Deadline::clock::now() >= deadline && caller_is_busy.exchange(false)) report(0);
    }
    if (local == 0) caller_is_busy = false;
  };
  crew_.run(communicator_.get(), guarded, time_limit(), report);
  std::erase_if(failures, [](const Failure& failure) { return failure.error == nullptr; });
  return failures;
}

std::vector<ReplicaGroup::Failure> ReplicaGroup::wait_for_devices() {
  if (placement_.devices.front() == Device::cpu()) return {};
  return on_each([](Member& member, size_t /*local*/) { backend(member.device()).download(nullptr, nullptr, 0); });
}

void ReplicaGroup::raise_late_faults() {
  const std::lock_guard lock(mutex_);
  if (std::vector<Failure> failures = wait_for_devices(); !failures.empty()) give_up(std::move(failures), false);
}

void ReplicaGroup::give_up(std::vector<Failure> failures, bool within_step) {
  for (Failure& late : wait_for_devices()) failures.push_back(std::move(late));
  mirrors_->distrust();
  ++failures_;
  steps_ = 0;  // Processes may have counted differently, and the next step is checked.

  std::vector<Account> accounts;
  accounts.reserve(failures.size());
  for (const Failure& failure : failures) accounts.push_back(account_of(failure.error));
  const auto best = std::min_element(accounts.begin(), accounts.end(),
                                     [](const Account& a, const Account& b) { return a.cause < b.cause; });
  const auto& [error, member] = failures[best - accounts.begin()];
  if (member != nullptr && best->cause == Cause::Own) {
    // What every replica says alike is no fault of one.
    const auto alike = std::count_if(accounts.begin(), accounts.end(),
                                     [&](const Account& other) { return other.message == best->message; });
    place_error(error, *member, alike < member->count);
  }

  const bool others_know = within_step || std::any_of(accounts.begin(), accounts.end(), [](const Account& account) {
                             return account.cause == Cause::OtherProcess;
                           });
  if (within_step) {
    const std::string reason = account_of(error).message;
    communicator_->end_step(reason.empty() ? "an error" : reason);
  }
  given_up_on_ = agree_on_failure(error, others_know, time_limit());
  std::rethrow_exception(given_up_on_);
}

}  // namespace trainer
