#include "dist/agreement.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <sstream>

#include "core/fail.h"
#include "core/tensor_state.h"
#include "dist/failure.h"
#include "dist/processes.h"
#include "trainer/ops/create.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// A rank whose lines are not those of rank 0, with the first in which they differ.
struct Difference {
  int rank = 0;  // 0 if all agree.
  std::string ours;
  std::string theirs;
};

Difference compare_with_rank_0(std::string_view purpose, const std::string& lines, Seconds time_limit) {
  const std::vector<std::string> all = processes::share(purpose, lines, time_limit);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    std::istringstream first(all[0]);
    std::istringstream other(all[rank]);
    Difference found{static_cast<int>(rank), {}, {}};
    while (found.ours == found.theirs && (first || other)) {
      if (!std::getline(first, found.ours)) found.ours = "nothing";
      if (!std::getline(other, found.theirs)) found.theirs = "nothing";
    }
    return found;
  }
  return {};
}

}  // namespace

HostCopy::HostCopy(const Tensor& x) {
  const DeviceScope on_host(Device::cpu());
  tensor = contiguous(x.detach().to(Device::cpu()));
  bytes = {host_elements(tensor), static_cast<size_t>(tensor.elements() * element_size(tensor.dtype()))};
}

uint64_t checksum(std::span<const std::byte> bytes) {
  return bytes.empty() ? 0 : XXH3_64bits(bytes.data(), bytes.size());
}

void take_from_rank_0(TensorList tensors, std::string description, Seconds time_limit) {
  if (process_count() == 1) return;
  for (const Tensor& tensor : tensors)
    description += fmt::format("a {} tensor of shape {}\n", to_string(tensor.dtype()), to_string(tensor.shape()));
  if (const Difference found = compare_with_rank_0("a comparison of models", description, time_limit);
      found.rank != 0) {
    fail<processes::RoundFailed>("the processes have different models: where rank 0 has {}, rank {} has {}", found.ours,
                                 found.rank, found.theirs);
  }
  for (const Tensor& tensor : tensors) {
    const HostCopy values(process_rank() == 0 ? tensor : empty(tensor.shape(), tensor.dtype(), Device::cpu()));
    processes::broadcast("a broadcast of weights", values.bytes, time_limit);
    if (process_rank() != 0) tensor.assign(values.tensor);
  }
}

void check_same_batch(TensorList batch, Seconds time_limit) {
  if (process_count() == 1) return;
  std::string lines;
  for (const Tensor& tensor : batch)
    lines += fmt::format("{} {}\n", to_string(tensor.shape()), checksum(HostCopy(tensor).bytes));
  if (const Difference found = compare_with_rank_0("a comparison of batches", lines, time_limit); found.rank != 0) {
    fail<processes::RoundFailed>(
        "rank {} has another batch than rank 0. Give every process the same data, seed and batch size, with no "
        "sharding: each takes its own rows.",
        found.rank);
  }
}

void check_same_weights(const std::set<uint64_t>& weights, Seconds time_limit) {
  if (process_count() == 1) return;
  std::string lines;
  for (const uint64_t sum : weights) lines += fmt::format("{}\n", sum);
  const Difference found = compare_with_rank_0("a comparison of weights", lines, time_limit);
  if (found.rank == 0) return;
  fail<processes::RoundFailed>(
      "the weights of rank {} differ from those of rank 0. In a loop of your own, give them the same start with "
      "strategy.broadcast, and change them alike in every process. Otherwise suspect the hardware.",
      found.rank);
}

void on_rank_0(std::string_view purpose, Seconds time_limit, FunctionRef<void()> action) {
  if (process_count() == 1) return action();
  try {
    processes::share(purpose, {}, time_limit);  // Nobody is still reading what it replaces.
    if (process_rank() == 0) action();
    processes::share(purpose, {}, time_limit);
  } catch (...) {
    std::rethrow_exception(agree_on_failure(std::current_exception(), false, time_limit));
  }
}

}  // namespace trainer
