// Finds the launches of a recording that can run in bands, and lays out what a band keeps to itself.

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "core/arena.h"
#include "core/arithmetic.h"
#include "core/bands.h"
#include "core/launch.h"
#include "core/recording.h"

namespace trainer {
namespace {

// A launch's operands for one band should stay in the second cache beside those of its neighbours, and at worst in the
// third.
constexpr int64_t kBandBytes = 192 << 10;
constexpr int64_t kMostPartBytes = 8 << 20;
// Less than this in all launches together is not worth another thread.
constexpr int64_t kWorkerBytes = 64 << 10;
// A smaller launch gains nothing, and its few rows would make the bands coarse.
constexpr int64_t kLeastLaunchBytes = 8 << 10;

using Launch = Recording::Launch;

/// Of operands that have one shape, as long as each lies so in memory. A batch of one image then has many rows.
void join_leading_axes(std::vector<Bands::Operand>& operands) {
  const auto can_join = [](const Bands::Operand& operand) {
    const auto& [data, shape, strides, dtype, present] = operand.view;
    return shape.rank() > 1 && (shape[0] == 1 || shape[1] == 1 || strides[0] == shape[1] * strides[1]);
  };
  while (std::all_of(operands.begin(), operands.end(), can_join)) {
    for (Bands::Operand& operand : operands) {
      auto& [data, shape, strides, dtype, present] = operand.view;
      strides = strides.slice(1).with(0, strides[shape[1] == 1 ? 0 : 1]);
      shape = shape.slice(1).with(0, shape[0] * shape[1]);
    }
  }
}

/// Whether row i of n lies within the i-th n-th of its buffer. A band of any such view is the same stretch of it.
bool is_in_slabs(const View& view, int64_t byte_offset, int64_t buffer_bytes) {
  const int64_t size = element_size(view.dtype);
  int64_t end = byte_offset + size;
  for (int axis = 1; axis < view.shape.rank(); ++axis) {
    if (view.strides[axis] < 0) return false;
    end += (view.shape[axis] - 1) * view.strides[axis] * size;
  }
  return end <= view.strides[0] * size && view.shape[0] * view.strides[0] * size == buffer_bytes;
}

/// A launch that can be cut.
struct Candidate {
  Launch launch;
  std::vector<Bands::Operand> operands;
  std::vector<bool> in_slabs;
  int64_t parts = 0;
  int64_t bytes = 0;  // Of the operands that are cut.
};

std::optional<Candidate> candidate_of(const Launch& launch, const Recording& recording) {
  const Kernel& kernel = choose_kernel(cpu_backend(), *launch.operation);
  if (kernel.row_cut == nullptr || launch.operands.size() > Bands::kMostOperands) return std::nullopt;
  std::vector<View> views;
  const RowCut cut = kernel.row_cut(call_of(launch, launch.attributes.data(), 1, views));
  if (cut.kind == RowCut::Kind::None) return std::nullopt;

  Candidate found;
  for (size_t i = 0; i < views.size(); ++i) found.operands.push_back({views[i], views[i].present && !cut.is_whole(i)});
  if (cut.kind == RowCut::Kind::Elements) join_leading_axes(found.operands);
  for (size_t i = 0; i < views.size(); ++i) {
    const auto& [view, is_cut, source, offset] = found.operands[i];
    found.in_slabs.push_back(false);
    if (!is_cut) continue;
    if (view.shape.rank() == 0 || view.shape.elements() == 0) return std::nullopt;
    const Recording::Buffer& buffer = recording.buffers[launch.operands[i].buffer];
    found.in_slabs[i] = is_in_slabs(view, launch.operands[i].byte_offset, buffer.bytes);
    // What lasts beyond the step must be written in its turn, in case a later launch faults.
    const bool ends_with_step = buffer.made_here && (buffer.storage.expired() || buffer.is_result);
    if (i >= launch.inputs && !(found.in_slabs[i] && ends_with_step)) return std::nullopt;
    found.parts = std::gcd(found.parts, view.shape[0]);
    found.bytes += view.shape.elements() * element_size(view.dtype);
  }
  if (found.bytes < kLeastLaunchBytes) return std::nullopt;
  found.launch = launch;
  return found;
}

/// What decides the bands of some launches.
struct Extent {
  Extent with(const Candidate& more) const {
    return {std::gcd(parts, more.parts), bytes + more.bytes, std::max(widest, more.bytes)};
  }
  int64_t workers() const { return std::clamp<int64_t>(bytes / kWorkerBytes, 1, cpu_backend().workers()); }
  /// Whether the parts are small enough for the caches, and keep the threads busy for three quarters of the time.
  bool divides_well() const {
    return parts > 1 && widest / parts <= kMostPartBytes && 4 * parts >= 3 * round_up(parts, workers());
  }
  int64_t band_parts() const {
    int64_t size = divide_up(parts, round_up(divide_up(widest, kBandBytes), workers()));
    if (size >= 256) return round_up(size, 16);  // Parts may be single elements.
    while (7 * round_up(parts, size * workers()) > 8 * round_up(parts, workers())) --size;  // Even shares.
    return size;
  }

  int64_t parts = 0;
  int64_t bytes = 0;
  int64_t widest = 0;
};

class Group {
 public:
  bool is_empty() const { return members_.empty(); }

  bool accepts(const Candidate& next) const {
    for (size_t i = 0; i < next.operands.size(); ++i) {
      const Use* use = conflict_with(next.launch, i);
      if (use != nullptr && !(use->in_slabs && next.in_slabs[i])) return false;
    }
    return extent_.with(next).divides_well();
  }

  /// Whether a later launch may run before the group.
  bool lets_pass(const Launch& launch, const Recording& recording) const {
    for (size_t i = 0; i < launch.operands.size(); ++i) {
      if (conflict_with(launch, i) != nullptr) return false;
      // Borrowed memory may be that of another buffer too.
      const int buffer = launch.operands[i].buffer;
      const Storage* written = i >= launch.inputs && buffer >= 0 ? recording.buffers[buffer].held.get() : nullptr;
      if (written != nullptr && written->is_borrowed()) return false;
    }
    return !choose_kernel(cpu_backend(), *launch.operation).is_collective;
  }

  void add(Candidate next) {
    for (size_t i = 0; i < next.operands.size(); ++i) {
      if (next.launch.operands[i].buffer < 0) continue;
      Use& use = uses_[next.launch.operands[i].buffer];
      if (use.count++ == 0) use.first = std::ssize(members_);
      use.last = std::ssize(members_);
      use.is_written = use.is_written || i >= next.launch.inputs;
      use.in_slabs = use.in_slabs && next.in_slabs[i];
    }
    extent_ = extent_.with(next);
    members_.push_back(std::move(next));
  }

  /// Adds its launches to the recording's. `counts`: how often each buffer is an operand in the whole of it.
  void finish(Recording& recording, const std::vector<int64_t>& counts) {
    if (members_.size() > 1 && extent_.band_parts() < extent_.parts) {
      recording.launches.push_back(fused(recording, counts));
    } else {
      for (Candidate& member : members_) recording.launches.push_back(std::move(member.launch));
    }
    *this = Group();
  }

 private:
  struct Use {
    int64_t count = 0;
    int64_t first = 0;
    int64_t last = 0;
    bool is_written = false;
    bool in_slabs = true;
  };

  /// The group's use of an operand's buffer, if either side writes it.
  const Use* conflict_with(const Launch& launch, size_t operand) const {
    const auto found = uses_.find(launch.operands[operand].buffer);
    return found != uses_.end() && (found->second.is_written || operand >= launch.inputs) ? &found->second : nullptr;
  }

  Launch fused(const Recording& recording, const std::vector<int64_t>& counts) const {
    const auto bands = std::make_shared<Bands>();
    bands->parts = extent_.parts;
    bands->band_parts = extent_.band_parts();
    bands->workers = static_cast<int>(std::min(extent_.workers(), divide_up(bands->parts, bands->band_parts)));
    const auto address = std::bit_cast<std::array<std::byte, sizeof(void*)>>(bands.get());
    Launch whole{&Bands::launched_as(), {address.begin(), address.end()}, {}, 0, members_[0].launch.origin, bands};

    std::vector<Lifetime> lifetimes;  // Each member's workspace, and then the buffers that nothing else uses.
    for (const Candidate& member : members_) {
      const Launch& launch = member.launch;
      bands->members.push_back({launch.operation, &choose_kernel(cpu_backend(), *launch.operation), launch.attributes,
                                member.operands, launch.inputs, launch.origin});
      lifetimes.push_back({workspace_of(*bands, bands->members.back()), std::ssize(lifetimes), std::ssize(lifetimes)});
    }
    std::unordered_map<int, size_t> own;
    for (const Candidate& member : members_) {
      for (const Recording::Operand& operand : member.launch.operands) {
        if (operand.buffer < 0) continue;
        const Use& use = uses_.at(operand.buffer);
        const Recording::Buffer& buffer = recording.buffers[operand.buffer];
        const bool is_own = use.is_written && use.count == counts[operand.buffer] && buffer.storage.expired();
        if (is_own && own.emplace(operand.buffer, lifetimes.size()).second)
          lifetimes.push_back({buffer.bytes / bands->parts * bands->band_parts, use.first, use.last});
      }
    }
    const ArenaLayout layout = lay_out_arena(lifetimes);
    bands->share_bytes = layout.bytes;
    for (size_t m = 0; m < members_.size(); ++m) {
      bands->members[m].workspace_offset = layout.offsets[m];
      for (size_t i = 0; const Recording::Operand& given : members_[m].launch.operands) {
        Bands::Operand& operand = bands->members[m].operands[i++];
        if (const auto found = own.find(given.buffer); found != own.end()) {
          operand.offset = layout.offsets[found->second] + given.byte_offset;
        } else if (given.buffer >= 0) {
          operand.source = static_cast<int>(whole.inputs++);
          whole.operands.push_back(given);
        }
      }
    }
    return whole;
  }

  /// For a full band, and for the last.
  static int64_t workspace_of(const Bands& bands, const Bands::Member& member) {
    if (member.kernel->workspace == nullptr) return 0;
    Bands::Views views;
    const auto bytes = [&](int64_t count) { return member.kernel->workspace(bands.call_of(member, count, views)); };
    return std::max(bytes(bands.band_parts), bytes((bands.parts - 1) % bands.band_parts + 1));
  }

  std::vector<Candidate> members_;
  std::unordered_map<int, Use> uses_;  // By buffer.
  Extent extent_;
};

}  // namespace

void fuse_into_bands(Recording& recording) {
  if (recording.device != Device::cpu()) return;
  std::vector<int64_t> counts(recording.buffers.size());
  for (const Launch& launch : recording.launches) {
    for (const Recording::Operand& operand : launch.operands) {
      if (operand.buffer >= 0) ++counts[operand.buffer];
    }
  }
  Group group;
  for (Launch& launch : std::exchange(recording.launches, {})) {
    std::optional<Candidate> candidate = candidate_of(launch, recording);
    if (candidate && !group.accepts(*candidate)) {
      group.finish(recording, counts);
      if (!group.accepts(*candidate)) candidate.reset();
    }
    if (candidate) {
      group.add(std::move(*candidate));
      continue;
    }
    if (!group.is_empty() && !group.lets_pass(launch, recording)) group.finish(recording, counts);
    recording.launches.push_back(std::move(launch));
  }
  group.finish(recording, counts);
}

}  // namespace trainer
