#include "cuda/backend.h"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/activity.h"
#include "core/cuda_loader.h"
#include "core/fail.h"
#include "core/warning.h"
#include "core/watchdog.h"
#include "dist/waiting.h"

namespace trainer::cuda {
namespace {

using OwnedGraph = std::unique_ptr<CUgraph_st, Destroyer<cudaGraphDestroy>>;
using Executable = std::unique_ptr<CUgraphExec_st, Destroyer<cudaGraphExecDestroy>>;

constexpr std::string_view kAdvice = "The GPU is lost to this process: restart from a checkpoint.";

thread_local const Context* current_context = nullptr;

// CUDA does not work in a child, where a thread of the parent may also have left the lock taken for good.
bool is_forked_child = false;

void check_not_forked() {
  if (is_forked_child) fail<DeviceError>("a forked process cannot use the GPU: fork before its first use, or exec.");
}

struct ThreadEnd {
  std::array<CudaBackend*, kMaxGpus> used{};

  ~ThreadEnd() {
    for (CudaBackend* backend : used) {
      if (backend != nullptr) backend->finish_thread();
    }
    has_passed = true;
  }

  /// Static objects are destroyed later still.
  static inline thread_local bool has_passed = false;
};
thread_local ThreadEnd thread_end;

OwnedGraph capture_graph(cudaStream_t stream, FunctionRef<void()> launches) {
  // In any other mode, a capture would forbid allocating and waiting in every thread of the process.
  TRAINER_CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
  cudaGraph_t graph = nullptr;
  try {
    launches();
  } catch (...) {
    if (succeeded(cudaStreamEndCapture(stream, &graph))) succeeded(cudaGraphDestroy(graph));
    throw;
  }
  TRAINER_CUDA(cudaStreamEndCapture, stream, &graph);
  return OwnedGraph(graph);
}

}  // namespace

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

const Context& context() { return *current_context; }

class CudaBackend::CapturedGraph : public LaunchGraph {
 public:
  CapturedGraph(CudaBackend& backend, Executable executable, const char* name)
      : backend_(backend), executable_(std::move(executable)), name_(name) {}

  void run() override {
    backend_.submit(name_, Progress::kGraphCost,
                    [&] { TRAINER_CUDA(cudaGraphLaunch, executable_.get(), backend_.compute_.get()); });
  }

 private:
  CudaBackend& backend_;
  Executable executable_;  // The runtime keeps it until its queued launches have run.
  const char* name_;
};

CudaBackend::CudaBackend(int index, const Properties& properties)
    : index_(index),
      synchronize_each_(is_switched_on("TRAINER_CUDA_SYNCHRONIZE")),
      cublas_(properties.compute_capability),
      cudnn_(properties.compute_capability),
      context_{properties, compute_.get(), cublas_, cudnn_} {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

void CudaBackend::with_device(const char* what, FunctionRef<void()> body) {
  check_not_forked();
  const std::lock_guard lock(mutex_);
  raise_if_lost();
  try {
    TRAINER_CUDA(cudaSetDevice, index_);
    current_context = &context_;
    body();
  } catch (const StallError&) {
    throw;
  } catch (const DeviceError& error) {
    explain(error, what);
  }
  raise_if_lost();  // A wait may have ended only because a sum was aborted.
}

void CudaBackend::raise_if_lost() {
  if (!lost_.empty()) throw DeviceError(lost_);
  raise_if_abandoned();
}

void CudaBackend::raise_if_abandoned() {
  const char* reason = abandoned_;
  if (reason != nullptr && has_stalled_) throw Stalled<DeviceError>(reason);
  if (reason != nullptr) throw DeviceError(reason);
}

void CudaBackend::abandon(const DeviceError& reason) {
  const std::string_view text = reason.what();
  if (abandoned_ != nullptr) return;
  has_stalled_ = dynamic_cast<const StallError*>(&reason) != nullptr;
  const char* none = nullptr;
  abandoned_.compare_exchange_strong(
      none, intern(text.find(kAdvice) != std::string_view::npos ? text : fmt::format("{} {}", text, kAdvice)));
}

void CudaBackend::check_progress() {
  if (const Seconds limit = default_time_limit(); abandoned_ == nullptr && progress_.has_stalled(limit)) {
    const std::string candidates = progress_.candidates();
    abandon(Stalled<DeviceError>(with_threads(fmt::format(
        "{} has stalled: for {:g} s it has finished none of its work ({}). Check the card with nvidia-smi, or raise "
        "TRAINER_TIME_LIMIT. {}",
        name_, limit.count(), candidates.empty() ? "a copy" : candidates, kAdvice))));
  }
  raise_if_abandoned();
}

cudaError_t CudaBackend::poll(FunctionRef<cudaError_t()> query) {
  constexpr std::chrono::milliseconds kTimeBetweenChecks{10};
  cudaError_t status = cudaSuccess;
  const auto is_over = [&] { return succeeded(status = query()) || status != cudaErrorNotReady; };
  if (!is_over()) {
    const Wait wait("waiting for the GPU", name_);
    while (!poll_until(is_over, deadline_after(kTimeBetweenChecks))) check_progress();
  }
  excuse();
  return status;
}

void CudaBackend::await(cudaEvent_t event) {
  check(poll([event] { return cudaEventQuery(event); }), "cudaEventQuery");
}

void CudaBackend::with_stream(cudaStream_t stream, FunctionRef<void()> body) {
  const auto restore = [this](Context* context) { context->stream = compute_.get(); };
  const std::unique_ptr<Context, decltype(restore)> diverted(&context_, restore);
  diverted->stream = stream;
  body();
}

void CudaBackend::beside(const char* what, FunctionRef<void()> body) {
  with_device(what, [&] {
    has_sums_ = true;
    with_stream(second_.get(), body);
  });
}

void CudaBackend::mark_compute(cudaEvent_t event) {
  with_device("starting a sum", [&] { TRAINER_CUDA(cudaEventRecord, event, compute_.get()); });
}

void CudaBackend::hold_compute_until(cudaEvent_t event) {
  with_device("finishing a sum", [&] { TRAINER_CUDA(cudaStreamWaitEvent, compute_.get(), event, 0); });
}

void CudaBackend::drain_sums() {
  if (has_sums_) check(poll([this] { return cudaStreamQuery(second_.get()); }), "cudaStreamQuery");
}

void CudaBackend::explain(DeviceError error, const char* what) {
  raise_if_abandoned();
  // A kernel's failure comes back from whichever call follows it, and from every call after that.
  const cudaError_t status = poll([this] { return cudaStreamQuery(compute_.get()); });
  if (succeeded(status)) {
    error.add_context(fmt::format("{} on cuda:{}", what, index_));
    throw std::move(error);
  }
  const std::string candidates = progress_.candidates();
  const bool is_exact = synchronize_each_ || candidates.empty();
  lost_ = fmt::format("cuda:{} failed ({}) in {}{}. {}{}", index_, cudaGetErrorString(status),
                      is_exact ? "" : "one of these: ", is_exact ? what : candidates,
                      is_exact ? "" : "Set TRAINER_CUDA_SYNCHRONIZE=1 to find which. ", kAdvice);
  throw DeviceError(lost_);
}

void CudaBackend::drain() {
  check(poll([this] { return cudaStreamQuery(compute_.get()); }), "cudaStreamQuery");
  progress_.finished_up_to(progress_.position());
}

void CudaBackend::raise_fault_if_any() {
  if (!faults_.has_appeared()) return;
  Fault fault;
  with_device("raising an error", [&] {
    drain();  // Whatever was queued after the fault must still find it standing.
    fault = faults_.take();
  });
  fault.raise(fault);
}

void CudaBackend::submit(const char* name, int cost, FunctionRef<void()> queue_work) {
  raise_fault_if_any();
  with_device(name, [&] {
    if (!faults_.knows_thread() && !ThreadEnd::has_passed) thread_end.used[index_] = this;
    faults_.claim(compute_.get());
    queue_work();
    progress_.add(name, cost, compute_.get(), [this](cudaEvent_t event) { await(event); });
    if (synchronize_each_) drain();
  });
  if (synchronize_each_) raise_fault_if_any();
}

int64_t CudaBackend::workspace_bytes(const Kernel& kernel, const Call& call) {
  int64_t bytes = 0;
  if (kernel.workspace != nullptr) with_device("sizing a workspace", [&] { bytes = kernel.workspace(call); });
  return bytes;
}

void CudaBackend::run(const Operation& operation, const Kernel& kernel, Call& call) {
  check_not_forked();
  const std::lock_guard lock(mutex_);
  call.fault = faults_.on_device();
  if (context_.stream == compute_.get())
    return submit(operation.name, Progress::kLaunchCost, [&] { kernel.run(call); });
  captured_names_.push_back(operation.name);
  kernel.run(call);
}

std::unique_ptr<LaunchGraph> CudaBackend::capture(FunctionRef<void()> launches) {
  check_not_forked();
  const std::lock_guard lock(mutex_);
  if (synchronize_each_ || cannot_capture_) return nullptr;
  try {
    return make_graph(launches);
  } catch (const DeviceError& error) {
    if (!lost_.empty() || abandoned_ != nullptr) throw;
    cannot_capture_ = true;
    warn_locally(fmt::format("steps will run kernel by kernel, with the same results but more slowly, because {}",
                             error.what()));
    return nullptr;
  }
}

std::unique_ptr<LaunchGraph> CudaBackend::make_graph(FunctionRef<void()> launches) {
  std::unique_ptr<LaunchGraph> result;
  with_device("capturing a step", [&] {
    captured_names_.clear();
    const OwnedGraph graph = capture_graph(capture_.get(), [&] { with_stream(capture_.get(), launches); });
    cudaGraphExec_t executable = nullptr;
    TRAINER_CUDA(cudaGraphInstantiateWithFlags, &executable, graph.get(), 0);
    result = std::make_unique<CapturedGraph>(*this, Executable(executable),
                                             intern(fmt::format("a replayed step ({})", list_once(captured_names_))));
  });
  return result;
}

void CudaBackend::upload(void* destination, const void* source, int64_t bytes) {
  with_device("an upload", [&] {
    uploads_.send(static_cast<std::byte*>(destination), static_cast<const std::byte*>(source), bytes);
    if (synchronize_each_) drain();
  });
}

void CudaBackend::download(void* destination, const void* source, int64_t bytes) {
  constexpr const char* kWhat = "a download";
  int64_t position = 0;
  Event computed;
  with_device(kWhat, [&] {
    position = progress_.position();
    computed = make_event();
    TRAINER_CUDA(cudaEventRecord, computed.get(), compute_.get());
  });
  // Without the lock, so that other threads go on queueing.
  cudaError_t status = poll([&] { return cudaEventQuery(computed.get()); });
  if (status == cudaSuccess && bytes > 0) {
    status = cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToHost, downloads_.get());
    if (succeeded(status)) status = poll([this] { return cudaStreamQuery(downloads_.get()); });
  }
  with_device(kWhat, [&] {
    check(status, "cudaMemcpyAsync");
    progress_.finished_up_to(position);
  });
  raise_fault_if_any();
}

Seconds CudaBackend::time(FunctionRef<void()> launch) {
  constexpr const char* kWhat = "timing a kernel";
  const auto record = [this](Event& event) {
    with_device(kWhat, [&] {
      cudaEvent_t made = nullptr;
      TRAINER_CUDA(cudaEventCreate, &made);
      event.reset(made);
      TRAINER_CUDA(cudaEventRecord, made, compute_.get());
    });
  };
  Event start;
  Event end;
  {
    check_not_forked();
    const std::lock_guard lock(mutex_);
    if (context_.stream != compute_.get()) return launch(), Seconds::zero();  // A capture runs nothing.
    record(start);
    launch();
    record(end);
  }
  const cudaError_t status = poll([&] { return cudaEventQuery(end.get()); });
  float milliseconds = 0;
  with_device(kWhat, [&] {
    check(status, "cudaEventQuery");
    TRAINER_CUDA(cudaEventElapsedTime, &milliseconds, start.get(), end.get());
  });
  return std::chrono::duration<float, std::milli>(milliseconds);
}

void CudaBackend::finish_thread() noexcept {
  if (is_forked_child) return;
  const std::lock_guard lock(mutex_);
  if (!faults_.knows_thread() || !lost_.empty() || abandoned_ != nullptr) return;
  try {
    with_device("ending a thread", [&] { drain(); });
    raise_fault_if_any();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trainer: a thread ended before it saw this error: %s\n", error.what());
  }
  faults_.leave();
}

std::byte* CudaBackend::reserve(int64_t bytes) {
  DeviceBytes memory;
  with_device("an allocation", [&] {
    drain_sums();
    if (free_bytes() >= bytes + margin_bytes()) memory = try_allocate(bytes);
  });
  return memory.release();
}

void CudaBackend::release(std::byte* memory, int64_t /*bytes*/) noexcept {
  try {
    with_device("freeing memory", [&] {
      drain();  // Queued work may still use it.
      drain_sums();
      TRAINER_CUDA(cudaFree, memory);
    });
  } catch (const DeviceError&) {
    // The device is lost, and its memory with it. The next call says so.
  }
}

void CudaBackend::trim() {
  with_device("freeing memory", [&] {
    drain();
    drain_sums();
    uploads_.trim();
  });
}

int64_t CudaBackend::free_bytes() {
  size_t free = 0;
  size_t total = 0;
  with_device("an allocation", [&] { TRAINER_CUDA(cudaMemGetInfo, &free, &total); });
  return static_cast<int64_t>(free);
}

// NVIDIA's libraries take memory as they load kernels and make graphs, and cannot free our cache to get it.
int64_t CudaBackend::margin_bytes() {
  size_t free = 0;
  size_t total = 0;
  with_device("an allocation", [&] { TRAINER_CUDA(cudaMemGetInfo, &free, &total); });
  return std::min(static_cast<int64_t>(total) / 64, int64_t{64} << 20);
}

}  // namespace trainer::cuda
