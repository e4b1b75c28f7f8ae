#include "core/bands.h"

#include <chrono>
#include <numeric>

#include "core/parallel.h"
#include "core/timeline.h"

namespace trainer {
namespace {

using Clock = std::chrono::steady_clock;

const Bands& bands_of(const Call& call) { return **static_cast<const Bands* const*>(call.attributes); }

/// `seconds`, unless null, gains each member's time.
void run_band(const Call& whole, int64_t band, std::byte* share, Seconds* seconds) {
  const Bands& bands = bands_of(whole);
  const int64_t first = band * bands.band_parts;
  Bands::Views views;
  for (const Bands::Member& member : bands.members) {
    Call call = bands.call_of(member, std::min(bands.band_parts, bands.parts - first), views);
    call.workspace = share + member.workspace_offset;
    for (size_t i = 0; i < member.operands.size(); ++i) {
      const auto& [view, is_cut, source, offset] = member.operands[i];
      if (!view.present) continue;
      const int64_t skipped = is_cut ? view.shape[0] / bands.parts * first * view.strides[0] : 0;
      views[i].data =
          source < 0 ? share + offset : whole.inputs[source].as<std::byte>() + skipped * element_size(view.dtype);
    }
    const Clock::time_point start = seconds != nullptr ? Clock::now() : Clock::time_point();
    member.kernel->run(call);
    if (seconds != nullptr) *seconds++ += Clock::now() - start;
  }
}

/// A profile shows the members one after another, each with its share of the time since `start`.
void report_members(const Bands& bands, Clock::time_point start, const std::vector<Seconds>& seconds) {
  const double scale = (Clock::now() - start) / std::accumulate(seconds.begin(), seconds.end(), Seconds(1e-12));
  for (size_t i = 0; i < bands.members.size(); ++i) {
    Seconds length{};
    for (int worker = 0; worker < bands.workers; ++worker) length += scale * seconds[worker * bands.members.size() + i];
    Stopwatch(kernel_span(bands.members[i].operation->name, bands.members[i].origin)).set_times(start, length);
    start += std::chrono::duration_cast<Clock::duration>(length);
  }
}

void run(const Call& call) {
  const Bands& bands = bands_of(call);
  std::vector<Seconds> seconds(Timeline::is_on() ? bands.workers * bands.members.size() : 0);
  const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
  parallel_for(bands.workers, divide_up(bands.parts, bands.band_parts), [&](int64_t band, int worker) {
    run_band(call, band, call.workspace + worker * bands.share_bytes,
             seconds.empty() ? nullptr : &seconds[worker * bands.members.size()]);
  });
  if (!seconds.empty()) report_members(bands, start, seconds);
}

int64_t workspace(const Call& call) { return bands_of(call).workers * bands_of(call).share_bytes; }

}  // namespace

const Operation& Bands::launched_as() {
  static constexpr Kernel kKernel{run, workspace};
  static constexpr Operation kOperation{"bands", {kKernel, kKernel, kKernel}};
  return kOperation;
}

Call Bands::call_of(const Member& member, int64_t count, Views& views) const {
  const std::span<View> used = std::span(views).first(member.operands.size());
  for (size_t i = 0; i < used.size(); ++i) {
    used[i] = member.operands[i].view;
    if (member.operands[i].is_cut) used[i].shape[0] = used[i].shape[0] / parts * count;
  }
  return {.inputs = used.first(member.inputs),
          .outputs = used.subspan(member.inputs),
          .attributes = member.attributes.data(),
          .determinism = determinism};
}

}  // namespace trainer
