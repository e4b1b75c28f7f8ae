// The emulator's internals. One lock guards all of it, and device work runs under that lock on whichever host thread
// needs the result. Inside, an error is thrown as a cudaError_t, and api() turns it into a return value.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tests/emulator/control.h"
#include "tests/emulator/support.h"

namespace emulator::detail {

inline constexpr int kMaxDevices = 8;

// state.cpp

struct State {
  std::mutex mutex;
  std::condition_variable_any stall_released;
  Settings settings;
  Counters counters;
  Random random;
  std::array<cudaError_t, kMaxDevices> sticky_errors{};
  std::array<std::int64_t, 7> countdowns{};  // By Fault.
  std::string* collected_failures = nullptr;
};

State& state();
int& current_device();
cudaError_t& last_error();
int driver_version();

/// Counts one operation against an armed fault, and says whether this is the one.
bool strikes(Fault fault);

/// Reports a misuse. Aborts, or throws `error` if a FailureCollector exists.
[[noreturn]] void fail(const std::string& message, cudaError_t error = cudaErrorInvalidValue);

inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

void require_driver();
void require_healthy(int device);

/// Runs the body of a call that needs a driver but no context.
cudaError_t driver_api(const std::function<void()>& body);

/// Runs the body of a call that also needs the current device to be healthy.
cudaError_t api(const std::function<void()>& body);

// devices.cpp

int shared_memory_opt_in_bytes();

// memory.cpp

/// Fails unless `bytes` bytes at `pointer` are aligned and lie in one allocation that `device` can reach.
void require_reachable(const void* pointer, std::size_t bytes, std::size_t alignment, int device, const char* what);

/// Lets the calling thread touch the memory of the devices whose bits are set, and of no others.
void open_devices(unsigned devices);

std::int64_t bytes_in_use(int device);

// scheduler.cpp

struct Work {
  enum class Kind { Kernel, Copy, Fill, Exchange };
  Kind kind = Kind::Kernel;
  std::function<void(bool corrupt)> run;
  std::vector<const void*> pointers = {};  // Checked again before each run, because a graph can outlive them.
  unsigned other_devices = 0;              // The ends of a copy need not be on the stream's device.
  std::function<bool()> can_run = {};      // For work that waits on something outside the streams.
};

struct Node;

/// The nodes that must finish before some point in a stream is reached.
using Frontier = std::vector<std::shared_ptr<Node>>;

struct Node {
  std::shared_ptr<const Work> work;
  int device = 0;
  Frontier after;
  std::uint64_t sequence = 0;  // Order of issue. In a captured graph, the index of the node.
  bool done = false;
  bool fails = false;
  bool stalls = false;
  bool corrupts = false;
};

void merge(Frontier& into, const Frontier& other);
bool reached(const Frontier& frontier);
std::shared_ptr<Node> schedule(std::shared_ptr<const Work> work, int device, Frontier after);

/// Runs what the frontier needs, as far as a stall allows. Says whether it was reached.
bool advance(const Frontier& frontier);

/// Blocks until the frontier is reached. Drops the lock while it waits on a stall.
void wait_for(Frontier frontier);
void wait_for_device(int device);
void end_stalls();
void finish_everything();

// streams.cpp

/// Checks the handle and returns the stream's device.
int stream_device(cudaStream_t stream);
bool is_capturing(cudaStream_t stream);
/// What the next work in the stream will wait for.
Frontier& stream_frontier(cudaStream_t stream);

/// Queues the work, or adds it to the graph being captured.
void enqueue(cudaStream_t stream, Work work);

/// For calls that allocate or wait: invalidates each capture that forbids them on this thread, and throws if any does.
void forbid_during_capture();

}  // namespace emulator::detail
