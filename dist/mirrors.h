#pragma once

#include <mutex>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/tensor_state.h"

namespace trainer {

/// Every local replica's version of the tensors that steps have used. The first replica has the originals. The others'
/// copies are made when any replica first touches a tensor, and so before any has written it. A step that writes a
/// tensor writes every copy alike, and whatever else changes an original is copied out before the next step.
class Mirrors {
 public:
  struct Owner {
    Device device;
    uint64_t id;
  };

  /// With `shares_large_weights`, the replicas of one device have one copy of each between them.
  Mirrors(std::vector<Owner> owners, bool shares_large_weights);

  // Within a step, from the replica's own thread.

  TensorState& of(size_t replica, const std::shared_ptr<TensorState>& original);
  bool is_shared(size_t replica, const Storage& storage) const { return known_[replica].shared.contains(&storage); }

  // Between steps.

  void before_step();
  void after_step();
  /// After a failure, when replicas may have stopped at different places.
  void distrust();
  /// Throws a ReplicaError if copies differ. `first` is the number of the first replica. With `listing` it returns the
  /// weights' checksums.
  std::set<uint64_t> compare(int first, bool listing) const;

 private:
  struct Memory {
    std::weak_ptr<Storage> original;
    const std::byte* address;
    const char* name;
    bool is_weight;
    bool shared;
    std::vector<std::shared_ptr<Storage>> copies = {};  // Null for the first replica.
    std::vector<uint64_t> versions = {};                // As they were when all were last known to agree.
    bool stale = false;
    bool written = false;
  };
  struct Entry {
    std::weak_ptr<TensorState> original;
    const Memory* memory;
    std::vector<std::shared_ptr<TensorState>> copies;
  };
  /// What one replica has looked up, so that it needs no lock.
  struct Known {
    std::unordered_map<const TensorState*, TensorState*> states;
    std::unordered_set<const Storage*> shared;
  };

  const Memory& memory_of(const TensorState& state);
  Entry mirrored(const std::shared_ptr<TensorState>& original);
  void copy_out(Memory& memory) const;
  void forget_the_dead();

  std::vector<Owner> owners_;
  bool shares_large_weights_;
  std::vector<Known> known_;
  std::mutex mutex_;
  // A weak pointer keeps its key's address from being used again.
  std::unordered_map<const Storage*, Memory> memories_;
  std::unordered_map<const TensorState*, Entry> entries_;
};

}  // namespace trainer
