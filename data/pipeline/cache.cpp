#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/fail.h"
#include "core/keyed_draws.h"
#include "data/pipeline/shuffle.h"

namespace trainer {
namespace {

using namespace pipeline;

/// Holds the input's first epoch, whichever epoch is read first. Each element is made when it is first needed.
class Cache : public UnaryStage {
 public:
  explicit Cache(StagePointer input) : UnaryStage(std::move(input)) { traits_.has_shifting_places = false; }

  Recipe recipe() const override { return &Dataset::cache; }

  TablePointer open_table(const Pass& pass) const override {
    Pass inner = first_pass();
    inner.progress = pass.progress;
    inner.blocks = pass.blocks;
    inner.reads_in_order = pass.reads_in_order;
    return table_of([this, table = input_->open_table(inner)](int64_t index) {
      std::unique_lock lock(mutex_);
      Slot& slot = by_index_[index];
      lock.unlock();
      const std::lock_guard making(slot.mutex);
      if (slot.item.tensors.empty()) slot.item = table->get(index);
      return copy_of(slot.item);
    });
  }

 private:
  struct Slot {
    std::mutex mutex;
    Item item;
    Job job;
  };
  /// A stream's elements so far.
  struct Recording {
    Stream input;  // Empty once it has ended.
    std::deque<Slot> slots;
    std::atomic<bool> has_failed = false;
  };

  Pass first_pass() const { return Pass(input_, first_seed_, 0).with_fixed_order(); }

  Stream open_stream(const Pass& pass) const override {
    return [this, progress = pass.progress, index = size_t{0}]() mutable -> Job {
      const std::lock_guard lock(mutex_);
      // A stream cannot go on after an error, so it is started anew.
      if (recording_ == nullptr || recording_->has_failed) {
        Stream input = input_->open(first_pass());
        recording_ = std::make_shared<Recording>();
        recording_->input = std::move(input);
      }
      while (recording_->input && recording_->slots.size() <= index) {
        progress->step();
        Job job;
        watch(*recording_, [&] { job = recording_->input(); });
        if (job) {
          recording_->slots.emplace_back().job = std::move(job);
        } else {
          recording_->input = nullptr;
        }
      }
      if (index >= recording_->slots.size()) return {};
      return [recording = recording_, slot = &recording_->slots[index++]] { return read(*recording, *slot); };
    };
  }

  static void watch(Recording& recording, FunctionRef<void()> work) {
    try {
      work();
    } catch (...) {
      recording.has_failed = true;
      throw;
    }
  }

  static Item read(Recording& recording, Slot& slot) {
    const std::lock_guard lock(slot.mutex);
    if (slot.item.tensors.empty()) {
      if (!slot.job) fail<UsageError>("cache: another reader failed to make this element");
      watch(recording, [&] { slot.item = std::exchange(slot.job, nullptr)(); });
    }
    return copy_of(slot.item);
  }

  uint64_t first_seed_ = global_seed();
  mutable std::mutex mutex_;
  mutable std::unordered_map<int64_t, Slot> by_index_;
  mutable std::shared_ptr<Recording> recording_;
};

}  // namespace

Dataset Dataset::cache() const {
  if (is_endless()) fail<UsageError>("cache: an endless data set cannot be kept in memory. Cache before repeat.");
  const StagePointer& input = input_for("cache", *this);
  return input->traits().is_costly ? with_shuffle_restored(std::make_shared<Cache>(input)) : *this;
}

}  // namespace trainer
