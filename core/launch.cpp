#include "core/launch.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <optional>
#include <utility>

#include "core/activity.h"
#include "core/cuda_loader.h"
#include "core/fail.h"
#include "core/recorder.h"
#include "core/replica.h"

namespace trainer {
namespace {

thread_local Origin current_origin;
thread_local LaunchObserver* current_observer = nullptr;

Device device_of(const Operation& operation, TensorList outputs) {
  std::optional<Device> device;
  for (const Tensor& output : outputs) {
    if (!output.defined()) continue;
    if (device && *device != output.device()) {
      fail<UsageError>("{}: it writes tensors on both {} and {}", operation.name, *device, output.device());
    }
    device = output.device();
  }
  return device ? *device : current_device();
}

void count_writes(TensorList outputs) {
  for (const Tensor& output : outputs) {
    if (output.defined()) ++output.state().storage->version;
  }
}

void run_now(Device device, const Operation& operation, const void* attributes, TensorList inputs, TensorList outputs) {
  Backend& queue = backend(device);
  const Kernel& kernel = choose_kernel(queue, operation);

  alignas(View) std::array<std::byte, 16 * sizeof(View)> room;  // Most launches need no heap.
  std::pmr::monotonic_buffer_resource resource(room.data(), room.size());
  std::pmr::vector<View> views(&resource);
  views.reserve(inputs.size() + outputs.size());
  for (const TensorList tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      View& view = views.emplace_back(describe(tensor));
      if (view.present) view.data = tensor.state().storage->data() + tensor.state().offset * element_size(view.dtype);
    }
  }
  Call call{.inputs = std::span(views).first(inputs.size()),
            .outputs = std::span(views).last(outputs.size()),
            .attributes = attributes,
            .workers = queue.workers(),
            .determinism = determinism()};

  Storage workspace(device, queue.workspace_bytes(kernel, call));
  if (workspace.bytes() > 0) workspace.allocate();
  call.workspace = workspace.data();
  start_kernel(queue, operation, kernel, call, current_origin);
}

}  // namespace

void launch(const Operation& operation, std::span<const std::byte> attributes, TensorList inputs, TensorList outputs) {
  if (Replica* replica = Replica::current();
      replica != nullptr &&
      std::any_of(outputs.begin(), outputs.end(), [&](const Tensor& x) { return replica->shares(x); })) {
    return replica->write_shared([&](int part, int /*parts*/) {
      part == 0 ? launch(operation, attributes, inputs, outputs) : count_writes(outputs);
    });
  }
  if (LaunchObserver* observer = current_observer) {
    const LaunchObserver::Pause pause;
    observer->before(operation, inputs);
    launch(operation, attributes, inputs, outputs);
    return observer->after(operation, outputs);
  }
  const Device device = device_of(operation, outputs);
  std::vector<Tensor> moved;
  if (std::any_of(inputs.begin(), inputs.end(), [&](const Tensor& x) { return x.defined() && x.device() != device; })) {
    for (const Tensor& input : inputs) moved.push_back(input.defined() ? input.detach().to(device) : input);
    inputs = moved;
  }
  Recorder* recorder = Recorder::current();
  if (recorder == nullptr || !recorder->only_lists()) count_writes(outputs);
  if (recorder != nullptr) {
    if (recorder->device() == device) return recorder->add_launch(operation, attributes, inputs, outputs);
    Recorder::interrupt();
  }
  run_now(device, operation, attributes.data(), inputs, outputs);
}

void start_kernel(Backend& backend, const Operation& operation, const Kernel& kernel, Call& call, Origin origin) {
  const RunningKernel running(operation.name, origin.subject);
  const auto start = [&] { kernel.is_collective ? kernel.run(call) : backend.run(operation, kernel, call); };
  if (!Timeline::is_on()) return start();

  // A collective's time is the host's.
  const bool is_on_gpu = backend.target() == Target::Cuda && !kernel.is_collective;
  Stopwatch stopwatch(
      kernel_span(operation.name, origin, is_on_gpu ? cuda_module().device_of(backend) : Device::cpu()));
  is_on_gpu ? stopwatch.set_length(cuda_module().time(backend, start)) : start();
}

const Kernel& choose_kernel(Backend& backend, const Operation& operation) {
  const Kernel& kernel = operation.kernel(backend.target());
  if (kernel.run == nullptr) fail<DeviceError>("{}: this device has no kernel for it", operation.name);
  return kernel;
}

View describe(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorState& state = tensor.state();
  return {.shape = state.shape, .strides = state.strides, .dtype = state.dtype, .present = true};
}

SubjectScope::SubjectScope(Origin origin) : outer_(std::exchange(current_origin, origin)) {}
SubjectScope::~SubjectScope() { current_origin = outer_; }
Origin SubjectScope::origin() { return current_origin; }

LaunchObserver::LaunchObserver() : outer_(std::exchange(current_observer, this)) {}
LaunchObserver::~LaunchObserver() { current_observer = outer_; }
LaunchObserver* LaunchObserver::current() { return current_observer; }

LaunchObserver::Pause::Pause() : paused_(std::exchange(current_observer, nullptr)) {}
LaunchObserver::Pause::~Pause() { current_observer = paused_; }

}  // namespace trainer
