#include "dist/communicator.h"

#include <algorithm>
#include <deque>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/cuda_loader.h"
#include "core/fail.h"
#include "core/float_mode.h"
#include "core/storage.h"
#include "dist/mpi_exchange.h"
#include "dist/shared_memory.h"
#include "trainer/process.h"

namespace trainer {
namespace {

void check(const Placement& placement) {
  const auto& [devices, counts, time_limit] = placement;
  if (!(time_limit.count() > 0)) {
    fail<UsageError>("the replicas' time limit is {:g} s, but must be positive", time_limit.count());
  }
  if (counts.size() != 1 && std::ssize(counts) != process_count()) {
    fail<UsageError>("replicas are placed in {} processes, but there are {}", counts.size(), process_count());
  }
  const int own = counts[counts.size() == 1 ? 0 : process_rank()];
  if (own != std::ssize(devices) || std::ranges::min(counts) < 1) {
    fail<UsageError>("this process has {} devices for {} replicas, and every process needs one", devices.size(), own);
  }
  for (auto device = devices.begin() + 1; device != devices.end(); ++device) {
    if (device->kind != devices[0].kind) fail<UsageError>("replicas must be all on CPUs or all on GPUs");
    if (*device != device[-1] && std::find(devices.begin(), device, *device) != device) {
      fail<UsageError>("the replicas on {} must be neighbours in the list of devices", *device);
    }
  }
}

bool is_on_gpus(const Placement& placement) { return placement.devices[0].kind == Device::Kind::Cuda; }

/// Values of both signs that fill the mantissa, so that a sum in another order differs.
template <class T>
T pattern(int replica, int64_t place) {
  const uint64_t mixed = (place + 1) * 0x9E3779B97F4A7C15 * (2 * replica + 1);
  return static_cast<T>(static_cast<double>(static_cast<int64_t>(mixed)) * 0x1p-60) / static_cast<T>(3 + replica);
}

/// One step of one sum, with this thread standing in for all local replicas. Says what went wrong, if anything did.
template <class T>
std::string try_pattern(Communicator& communicator, const Placement& placement, int64_t count) {
  const KernelFloatMode mode;
  const int first = first_replica(placement);
  const int locals = static_cast<int>(placement.devices.size());
  const int64_t bytes = count * element_size(kDTypeOf<T>);
  const int64_t padded = round_up(bytes, kAlignment);
  std::vector<T> values(count);
  std::deque<Storage> buffers;
  try {
    for (int local = 0; local < locals; ++local) {
      Storage& buffer = buffers.emplace_back(placement.devices[local], padded + communicator.scratch_bytes(bytes));
      buffer.allocate();
      for (int64_t i = 0; i < count; ++i) values[i] = pattern<T>(first + local, i);
      backend(buffer.device()).upload(buffer.data(), values.data(), bytes);
      communicator.start_sum(local,
                             {buffer.data(), count, kDTypeOf<T>, buffer.data() + padded, intern("a test pattern")});
    }
    for (int local = 0; local < locals; ++local) communicator.finish_sums(local);
  } catch (const Error& error) {
    communicator.end_step(error.what());
    throw;
  }
  communicator.end_step("");

  std::vector<T> expected(count);
  for (int replica = 0; replica < replica_count(placement); ++replica) {
    for (int64_t i = 0; i < count; ++i) expected[i] += pattern<T>(replica, i);
  }
  for (int local = 0; local < locals; ++local) {
    backend(buffers[local].device()).download(values.data(), buffers[local].data(), bytes);
    const auto [got, wanted] = std::ranges::mismatch(values, expected);
    if (got == values.end()) continue;
    return fmt::format("replica {} on {} got {} instead of {} at place {} of {}", first + local,
                       to_string(placement.devices[local]), *got, *wanted, got - values.begin(), count);
  }
  return "";
}

/// Processes whose placements differ would not understand each other's messages.
void agree_on(const Placement& placement) {
  std::string purpose = is_on_gpus(placement) ? "the start of GPU replicas" : "the start of CPU replicas";
  for (size_t rank = 0; rank < placement.counts.size(); ++rank) {
    purpose += fmt::format("{}{}", rank == 0 ? " (" : " + ", placement.counts[rank]);
  }
  share_among(placement, purpose + ")", "");
}

std::unique_ptr<Communicator> choose_communicator(const Placement& placement) {
  if (is_on_gpus(placement)) return make_relay(placement, cuda_module().make_exchange(placement));
  if (placement.counts.size() > 1) return make_relay(placement, make_mpi_exchange(placement));
  return make_shared_memory_communicator(placement);
}

}  // namespace

std::unique_ptr<Communicator> make_communicator(const Placement& placement) {
  check(placement);
  agree_on(placement);
  std::unique_ptr<Communicator> communicator = choose_communicator(placement);
  const std::string wide = try_pattern<double>(*communicator, placement, 37);
  // Large enough to be cut into slices, and on GPUs for those to take NCCL's way for large messages.
  const int64_t slices = is_on_gpus(placement) ? std::min(replica_count(placement), 8) : 1;
  const std::string large = try_pattern<float>(*communicator, placement, 20'011 * slices);
  for (const std::string& wrong : share_among(placement, "the end of the pattern test", wide.empty() ? large : wide)) {
    if (wrong.empty()) continue;
    fail<DeviceError>("a test pattern was summed wrongly: {}. {}", wrong,
                      is_on_gpus(placement) ? kPeerToPeerAdvice : "Check the memory and the network.");
  }
  return communicator;
}

}  // namespace trainer
