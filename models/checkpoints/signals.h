#pragma once

namespace trainer {

/// While one exists, a first SIGINT or SIGTERM is only noted, and a second ends the process. One that the process
/// ignores, as a shell's background job does SIGINT, stays ignored.
class StopSignals {
 public:
  StopSignals();
  /// The last to go restores the earlier handlers, and passes on to them a signal that nobody has taken.
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// The signal's number, or 0. The caller must then stop.
  static int take();
};

}  // namespace trainer
