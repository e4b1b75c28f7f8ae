#include <algorithm>
#include <deque>
#include <numeric>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "data/pipeline/stage.h"
#include "data/pipeline/workers.h"

namespace trainer {
namespace {

using namespace pipeline;

// The indices of that many rows alone take 2 GiB.
constexpr int64_t kMostStacked = int64_t{1} << 28;

void check_size(const char* operation, int64_t size, const Traits& input) {
  if (size < 1 || std::min(size, input.size.value_or(0)) > kMostStacked)
    fail<UsageError>("{}: the size is from 1 to {}, not {}", operation, kMostStacked, size);
}

/// The blocks of a stage whose element i is made of `length` of its input's, from `i * shift` on.
Blocks grouped_blocks(Blocks blocks, int64_t length, int64_t shift, int64_t size) {
  const int64_t count = std::ssize(blocks.starts) - 1;
  if (blocks.starts.back() > 0) {
    const int64_t touched = std::min(1 + divide_up(length - 1, divide_up(blocks.starts.back(), count)), count);
    blocks.largest_bytes = std::min(blocks.largest_bytes * touched, blocks.total_bytes);
  }
  blocks.renumber([&](int64_t index) { return std::min(divide_up(index, shift), size); });
  return blocks;
}

/// The same for its overlap.
int64_t grouped_overlap(int64_t overlap, int64_t length, int64_t shift) {
  if (overlap == kEndless) return overlap;
  return std::min((std::min(length, kEndless) - 1 + overlap) / shift, kEndless - 1);
}

class Batch : public UnaryStage {
 public:
  Batch(StagePointer input, int64_t size, bool drop_remainder, std::optional<PaddedBatchOptions> padding)
      : UnaryStage(std::move(input)),
        size_(std::min(size, kEndless)),
        drop_remainder_(drop_remainder),
        padding_(padding) {
    if (traits_.size && traits_.size != kEndless)
      traits_.size = drop_remainder ? *traits_.size / size_ : divide_up(*traits_.size, size_);
    traits_.is_batched = true;
    traits_.overlap = grouped_overlap(traits_.overlap, size_, size_);
  }

  Recipe recipe() const override {
    return [size = size_, drop = drop_remainder_, padding = padding_](const Dataset& part) {
      return Dataset(std::make_shared<Batch>(part.stage(), size, drop, padding));
    };
  }

  TablePointer open_table(const Pass& pass) const override {
    return table_of([this, table = input_->open_table(pass), end = input_->traits().size.value_or(0)](int64_t index) {
      std::vector<int64_t> rows(std::min(size_, end - index * size_));
      std::iota(rows.begin(), rows.end(), index * size_);
      if (!padding_) return table->gather(rows);
      return stack(std::ssize(rows), [&](int64_t place) { return table->get(rows[place]); });
    });
  }

  Blocks blocks() const override { return grouped_blocks(input_->blocks(), size_, size_, traits_.size.value_or(0)); }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, input = input_->open(pass), has_ended = false]() mutable -> Job {
      std::vector<Job> jobs;
      while (!has_ended && std::ssize(jobs) < size_) {
        Job job = input();
        has_ended = !job;
        if (job) jobs.push_back(std::move(job));
      }
      if (jobs.empty() || (has_ended && drop_remainder_)) return {};
      return [this, jobs = std::move(jobs)] {
        return stack(std::ssize(jobs), [&](int64_t place) { return jobs[place](); });
      };
    };
  }

  Item stack(int64_t count, FunctionRef<Item(int64_t place)> make) const {
    if (padding_) {
      std::vector<Item> items(count);
      for (int64_t place = 0; place < count; ++place) items[place] = make(place);
      return stack_padded(items, padding_->value, padding_->pad_front);
    }
    Stacker stacker(count);
    for (int64_t place = 0; place < count; ++place) stacker.put(place, make(place));
    return stacker.finish();
  }

  int64_t size_;
  bool drop_remainder_;
  std::optional<PaddedBatchOptions> padding_;
};

/// A batch of windows is one gather from the input. A window's source row is that of its first element.
class WindowTable : public Table {
 public:
  WindowTable(TablePointer table, int64_t size, int64_t shift) : table_(std::move(table)), size_(size), shift_(shift) {}

  Item get(int64_t index) const override { return read({&index, 1}, {size_}); }
  Item gather(Indices indices) const override { return read(indices, {std::ssize(indices), size_}); }

 private:
  Item read(Indices indices, const Shape& front) const {
    if (front.elements() > kMostStacked)
      fail<UsageError>("window: {} windows of {} are over {} rows. Use a smaller batch.", indices.size(), size_,
                       kMostStacked);
    std::vector<int64_t> rows(front.elements());
    for (size_t i = 0; i < indices.size(); ++i)
      std::iota(&rows[i * size_], &rows[i * size_] + size_, indices[i] * shift_);
    Item item = table_->gather(rows);
    item.tensors = reshape_front(item.tensors, 1, front);
    if (item.rows.empty()) return item;
    for (size_t i = 0; i < indices.size(); ++i) item.rows[i] = item.rows[i * size_];
    item.rows.resize(indices.size());
    return item;
  }

  TablePointer table_;
  int64_t size_;
  int64_t shift_;
};

class Window : public UnaryStage {
 public:
  Window(StagePointer input, int64_t size, int64_t shift) : UnaryStage(std::move(input)), size_(size), shift_(shift) {
    if (traits_.size && traits_.size != kEndless)
      traits_.size = *traits_.size < size ? 0 : (*traits_.size - size) / shift + 1;
    traits_.is_batched = false;
    traits_.overlap = grouped_overlap(traits_.overlap, size, shift);
  }

  TablePointer open_table(const Pass& pass) const override {
    return std::make_shared<WindowTable>(input_->open_table(pass), size_, shift_);
  }

  Blocks blocks() const override { return grouped_blocks(input_->blocks(), size_, shift_, traits_.size.value_or(0)); }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, input = values_of(*input_, pass), recent = std::deque<Item>(), missing = size_]() mutable -> Job {
      for (; missing > 0; --missing) {
        std::optional<Item> item = input->next();
        if (!item) return {};
        if (std::ssize(recent) == size_) recent.pop_front();
        recent.push_back(std::move(*item));
      }
      missing = shift_;
      return [items = recent] {
        Stacker stacker(std::ssize(items));
        for (int64_t place = 0; place < std::ssize(items); ++place) stacker.put(place, items[place]);
        Item window = stacker.finish();
        window.rows.resize(window.rows.empty() ? 0 : 1);
        return window;
      };
    };
  }

  int64_t size_;
  int64_t shift_;
};

}  // namespace

Dataset Dataset::batch(int64_t size, const BatchOptions& options) const {
  check_size("batch", size, stage_->traits());
  return Dataset(std::make_shared<Batch>(input_for("batch", *this), size, options.drop_remainder, std::nullopt));
}

Dataset Dataset::padded_batch(int64_t size, const PaddedBatchOptions& options) const {
  check_size("padded_batch", size, stage_->traits());
  return Dataset(std::make_shared<Batch>(input_for("padded_batch", *this), size, options.drop_remainder, options));
}

Dataset Dataset::window(int64_t size, const WindowOptions& options) const {
  check_size("window", size, stage_->traits());
  if (options.shift < 1 || options.shift > kMostStacked)
    fail<UsageError>("window: the shift is from 1 to {}, not {}", kMostStacked, options.shift);
  if (size > 1 && stage_->traits().has_gaps) {
    fail<UsageError>(
        "window: split has drawn elements from all over the data, so these are no longer neighbours. Split with "
        "shuffle = false.");
  }
  return Dataset(std::make_shared<Window>(input_for("window", *this), size, options.shift));
}

}  // namespace trainer
