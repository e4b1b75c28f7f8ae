// What the cuBLAS, cuDNN and NCCL stand-ins share. Each throws its own status type, beside the runtime's cudaError_t.
#pragma once

#include <map>

#include "tests/emulator/state.h"

namespace emulator::detail {

template <class Status>
void expect(bool condition, Status otherwise) {
  if (!condition) throw otherwise;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

/// Runs the body of a library call. An error of the runtime becomes `on_cuda_error`, and not the caller's last
/// error, because each of NVIDIA's libraries has its own copy of the runtime.
template <class Status>
Status vendor_api(Status on_cuda_error, const std::function<void()>& body) {
  try {
    const cudaError_t before = last_error();
    const cudaError_t error = api(body);
    last_error() = before;
    return error == cudaSuccess ? Status{} : on_cuda_error;
  } catch (const Status& status) {
    return status;
  }
}

/// The live handles of one library. A `Context` has a `device` and a `stream`.
template <class Context>
class Handles {
 public:
  static Context* create() {
    forbid_during_capture();  // The real call allocates.
    auto made = std::make_unique<Context>();
    Context* handle = made.get();
    live()[handle] = std::move(made);
    return handle;
  }

  static void destroy(Context* handle) {
    forbid_during_capture();
    wait_for_device(checked(handle).device);
    live().erase(handle);
  }

  static Context& checked(Context* handle) {
    if (!live().contains(handle)) fail("a cuBLAS or cuDNN handle was never created, or is already destroyed");
    return *handle;
  }

  /// For calls that queue work: the handle and its stream must belong to the current device.
  static Context& ready(Context* handle) {
    if (checked(handle).device != current_device() || stream_device(handle->stream) != handle->device) {
      fail("a cuBLAS or cuDNN handle, its stream and the current device do not agree");
    }
    return *handle;
  }

 private:
  static auto& live() {
    static auto& handles = *new std::map<const Context*, std::unique_ptr<Context>>;
    return handles;
  }
};

/// Checks an operand on the current device, and has it checked again when the work runs.
inline void add_operand(Work& work, const void* pointer, std::size_t bytes, std::size_t alignment, const char* what) {
  require_reachable(pointer, bytes, alignment, current_device(), what);
  work.pointers.push_back(pointer);
}

}  // namespace emulator::detail
