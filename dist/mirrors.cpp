#include "dist/mirrors.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/fail.h"
#include "core/plan.h"
#include "core/replica.h"
#include "core/tape.h"
#include "dist/agreement.h"

namespace trainer {
namespace {

// From here on, updating a part of a weight saves more than it costs to meet before and after.
constexpr int64_t kSharedBytes = int64_t{256} << 10;

uint64_t checksum_of(const Storage& storage) {
  if (storage.device() == Device::cpu()) return checksum({storage.data(), static_cast<size_t>(storage.bytes())});
  Storage on_host(Device::cpu(), storage.bytes());
  on_host.allocate();
  on_host.copy_from(storage);
  return checksum_of(on_host);
}

/// Makes the copies parameters if the original is one, with the gradient that it has collected.
void follow_role(TensorState& original, std::span<const std::shared_ptr<TensorState>> copies) {
  const std::shared_ptr<Node>& node = original.node;
  if (node != nullptr && !node->is_parameter) {
    fail<UsageError>(
        "the step uses a tensor of shape {} that was computed outside it from a parameter. Compute it in the step, or "
        "use its detach().",
        original.shape);
  }
  if (node != nullptr) {
    node->mirrored_as = original.name;
    if (node->collected.defined()) node->collected = node->collected.detach();  // So that it is no replica's own.
  }
  for (const std::shared_ptr<TensorState>& copy : copies.subspan(1)) {
    if ((copy->node == nullptr) != (node == nullptr)) Tensor(copy).set_requires_grad(node != nullptr);
    if (node == nullptr) continue;
    copy->node->mirrored_as = original.name;
    copy->node->collect(node->collected);
  }
}

}  // namespace

Mirrors::Mirrors(std::vector<Owner> owners, bool shares_large_weights)
    : owners_(std::move(owners)), shares_large_weights_(shares_large_weights), known_(owners_.size()) {}

TensorState& Mirrors::of(size_t replica, const std::shared_ptr<TensorState>& original) {
  Known& known = known_[replica];
  if (const auto found = known.states.find(original.get()); found != known.states.end()) return *found->second;
  const std::lock_guard lock(mutex_);
  auto entry = entries_.find(original.get());
  if (entry == entries_.end()) entry = entries_.emplace(original.get(), mirrored(original)).first;
  TensorState& own = replica == 0 ? *original : *entry->second.copies[replica];
  if (entry->second.memory->shared) known.shared.insert(own.storage.get());
  return *(known.states[original.get()] = &own);
}

Mirrors::Entry Mirrors::mirrored(const std::shared_ptr<TensorState>& original) {
  const Replica::Scope outside(nullptr);
  Entry entry{original, &memory_of(*original), {nullptr}};
  for (size_t replica = 1; replica < owners_.size(); ++replica) {
    TensorState& copy = *entry.copies.emplace_back(std::make_shared<TensorState>(*original));
    copy.storage = entry.memory->copies[replica];
    copy.node = nullptr;
    copy.logits = nullptr;
    copy.maker = owners_[replica].id;
  }
  follow_role(*original, entry.copies);
  return entry;
}

const Mirrors::Memory& Mirrors::memory_of(const TensorState& state) {
  Storage& original = *state.storage;
  if (const auto found = memories_.find(&original); found != memories_.end()) return found->second;
  if (original.device() != owners_[0].device && !original.is_borrowed()) {
    original.move_to(owners_[0].device);
    invalidate_plans();
  }
  const bool is_weight = state.node != nullptr || *state.name != '\0';
  const bool shared =
      shares_large_weights_ && is_weight && original.bytes() >= kSharedBytes && original.device() == owners_[0].device;
  Memory memory{state.storage,
                original.data(),
                *state.name != '\0' ? state.name : intern("a tensor of shape " + to_string(state.shape)),
                is_weight,
                shared,
                {nullptr}};
  for (size_t replica = 1; replica < owners_.size(); ++replica) {
    const Device device = owners_[replica].device;
    if (shared && device == owners_[replica - 1].device) {
      // A storage of its own all the same, so that no two threads count its writes.
      const Storage& neighbour = replica == 1 ? original : *memory.copies.back();
      memory.copies.push_back(std::make_shared<Storage>(neighbour.data(), original.bytes(), device));
    } else {
      memory.copies.emplace_back(std::make_shared<Storage>(device, original.bytes()))->allocate();
    }
  }
  copy_out(memory);
  return memories_.emplace(&original, std::move(memory)).first->second;
}

void Mirrors::copy_out(Memory& memory) const {
  const std::shared_ptr<Storage> original = memory.original.lock();
  memory.versions = {original->version};
  for (size_t replica = 1; replica < owners_.size(); ++replica) {
    Storage& copy = *memory.copies[replica];
    if (!copy.is_borrowed()) copy.copy_from(*original);
    memory.versions.push_back(++copy.version);
  }
  memory.stale = false;
}

void Mirrors::forget_the_dead() {
  const auto is_dead = [](const Memory& memory) {
    const std::shared_ptr<Storage> original = memory.original.lock();
    return original == nullptr || original->data() != memory.address;  // Another strategy may have moved it.
  };
  const size_t dropped = std::erase_if(
      entries_, [&](const auto& entry) { return entry.second.original.expired() || is_dead(*entry.second.memory); });
  if (dropped + std::erase_if(memories_, [&](const auto& entry) { return is_dead(entry.second); }) == 0) return;
  for (Known& known : known_) known = {};
}

void Mirrors::before_step() {
  forget_the_dead();
  for (auto& [original, memory] : memories_) {
    // Its owner can change borrowed memory with no write being counted.
    if (memory.stale || original->version != memory.versions[0] || original->is_borrowed()) copy_out(memory);
  }
  for (const auto& [original, entry] : entries_) follow_role(*entry.original.lock(), entry.copies);
}

void Mirrors::after_step() {
  for (auto& [key, memory] : memories_) {
    const std::shared_ptr<Storage> original = memory.original.lock();
    size_t writers = 0;
    for (size_t replica = 0; original != nullptr && replica < owners_.size(); ++replica) {
      const uint64_t version = (replica == 0 ? original : memory.copies[replica])->version;
      writers += std::exchange(memory.versions[replica], version) != version ? 1 : 0;
    }
    memory.stale = writers != 0 && writers != owners_.size();
    memory.written = memory.written || writers != 0;
  }
}

void Mirrors::distrust() {
  for (auto& [original, memory] : memories_) memory.stale = true;
}

std::set<uint64_t> Mirrors::compare(int first, bool listing) const {
  std::set<uint64_t> weights;
  for (const auto& [key, memory] : memories_) {
    const std::shared_ptr<Storage> original = memory.original.lock();
    if (original == nullptr) continue;
    std::optional<uint64_t> expected;
    if (listing && memory.is_weight) {
      expected = checksum_of(*original);
      weights.insert(*expected);
    }
    if (!memory.written || memory.stale || original->version != memory.versions[0]) continue;
    for (size_t replica = 1; replica < owners_.size(); ++replica) {
      if (memory.copies[replica]->is_borrowed()) continue;
      if (!expected) expected = checksum_of(*original);
      if (checksum_of(*memory.copies[replica]) == *expected) continue;
      fail<ReplicaError>(
          "replicas {} and {} have drifted apart in {}. A step must write the same values on every replica: pass what "
          "depends on its own rows through replica_sum. Otherwise suspect the hardware.",
          first, first + replica, memory.name);
    }
  }
  return weights;
}

}  // namespace trainer
