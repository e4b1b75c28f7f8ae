#include "cuda/clique.h"

#include <utility>

#include "core/fail.h"
#include "core/findings.h"
#include "core/own_threads.h"
#include "core/watchdog.h"
#include "cuda/library.h"
#include "cuda/status.h"
#include "dist/waiting.h"

#if defined(TRAINER_HAS_NCCL)

#include <nccl.h>

#define TRAINER_NCCL_FUNCTION(function) TRAINER_FUNCTION_OF(library(), function)
#define TRAINER_NCCL(function, ...) check(TRAINER_NCCL_FUNCTION(function)(__VA_ARGS__), #function)

namespace trainer::cuda {
namespace {

// Earlier ones could hang when a second thread aborted.
constexpr int kOldestVersion = NCCL_VERSION(2, 19, 1);
// NCCL explores the machine when it starts, and connects two ranks at their first transfer.
constexpr Seconds kLeastTimeToConnect{120};

const Library& library() {
  static const Library opened("NCCL", "nccl", NCCL_MAJOR);
  return opened;
}

void check(ncclResult_t result, const char* call) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = TRAINER_NCCL_FUNCTION(ncclGetLastError)(nullptr);
  fail<DeviceError>("{} failed: {}{}{}. NCCL_DEBUG=WARN tells more.", call,
                    TRAINER_NCCL_FUNCTION(ncclGetErrorString)(result), detail.empty() ? "" : ": ", detail);
}

/// One thread may serve several GPUs only within a group. It must be ended even after an error.
void in_group(FunctionRef<void()> calls) {
  TRAINER_NCCL(ncclGroupStart);
  try {
    calls();
  } catch (const DeviceError&) {
    TRAINER_NCCL_FUNCTION(ncclGroupEnd)();
    throw;
  }
  TRAINER_NCCL(ncclGroupEnd);
}

}  // namespace

void Clique::check_library() {
  int version = 0;
  TRAINER_NCCL(ncclGetVersion, &version);
  if (version < kOldestVersion) fail<DeviceError>("the installed NCCL is too old: install 2.19 or later.");
}

std::string Clique::built_version() { return fmt::format("{}.{}.{}", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH); }

std::string Clique::loaded_version() {
  int version = 0;
  TRAINER_NCCL(ncclGetVersion, &version);
  const int unit = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{} from {}", version / unit, version % unit / 100, version % 100,
                     file_of(library().find("ncclGetVersion")));
}

std::string Clique::make_id() {
  ncclUniqueId id{};
  TRAINER_NCCL(ncclGetUniqueId, &id);
  return {id.internal, sizeof id.internal};
}

Clique::Clique(const std::string& id, const std::vector<int>& gpus, int first_rank, int ranks, Seconds time_limit)
    : members_(gpus.size()) {
  ncclUniqueId unique{};
  id.copy(unique.internal, sizeof unique.internal);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  try {
    in_group([&] {
      for (int member = 0; member < std::ssize(gpus); ++member) {
        TRAINER_CUDA(cudaSetDevice, gpus[member]);
        TRAINER_NCCL(ncclCommInitRankConfig, &members_[member], ranks, unique, first_rank + member, &config);
      }
    });
    settle("start", std::max(time_limit, kLeastTimeToConnect));
  } catch (const DeviceError&) {
    abort();
    throw;
  }
}

void Clique::queue(std::span<const Transfer> transfers, Seconds time_limit) {
  const std::lock_guard lock(mutex_);
  if (members_.empty()) fail<DeviceError>("NCCL was stopped after an earlier error.");
  in_group([&] {
    for (const auto& [kind, member, peer, bytes, stream] : transfers) {
      if (kind == Transfer::Kind::Send) {
        TRAINER_NCCL(ncclSend, bytes.data(), bytes.size(), ncclUint8, peer, members_[member], stream);
      } else {
        TRAINER_NCCL(ncclRecv, bytes.data(), bytes.size(), ncclUint8, peer, members_[member], stream);
      }
    }
  });
  settle("queue a transfer", is_connected_ ? time_limit : std::max(time_limit, kLeastTimeToConnect));
  is_connected_ = true;
}

bool Clique::is_settled() const {
  bool is_settled = true;
  for (ncclComm_t member : members_) {
    ncclResult_t state = ncclSuccess;
    TRAINER_NCCL(ncclCommGetAsyncError, member, &state);
    check(state, "NCCL");
    is_settled &= state == ncclSuccess;
  }
  return is_settled;
}

void Clique::settle(const char* what, Seconds time_limit) const {
  if (poll_until([this] { return is_settled(); }, deadline_after(time_limit))) return;
  fail<Stalled<DeviceError>>("NCCL did not {} within {:g} s. NCCL_DEBUG=WARN tells more.", what, time_limit.count());
}

void Clique::check_health() {
  // A thread that is queueing looks for itself.
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) is_settled();
}

void Clique::abort() noexcept {
  const std::lock_guard lock(mutex_);
  // Each call may wait for the other GPUs' kernels to end, or never return, so each gets a thread.
  for (ncclComm_t member : std::exchange(members_, {})) {
    if (member != nullptr) start_thread([member] { TRAINER_NCCL_FUNCTION(ncclCommAbort)(member); }).detach();
  }
}

}  // namespace trainer::cuda

#else

namespace trainer::cuda {

// Nothing gets past the first.
void Clique::check_library() {
  fail<DeviceError>("several GPUs need NCCL, but this build found no nccl.h: install NCCL and build again.");
}
std::string Clique::built_version() { return "none"; }
std::string Clique::loaded_version() { return check_library(), ""; }
std::string Clique::make_id() { return {}; }
Clique::Clique(const std::string&, const std::vector<int>&, int, int, Seconds) {}
void Clique::queue(std::span<const Transfer>, Seconds) {}
void Clique::check_health() {}
void Clique::abort() noexcept {}

}  // namespace trainer::cuda

#endif
