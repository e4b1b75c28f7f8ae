#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/backend.h"
#include "core/recording.h"

namespace trainer {

/// Makes every plan stale. For a change to a setting that steps read on the host.
void invalidate_plans();

/// A recording with its kernels chosen and every address fixed. Buffers that no tensor refers to any more, and all
/// workspaces, share one arena. Running it allocates nothing. On a GPU every run after the first is one graph launch,
/// or one for each stretch between collectives.
class Plan {
 public:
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
  };
  /// The steps between two collectives, or one collective.
  struct Stretch {
    std::span<Step> steps;
    std::unique_ptr<LaunchGraph> graph;
  };
  struct Captured {
    std::weak_ptr<Storage> storage;
    Storage::Tracking tracking;
    bool written;
  };

  void run_stretches(bool with_graphs);
  void add_step(Recording::Launch& launch);
  /// Gives memory to a buffer that lies outside the arena. Null for one that does not.
  std::shared_ptr<Storage> settle(const Recording::Buffer& buffer);

  Backend& backend_;
  Target target_;
  int workers_;
  uint64_t generation_;
  std::vector<Step> steps_;
  std::optional<Storage> arena_;
  std::vector<std::shared_ptr<Storage>> owned_;
  std::vector<Captured> captured_;
  std::vector<Stretch> stretches_;
  bool has_run_ = false;
};

}  // namespace trainer
