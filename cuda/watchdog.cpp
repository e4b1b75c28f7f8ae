#include "cuda/watchdog.h"

#include "core/fail.h"
#include "core/own_threads.h"
#include "core/watchdog.h"
#include "dist/relay.h"

namespace trainer::cuda {
namespace {

constexpr Seconds kLongestPause{0.05};

/// Thrown when the process exits while a strategy is still alive.
struct RuntimeIsGone {};

bool has_happened(const CudaBackend& gpu, const Event& event) {
  cudaError_t status = cudaSetDevice(gpu.index());
  if (succeeded(status)) status = cudaEventQuery(event.get());
  if (succeeded(status) || status == cudaErrorNotReady) return status == cudaSuccess;
  if (status == cudaErrorCudartUnloading) throw RuntimeIsGone();
  fail<DeviceError>("cuda:{} failed ({}).", gpu.index(), cudaGetErrorString(status));
}

}  // namespace

Watchdog::Watchdog(std::vector<CudaBackend*> gpus, Clique& clique, Seconds time_limit)
    : gpus_(std::move(gpus)), clique_(clique), time_limit_(time_limit) {
  for (CudaBackend* gpu : gpus_) {
    gpu->beside("starting replicas", [&] {
      for (Flight& flight : flights_) {
        flight.begun.push_back(make_event());
        flight.ended.push_back(make_event());
      }
    });
  }
  thread_ = start_thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  is_closing_ = true;
  changed_.notify();
  thread_.join();
}

void Watchdog::make_room() {
  poll_until([this] {
    if (started_ - landed_ == kMostFlights) look();
    return has_given_up_ || started_ - landed_ < kMostFlights;
  });
}

void Watchdog::record(const std::vector<Event>& events) {
  for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    gpus_[gpu]->beside("a sum", [&] { TRAINER_CUDA(cudaEventRecord, events[gpu].get(), context().stream); });
  }
}

void Watchdog::follow(const char* purpose, FunctionRef<void()> queue) {
  try {
    Flight& flight = flights_[started_ % kMostFlights];
    record(flight.begun);
    flight.purpose = purpose;
    ++started_;
    queue();
    record(flight.ended);
    ++queued_;
  } catch (const DeviceError& error) {
    give_up(error);
    throw;
  }
}

void Watchdog::watch() {
  const Seconds pause = std::min(time_limit_ / 4, kLongestPause);
  while (!changed_.wait([this] { return is_closing_.load(); }, deadline_after(pause), Cores::Crowded)) look();
  poll_until([this] {
    look();
    return has_given_up_ || landed_ == started_;
  });
}

Watchdog::Stage Watchdog::stage_of(int64_t number) {
  const Flight& flight = flights_[number % kMostFlights];
  const bool is_whole = number < queued_;
  Stage stage = Stage::Ended;
  for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    if (!has_happened(*gpus_[gpu], flight.begun[gpu])) {
      gpus_[gpu]->check_progress();
      if (stage == Stage::Ended) stage = Stage::Queued;
      continue;
    }
    gpus_[gpu]->excuse();  // From here on the sum's own limit holds.
    if (!is_whole || !has_happened(*gpus_[gpu], flight.ended[gpu])) stage = Stage::Begun;
  }
  return stage;
}

void Watchdog::look() try {
  const std::lock_guard lock(looking_);
  for (; !has_given_up_ && landed_ < started_; ++landed_, deadline_ = Deadline::max()) {
    clique_.check_health();
    const Stage stage = stage_of(landed_);
    if (stage == Stage::Ended) continue;
    // While it only waits for the GPU's own earlier work, however long, nobody is late. While the host is still
    // connecting for it, the clique's own limit holds.
    if (stage == Stage::Queued || clique_.is_connecting()) return;
    deadline_ = std::min(deadline_, deadline_after(time_limit_));
    if (Deadline::clock::now() < deadline_) return;
    fail<Stalled<DeviceError>>(
        "the GPUs did not finish the sum of {} within {:g} s, so one of them or a link is stuck. {}",
        flights_[landed_ % kMostFlights].purpose, time_limit_.count(), kPeerToPeerAdvice);
  }
} catch (const DeviceError& error) {
  give_up(error);
} catch (const RuntimeIsGone&) {
  has_given_up_ = true;
}

void Watchdog::give_up(const DeviceError& reason) noexcept {
  for (CudaBackend* gpu : gpus_) gpu->abandon(reason);
  has_given_up_ = true;
  clique_.abort();
}

}  // namespace trainer::cuda
