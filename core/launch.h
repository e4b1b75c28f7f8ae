#pragma once

#include <span>

#include "core/backend.h"
#include "core/kernel.h"
#include "core/origin.h"
#include "core/tensor_state.h"

namespace trainer {

/// Runs an operation's kernel on the device of its outputs, or adds it to this thread's recording. An undefined tensor
/// is an absent operand. A tensor that is updated in place is listed as an output.
void launch(const Operation& operation, std::span<const std::byte> attributes, TensorList inputs, TensorList outputs);

template <Attributes Op>
void launch(const Op& attributes, TensorList inputs, TensorList outputs) {
  static const Operation& named = operation(Op::kName);
  launch(named, std::as_bytes(std::span(&attributes, 1)), inputs, outputs);
}

/// The launch gate: every kernel, eager or replayed, starts here.
void start_kernel(Backend& backend, const Operation& operation, const Kernel& kernel, Call& call, Origin origin = {});

/// Throws if the operation has no kernel for the backend.
const Kernel& choose_kernel(Backend& backend, const Operation& operation);

/// The layout of a tensor, without its address.
View describe(const Tensor& tensor);

/// Sees each launch of this thread while it exists, but for its own. Compiled steps run as plain code meanwhile.
class LaunchObserver {
 public:
  /// Hides launches from the observer until the scope ends.
  class Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    LaunchObserver* paused_;
  };

  LaunchObserver();
  virtual ~LaunchObserver();
  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;

  static LaunchObserver* current();

  virtual void before(const Operation& operation, TensorList inputs) = 0;
  virtual void after(const Operation& operation, TensorList outputs) = 0;

 private:
  LaunchObserver* outer_;
};

}  // namespace trainer
