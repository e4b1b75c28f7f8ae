#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/arena.h"
#include "core/backend.h"
#include "core/recording.h"
#include "core/shared_arena.h"

namespace trainer {

/// Makes every plan stale. For a change to a setting that steps read on the host.
void invalidate_plans();

int64_t workspace_bytes(Device device, const Recording::Launch& launch);

/// Rewrites it into launches that have the same effect sooner, as a plan does.
void optimize(Recording& recording);

/// What a plan would put in its arena: one for each buffer, empty if a tensor still refers to it, and then one for each
/// launch's workspace.
std::vector<Lifetime> lifetimes_of(const Recording& recording);

/// A recording with its kernels chosen and every address fixed. Buffers that no tensor refers to any more, and all
/// workspaces, lie in one arena. Running it allocates nothing while the thread's other plans stay the same. On a GPU
/// every run after the first is one graph launch, or one for each stretch between collectives.
class Plan {
 public:
  /// If memory runs out, the recording's tensors are left with none.
  explicit Plan(Recording recording);

  /// False once a captured tensor is gone, frozen or unfrozen, or the backend's settings have changed.
  bool is_current() const;

  void run();

 private:
  struct Step {
    const Operation* operation;
    const Kernel* kernel;
    std::vector<std::byte> attributes;
    std::vector<View> views;
    Call call;
    Origin origin;
    std::shared_ptr<const void> details;
    int64_t workspace_offset = 0;
  };
  /// The steps between two collectives, or one collective.
  struct Stretch {
    std::span<Step> steps;
    std::unique_ptr<LaunchGraph> graph;
  };
  /// An operand in the arena.
  struct Slot {
    View* view;
    int64_t offset;
  };
  struct Captured {
    std::weak_ptr<Storage> storage;
    Storage::Tracking tracking;
    bool written;
  };

  void run_stretches(bool with_graphs);
  void add_step(Recording::Launch& launch);
  /// Null for a buffer in the arena.
  std::shared_ptr<Storage> settle(const Recording::Buffer& buffer);
  /// Gives memory to the arena and to the new buffers outside it: to all or to none.
  void allocate();
  void move_to(std::byte* arena);

  Backend& backend_;
  Target target_;
  int workers_;
  uint64_t generation_;
  std::vector<Step> steps_;
  std::optional<SharedArena> arena_;
  std::byte* base_ = nullptr;  // Where the arena lay at the last run.
  std::vector<Slot> slots_;
  std::vector<std::shared_ptr<Storage>> owned_;
  std::vector<Captured> captured_;
  std::vector<Stretch> stretches_;
  bool has_run_ = false;
};

}  // namespace trainer
