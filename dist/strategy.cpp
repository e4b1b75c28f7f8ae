#include "trainer/strategy.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/cuda_loader.h"
#include "core/fail.h"
#include "dist/agreement.h"
#include "dist/processes.h"
#include "dist/reduction.h"
#include "dist/replica_group.h"
#include "ops/collective/collective.h"
#include "trainer/process.h"

namespace trainer {
namespace {

constexpr int kMostReplicas = 1024;

void check_count(const char* what, int64_t count) {
  if (count < 1 || count > kMostReplicas)
    fail<UsageError>("MirroredStrategy: it got {} {}, but needs 1 to {}", count, what, kMostReplicas);
}

std::vector<Device> some_devices(int count) {
  check_count("replicas", count);
  std::vector<Device> devices(count, current_device());
  if (current_device() == Device::cpu()) return devices;
  const int first = process_count() > 1 ? current_device().index * count : count == 1 ? current_device().index : 0;
  if (first + count > gpu_count()) {
    fail<DeviceError>("MirroredStrategy: {} replicas from cuda:{} on need more than the {} GPUs that there are", count,
                      first, gpu_count());
  }
  for (int i = 0; i < count; ++i) devices[i] = Device::cuda(first + i);
  return devices;
}

void check_devices(const std::vector<Device>& devices) {
  check_count("devices", std::ssize(devices));
  for (auto device = devices.begin(); device != devices.end(); ++device) {
    if (device->kind != devices.front().kind)
      fail<UsageError>("MirroredStrategy: the devices must all be GPUs or all be the CPU");
    if (std::find(devices.begin(), device, *device) != device && *(device - 1) != *device)
      fail<UsageError>("MirroredStrategy: the replicas on {} must be neighbours in the list", *device);
    backend(*device);
  }
}

/// Under Invariant the logical replicas are dealt out to the devices in runs.
std::unique_ptr<ReplicaGroup> make_group(const std::vector<Device>& devices, const StrategyOptions& options) {
  const int wanted = determinism() == Determinism::Invariant ? options.logical_replicas : 0;
  const bool repeats = std::adjacent_find(devices.begin(), devices.end()) != devices.end();
  Placement placement{{}, {}, *options.time_limit};
  const std::string purpose =
      fmt::format("the start of a strategy on {} ({}, {} logical replicas, checked every {} steps)",
                  devices.front() == Device::cpu() ? "CPUs" : "GPUs", to_string(determinism()),
                  options.logical_replicas, options.check_every);
  std::vector<int> ranks;  // For each device of all processes.
  bool shares_devices = false;
  for (const std::string& text :
       processes::share(purpose, fmt::format("{} {}", devices.size(), repeats), placement.time_limit)) {
    ranks.insert(ranks.end(), std::stoi(text), static_cast<int>(placement.counts.size()));
    placement.counts.push_back(0);
    shares_devices = shares_devices || text.ends_with("true");
  }
  const int physical = static_cast<int>(ranks.size());
  if (wanted != 0 && wanted < physical) {
    fail<UsageError>(
        "MirroredStrategy: the invariant mode cuts a batch into {} parts, too few for {} devices. Raise "
        "logical_replicas, in every run whose bits must agree.",
        wanted, physical);
  }
  const int logical = std::max(wanted, physical);
  if (logical == 1) return nullptr;
  const auto first = std::find(ranks.begin(), ranks.end(), process_rank()) - ranks.begin();
  for (int replica = 0; replica < logical; ++replica) {
    const int place = replica * physical / logical;
    ++placement.counts[ranks[place]];
    if (ranks[place] == process_rank()) placement.devices.push_back(devices[place - first]);
  }
  return std::make_unique<ReplicaGroup>(std::move(placement), shares_devices || logical > physical,
                                        options.check_every);
}

}  // namespace

struct MirroredStrategy::State {
  std::vector<Device> devices;
  StrategyOptions options;
  std::mutex mutex;
  std::map<bool, std::unique_ptr<ReplicaGroup>> groups;  // By whether the mode is Invariant.
};

MirroredStrategy::MirroredStrategy(const StrategyOptions& options)
    : MirroredStrategy(current_device() == Device::cpu() || process_count() > 1 ? 1 : gpu_count(), options) {}

MirroredStrategy::MirroredStrategy(int replicas, const StrategyOptions& options)
    : MirroredStrategy(some_devices(replicas), options) {}

MirroredStrategy::MirroredStrategy(std::vector<Device> devices, const StrategyOptions& options)
    : state_(std::make_shared<State>()) {
  check_devices(devices);
  check_count("logical_replicas", options.logical_replicas);
  state_->devices = std::move(devices);
  state_->options = options;
  if (!options.time_limit) state_->options.time_limit = default_time_limit();
  if (!(state_->options.time_limit->count() > 0) || options.check_every < 1)
    fail<UsageError>("MirroredStrategy: time_limit and check_every must be above 0");
}

const std::vector<Device>& MirroredStrategy::devices() const { return state_->devices; }

ReplicaGroup* MirroredStrategy::group() const {
  if (Replica::current() != nullptr) fail<UsageError>("a strategy cannot be used within a replica's step");
  const std::lock_guard lock(state_->mutex);
  const bool invariant = determinism() == Determinism::Invariant;
  if (!state_->groups.contains(invariant)) {
    std::unique_ptr<ReplicaGroup> made = make_group(state_->devices, state_->options);
    state_->groups[invariant] = std::move(made);
  }
  return state_->groups[invariant].get();
}

PerReplica MirroredStrategy::run(const StepFunction& step, TensorList batch) const {
  if (ReplicaGroup* replicas = group()) return replicas->run(step, batch);
  const int64_t rows = global_rows(batch);
  const DeviceScope device(devices().front());
  Tensors results = step(batch);
  for (Tensor& result : results) result = result.defined() ? result.detach() : result;
  return {{{std::move(results), rows}}};
}

PerReplica MirroredStrategy::run(const CompiledStep& step, TensorList batch) const {
  return run(StepFunction(std::cref(step)), batch);
}

Tensors MirroredStrategy::reduce(Reduction reduction, const PerReplica& results) const {
  ReplicaGroup* replicas = group();
  return replicas != nullptr ? replicas->reduce(reduction, results) : combine(reduction, results);
}

void MirroredStrategy::broadcast(TensorList tensors) const {
  take_from_rank_0(tensors, "", *state_->options.time_limit);
}

int replica_index() { return Replica::current() != nullptr ? Replica::current()->index : 0; }

int replica_count() { return Replica::current() != nullptr ? Replica::current()->count : 1; }

Tensor replica_sum(const Tensor& x) { return sum_over_replicas(x); }

}  // namespace trainer
