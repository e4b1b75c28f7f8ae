// Settings, faults, failures and error codes.
#include "tests/emulator/state.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace emulator {
namespace detail {
namespace {

[[noreturn]] void die(const std::string& message) {
  std::fprintf(stderr, "CUDA emulator: %s\n", message.c_str());
  std::abort();
}

#define FIELD(name) std::pair<std::string_view, std::int64_t Settings::*>(#name, &Settings::name)
constexpr std::array kFields = {FIELD(seed),
                                FIELD(devices),
                                FIELD(memory_bytes),
                                FIELD(foreign_bytes),
                                FIELD(compute_capability),
                                FIELD(oldest_kernel_image),
                                FIELD(multiprocessors),
                                FIELD(shared_memory),
                                FIELD(kernel_timeout),
                                FIELD(driver_version),
                                FIELD(cudnn_version),
                                FIELD(cudnn_cuda_version),
                                FIELD(cudnn_refuses),
                                FIELD(graphs_fail),
                                FIELD(cudnn_sublibrary_missing),
                                FIELD(cudnn_missing),
                                FIELD(cublas_missing),
                                FIELD(nccl_missing),
                                FIELD(nccl_version),
                                FIELD(stall_limit_ms),
                                FIELD(protection_keys),
                                FIELD(fail_allocation),
                                FIELD(fail_launch),
                                FIELD(stall),
                                FIELD(corrupt_transfer)};
#undef FIELD
static_assert(kFields.size() * sizeof(std::int64_t) == sizeof(Settings), "every setting needs a name here");

bool parse_item(std::string_view item, Settings& settings) {
  const std::size_t equals = item.find('=');
  if (equals == std::string_view::npos) return false;
  for (const auto& [name, field] : kFields) {
    if (name != item.substr(0, equals)) continue;
    const auto [end, error] = std::from_chars(item.data() + equals + 1, item.data() + item.size(), settings.*field);
    return error == std::errc() && end == item.data() + item.size();
  }
  return false;
}

Settings settings_from_environment() {
  Settings settings;
  const char* text = std::getenv("CUDA_EMULATOR");
  for (std::string_view rest = text != nullptr ? text : ""; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    if (!parse_item(item, settings)) {
      die("CUDA_EMULATOR has '" + std::string(item) + "', but needs NAME=INTEGER with a name from emulator::Settings");
    }
  }
  return settings;
}

void apply_settings(State& to, const Settings& settings) {
  if (settings.devices < 0 || settings.devices > kMaxDevices) die("the number of devices must be from 0 to 8");
  to.settings = settings;
  to.counters = {};
  to.random = Random(settings.seed);
  to.sticky_errors = {};
  to.countdowns = {settings.fail_allocation, settings.fail_launch, settings.stall, settings.corrupt_transfer};
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

#define TEXT(error, description) \
  ErrorText { error, #error, description }
constexpr std::array kErrorTexts = {
    TEXT(cudaSuccess, "no error"),
    TEXT(cudaErrorInvalidValue, "invalid argument"),
    TEXT(cudaErrorMemoryAllocation, "out of memory"),
    TEXT(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    TEXT(cudaErrorInvalidMemcpyDirection, "invalid copy direction"),
    TEXT(cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"),
    TEXT(cudaErrorInvalidDeviceFunction, "invalid device function"),
    TEXT(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    TEXT(cudaErrorInvalidDevice, "invalid device ordinal"),
    TEXT(cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"),
    TEXT(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    TEXT(cudaErrorIllegalState, "the operation is not allowed in the present state"),
    TEXT(cudaErrorNotReady, "device not ready"),
    TEXT(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    TEXT(cudaErrorLaunchTimeout, "the launch timed out"),
    TEXT(cudaErrorMisalignedAddress, "misaligned address"),
    TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
    TEXT(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    TEXT(cudaErrorStreamCaptureInvalidated, "an earlier error invalidated the capture"),
    TEXT(cudaErrorStreamCaptureMerge, "the operation would merge two captures"),
    TEXT(cudaErrorStreamCaptureUnmatched, "the capture did not begin in this stream"),
    TEXT(cudaErrorStreamCaptureUnjoined, "the capture has work that was not joined"),
    TEXT(cudaErrorStreamCaptureIsolation, "the capture would depend on work outside it"),
    TEXT(cudaErrorCapturedEvent, "the event was last recorded in a capture"),
    TEXT(cudaErrorStreamCaptureWrongThread, "the capture began on another thread")};
#undef TEXT

ErrorText text_of(cudaError_t error) {
  for (const ErrorText& text : kErrorTexts) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

State& state() {
  // Never destroyed: a back end may release its resources from a static destructor.
  static State* const instance = [] {
    auto* made = new State;
    apply_settings(*made, settings_from_environment());
    return made;
  }();
  return *instance;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

int driver_version() {
  const std::int64_t version = state().settings.driver_version;
  return version < 0 ? CUDART_VERSION : static_cast<int>(version);
}

bool strikes(Fault fault) {
  std::int64_t& countdown = state().countdowns[static_cast<int>(fault)];
  return countdown > 0 && --countdown == 0;
}

void fail(const std::string& message, cudaError_t error) {
  if (state().collected_failures == nullptr) die(message + " (seed " + std::to_string(state().settings.seed) + ")");
  *state().collected_failures += message + '\n';
  throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

void require_driver() {
  // A runtime works with any driver of its own major version or later.
  require(driver_version() / 1000 >= CUDART_VERSION / 1000, cudaErrorInsufficientDriver);
  require(state().settings.devices > 0, cudaErrorNoDevice);
}

void require_healthy(int device) {
  const cudaError_t error = state().sticky_errors[device];
  require(error == cudaSuccess, error);
}

cudaError_t driver_api(const std::function<void()>& body) {
  const std::lock_guard lock(state().mutex);
  try {
    require_driver();
    body();
    return cudaSuccess;
  } catch (const cudaError_t& error) {
    return last_error() = error;
  }
}

cudaError_t api(const std::function<void()>& body) {
  return driver_api([&] {
    require_healthy(current_device());
    body();
  });
}

}  // namespace detail

using detail::state;

Settings settings() {
  const std::lock_guard lock(state().mutex);
  return state().settings;
}

void configure(const Settings& settings) {
  const std::lock_guard lock(state().mutex);
  detail::finish_everything();
  detail::apply_settings(state(), settings);
  detail::last_error() = cudaSuccess;
  if (detail::current_device() >= settings.devices) detail::current_device() = 0;
}

void* open_library(const std::string& file, const char* stand_in) {
  const auto lacks = [&](const char* stem, std::int64_t setting) { return setting != 0 && file.starts_with(stem); };
  const Settings now = settings();
  const bool missing = lacks("libcudnn", now.cudnn_missing) || lacks("libcublas", now.cublas_missing) ||
                       lacks("libnccl", now.nccl_missing);
  return dlopen(missing ? ("/dev/null/" + file).c_str() : stand_in, RTLD_NOW | RTLD_LOCAL);
}

void inject(Fault fault, std::int64_t nth) {
  const std::lock_guard lock(state().mutex);
  state().countdowns[static_cast<int>(fault)] = nth;
}

void release_stall() {
  const std::lock_guard lock(state().mutex);
  detail::end_stalls();
}

Counters counters() {
  const std::lock_guard lock(state().mutex);
  return state().counters;
}

void reset_counters() {
  const std::lock_guard lock(state().mutex);
  state().counters = {};
}

std::int64_t allocated_bytes(int device) {
  const std::lock_guard lock(state().mutex);
  return detail::bytes_in_use(device);
}

FailureCollector::FailureCollector() {
  const std::lock_guard lock(state().mutex);
  outer_ = std::exchange(state().collected_failures, &messages_);
}

FailureCollector::~FailureCollector() {
  const std::lock_guard lock(state().mutex);
  state().collected_failures = outer_;
}

std::string FailureCollector::take() {
  const std::lock_guard lock(state().mutex);
  return std::exchange(messages_, {});
}

}  // namespace emulator

using namespace emulator::detail;

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaPeekAtLastError() {
  api([] {});  // Brings back a sticky error.
  return last_error();
}

cudaError_t cudaGetLastError() {
  cudaPeekAtLastError();
  return std::exchange(last_error(), cudaSuccess);
}
