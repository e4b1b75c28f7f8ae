#pragma once

#include "core/backend.h"
#include "core/recorder.h"

namespace trainer {

/// Waits for this thread's work on the current device, and raises its fault if there is one. It allocates nothing.
inline void wait_for_device() {
  Recorder::interrupt();
  backend(current_device()).download(nullptr, nullptr, 0);
}

}  // namespace trainer
