#include "models/training/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

namespace trainer {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr int64_t kBarWidth = 20;
constexpr const char* kClearLine = "\r\x1b[K";

std::string duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return whole >= 1 ? fmt::format("{:.1f}s", seconds) : fmt::format("{:.1f}ms", seconds * 1e3);
}

std::string bar(int64_t done, int64_t steps, double seconds) {
  const double left = seconds * static_cast<double>(steps - done) / static_cast<double>(done);
  return fmt::format("{}/{} [{:.<{}}]  ETA {}", done, steps, std::string(kBarWidth * done / steps, '='), kBarWidth,
                     duration(left));
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(bool verbose, int64_t epoch, int64_t epochs, std::optional<int64_t> steps, double earlier_seconds)
    : verbose_(verbose),
      has_bar_(verbose && isatty(STDERR_FILENO) != 0),
      heading_(fmt::format("Epoch {}/{}", epoch, epochs)),
      steps_(steps),
      earlier_seconds_(earlier_seconds) {}

Progress::~Progress() { clear(); }

double Progress::seconds() const {
  return earlier_seconds_ + std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::advance(int64_t steps_done, FunctionRef<Logs()> logs) {
  if (!has_bar_ || seconds() < drawn_at_ + kRedrawSeconds) return;
  const std::string figures = to_string(logs());  // First, because it waits for the device.
  drawn_at_ = seconds();
  const std::string line =
      fmt::format("{}  {}  {}", heading_,
                  steps_ ? bar(steps_done, *steps_, drawn_at_) : fmt::format("{} steps", steps_done), figures);
  // A line that wrapped could not be overwritten.
  std::fputs((kClearLine + line.substr(0, terminal_columns() - 1)).c_str(), stderr);
}

void Progress::finish(const Epoch& epoch) {
  clear();
  if (!verbose_) return;
  std::fputs(fmt::format("{}  {} steps{}  {}  {}\n", heading_, epoch.steps,
                         epoch.skipped > 0 ? fmt::format(" ({} skipped)", epoch.skipped) : "", duration(epoch.seconds),
                         to_string(epoch.logs))
                 .c_str(),
             stderr);
}

void Progress::clear() {
  if (drawn_at_ > 0) std::fputs(kClearLine, stderr);
  drawn_at_ = 0;
}

}  // namespace trainer
