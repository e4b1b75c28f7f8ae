#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "trainer/device.h"

namespace trainer {

struct ProfilerOptions {
  /// The trace keeps the first so many kernels and waits, at about 70 bytes each. The table counts them all.
  int64_t most_events = 500'000;
};

/// The calls of one operation for one layer, or one kind of wait, in all threads together.
struct ProfileRow {
  enum class Kind : uint8_t { Forward, Backward, Wait };

  std::string layer;      ///< Such as "Dense 'last'", a loss or the optimizer. Empty for other code and for waits.
  std::string operation;  ///< Such as "matmul" or "waiting for data".
  Kind kind = Kind::Forward;
  Device device;
  int64_t calls = 0;
  double seconds = 0;  ///< Without the kernels and waits within it.
};

/// Times every kernel and every wait of the process, from its construction until `stop`. It changes no result. A GPU
/// meanwhile runs one kernel at a time and no graphs, so its kernels' times hold but its steps are slower.
class Profiler {
 public:
  /// Throws a UsageError while another is running.
  explicit Profiler(const ProfilerOptions& options = {});
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Each of the calls below stops it too.
  void stop();

  /// The longest first.
  std::vector<ProfileRow> rows();
  /// The time of each layer, and then the longest `most_rows` operations and waits.
  std::string table(int64_t most_rows = 30);
  /// Writes Chrome's trace format, which ui.perfetto.dev opens. Under an MPI launcher only rank 0 does.
  void save_trace(const std::string& path);

 private:
  class Recording;
  std::unique_ptr<Recording> recording_;
};

}  // namespace trainer
