#include "trainer/profiler.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "core/fail.h"
#include "core/timeline.h"
#include "data/atomic_file.h"
#include "models/diagnosis/json_text.h"
#include "trainer/process.h"

namespace trainer {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = ProfileRow::Kind;
using Line = std::vector<std::string>;

constexpr std::array<const char*, 3> kKindNames{"forward", "backward", "wait"};
static_assert(static_cast<int>(Kind::Backward) == static_cast<int>(TimeSpan::Kind::Backward) &&
              static_cast<int>(Kind::Wait) == static_cast<int>(TimeSpan::Kind::Wait));

/// A layer's name is the user's, and must neither steer the terminal nor widen every line without end.
std::string shown(std::string name) {
  constexpr size_t kMostLetters = 80;
  name = fmt::format("{:.{}}", name, kMostLetters);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return name.empty() ? "-" : name;
}

std::string milliseconds(double seconds) { return fmt::format("{:.2f}", seconds * 1e3); }

/// The first `texts` columns are set to the left, and the numbers after them to the right.
std::string lay_out(const std::vector<Line>& lines, size_t texts) {
  std::vector<size_t> widths(lines.front().size());
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i)
      text += i < texts ? fmt::format("{:<{}}", line[i], widths[i] + 2) : fmt::format("{:>{}}", line[i], widths[i] + 2);
    text += '\n';
  }
  return text;
}

std::string share(double seconds, double total) {
  return fmt::format("{:.1f}%", total > 0 ? 100 * seconds / total : 0);
}

std::string table_of_layers(const std::vector<ProfileRow>& rows, double total) {
  std::map<std::string, std::array<double, 2>> passes;
  for (const ProfileRow& row : rows) {
    if (row.kind != Kind::Wait) passes[row.layer][static_cast<int>(row.kind)] += row.seconds;
  }
  std::multimap<double, Line, std::greater<>> by_time;
  for (const auto& [layer, seconds] : passes) {
    const double both = seconds[0] + seconds[1];
    by_time.insert({both, {shown(layer), milliseconds(seconds[0]), milliseconds(seconds[1]), share(both, total)}});
  }
  std::vector<Line> lines{{"Layer", "Forward ms", "Backward ms", "Share"}};
  for (const auto& [seconds, line] : by_time) lines.push_back(line);
  return lay_out(lines, 1);
}

std::string table_of_operations(std::span<const ProfileRow> rows, double total) {
  std::vector<Line> lines{{"Layer", "Operation", "Pass", "Device", "Calls", "Total ms", "Each us", "Share"}};
  for (const auto& [layer, operation, kind, device, calls, seconds] : rows) {
    const bool waits = kind == Kind::Wait;
    lines.push_back({shown(layer), shown(operation), waits ? "-" : kKindNames[static_cast<int>(kind)],
                     waits ? "-" : to_string(device), std::to_string(calls), milliseconds(seconds),
                     fmt::format("{:.1f}", seconds * 1e6 / static_cast<double>(calls)), share(seconds, total)});
  }
  return lay_out(lines, 4);
}

/// To the nanosecond, so that it prints in few digits.
double microseconds(Seconds time) { return std::round(time.count() * 1e9) / 1e3; }

}  // namespace

class Profiler::Recording final : public Timeline {
 public:
  explicit Recording(int64_t most) : most_events(most) {}

  void add(const TimeSpan& span) noexcept override {
    try {
      Total& total = totals[{span.layer, span.name, span.kind, span.device.kind, span.device.index}];
      ++total.calls;
      total.time += span.own_length;
      if (std::ssize(events) < most_events) return events.push_back(span);
    } catch (const std::bad_alloc&) {
      // It is counted as left out.
    }
    ++left_out;
  }

  Json event_of(const TimeSpan& span, int process) const {
    Json arguments = Json::object();
    if (span.layer != nullptr) arguments["layer"] = span.layer;
    if (span.kind != TimeSpan::Kind::Wait) arguments["device"] = to_string(span.device);
    if (span.replica >= 0) arguments["replica"] = span.replica;
    return {{"name", span.layer != nullptr ? fmt::format("{}: {}", span.layer, span.name) : span.name},
            {"cat", kKindNames[static_cast<int>(span.kind)]},
            {"ph", "X"},
            {"ts", microseconds(std::max(span.start, start) - start)},
            {"dur", microseconds(span.length)},
            {"pid", process},
            {"tid", span.thread},
            {"args", arguments}};
  }

  struct Total {
    int64_t calls = 0;
    Seconds time{};
  };

  const int64_t most_events;
  const Clock::time_point start = Clock::now();
  std::optional<Seconds> length;
  std::map<std::tuple<const char*, const char*, TimeSpan::Kind, Device::Kind, int>, Total> totals;
  std::deque<TimeSpan> events;
  int64_t left_out = 0;
};

Profiler::Profiler(const ProfilerOptions& options) : recording_(std::make_unique<Recording>(options.most_events)) {
  if (options.most_events < 0)
    fail<UsageError>("Profiler: most_events is {}, but must be 0 or more", options.most_events);
  if (!recording_->switch_on()) fail<UsageError>("Profiler: another is running. Stop that one first.");
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() {
  recording_->switch_off();
  if (!recording_->length) recording_->length = Clock::now() - recording_->start;
}

std::vector<ProfileRow> Profiler::rows() {
  stop();
  // Equal texts may lie at several addresses.
  std::map<std::tuple<std::string, std::string, Kind, std::string>, ProfileRow> merged;
  for (const auto& [key, total] : recording_->totals) {
    const auto& [layer, name, kind, device_kind, index] = key;
    const ProfileRow empty{layer != nullptr ? layer : "", name, static_cast<Kind>(kind), {device_kind, index}};
    ProfileRow& row = merged.insert({{empty.layer, name, empty.kind, to_string(empty.device)}, empty}).first->second;
    row.calls += total.calls;
    row.seconds += total.time.count();
  }
  std::vector<ProfileRow> rows;
  rows.reserve(merged.size());
  for (auto& [key, row] : merged) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

std::string Profiler::table(int64_t most_rows) {
  const std::vector<ProfileRow> all = rows();
  double total = 0;
  for (const ProfileRow& row : all) total += row.seconds;
  const int64_t count = std::clamp<int64_t>(most_rows, 0, std::ssize(all));
  std::string text =
      fmt::format("{}\n{}", table_of_layers(all, total), table_of_operations(std::span(all).first(count), total));
  if (count < std::ssize(all)) text += fmt::format("... and {} shorter ones\n", std::ssize(all) - count);
  text += fmt::format("\nKernels and waits took {} ms in all threads together, within {} ms.", milliseconds(total),
                      milliseconds(recording_->length->count()));
  if (recording_->left_out > 0)
    text += fmt::format(" The trace has the first {}, and lacks {}.", recording_->events.size(), recording_->left_out);
  return text;
}

void Profiler::save_trace(const std::string& path) try {
  constexpr size_t kPieceBytes = 1 << 20;
  stop();
  if (process_rank() != 0) return;
  AtomicFile file(path);
  const int process = getpid();
  const auto naming = [process](const char* what, int thread, const char* name) {
    return json_text({{"name", what}, {"ph", "M"}, {"pid", process}, {"tid", thread}, {"args", {{"name", name}}}});
  };
  // Event by event, since the whole as one object would take gigabytes.
  std::string text = fmt::format("{{\"eventsLeftOut\":{},\"traceEvents\":[\n{}", recording_->left_out,
                                 naming("process_name", process, "libtrainer"));
  std::set<int> named;
  for (const TimeSpan& span : recording_->events) {
    if (named.insert(span.thread).second && span.role != nullptr)
      text += ",\n" + naming("thread_name", span.thread, span.role);
    text += ",\n" + json_text(recording_->event_of(span, process));
    if (text.size() >= kPieceBytes) file.append(std::exchange(text, {}));
  }
  file.append(text + "\n]}\n");
  file.commit();
} catch (Error& error) {
  error.add_context(fmt::format("save_trace: '{}'", path));
  throw;
}

}  // namespace trainer
