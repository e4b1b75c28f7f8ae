#pragma once

#include "dist/rendezvous.h"

namespace trainer {

/// What to try when transfers between GPUs hang or arrive damaged.
inline constexpr const char* kPeerToPeerAdvice =
    "An IOMMU or PCIe ACS can break direct transfers between GPUs: set NCCL_P2P_DISABLE=1 to go round them.";

/// A way to do a sum in stages, for all replicas of the process at once. One thread at a time runs `work` or `wind_up`.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // As in Communicator and Rendezvous.
  virtual int64_t scratch_bytes(int64_t /*bytes*/) const { return 0; }
  virtual void prepare(int /*local*/, int64_t /*index*/) {}
  virtual void publish(int /*local*/) {}

  /// Stages count from 0. Each either finishes the sum and returns true, or begins a round, after which the next runs.
  virtual bool work(const Meeting& meeting, int64_t stage) = 0;
  /// Takes the place of the next stage if this process has stopped its step. The others do not know that yet.
  virtual void wind_up(const Meeting& /*meeting*/) {}
};

/// Runs the stages of one sum after another: in a replica's thread when it starts a sum or waits, and while all of them
/// compute, in a thread of its own.
std::unique_ptr<Communicator> make_relay(const Placement& placement, std::unique_ptr<Exchange> exchange);

}  // namespace trainer
