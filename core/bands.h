#pragma once

#include <vector>

#include "core/kernel.h"
#include "core/origin.h"

// Neighbouring launches that each work row by row, run as one. A thread takes a band of rows through all of them while
// it is in that thread's cache, and what only they use never leaves it. The kernels are the usual ones, so the bits
// are.

namespace trainer {

struct Recording;

/// On the CPU, replaces such neighbours by launches of `Bands`.
void fuse_into_bands(Recording& recording);

/// The rows of every operand that is cut fall into `parts` equal parts, and a band is some of those.
struct Bands {
  static constexpr size_t kMostOperands = 8;

  struct Operand {
    View view;
    bool is_cut = false;
    int source = -1;     ///< Its place among the launch's inputs. -1 if it is absent, or lies in the worker's share.
    int64_t offset = 0;  ///< In that share, in bytes.
  };
  struct Member {
    const Operation* operation;
    const Kernel* kernel;
    std::vector<std::byte> attributes;
    std::vector<Operand> operands;
    size_t inputs;
    Origin origin;
    int64_t workspace_offset = 0;
  };
  using Views = std::array<View, kMostOperands>;

  /// Its attributes are the address of a `Bands`.
  static const Operation& launched_as();

  /// The call for a band of `count` parts, without addresses.
  Call call_of(const Member& member, int64_t count, Views& views) const;

  std::vector<Member> members;
  int64_t parts = 0;
  int64_t band_parts = 0;
  int workers = 1;
  int64_t share_bytes = 0;  ///< Each worker's part of the workspace.
  Determinism determinism = trainer::determinism();
};

}  // namespace trainer
