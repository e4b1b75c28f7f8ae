#include <algorithm>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "data/pipeline/stage.h"

namespace trainer {
namespace {

using namespace pipeline;

Item joined(Item item, const Item& partner) {
  item.tensors.insert(item.tensors.end(), partner.tensors.begin(), partner.tensors.end());
  return item;
}

class ZipTable : public Table {
 public:
  ZipTable(TablePointer first, TablePointer second) : first_(std::move(first)), second_(std::move(second)) {}

  Item get(int64_t index) const override {
    Item item = first_->get(index);
    return joined(std::move(item), second_->get(index));
  }
  Item gather(Indices indices) const override {
    Item item = first_->gather(indices);
    return joined(std::move(item), second_->gather(indices));
  }

 private:
  TablePointer first_;
  TablePointer second_;
};

class Zip : public DatasetStage {
 public:
  Zip(StagePointer first, StagePointer second)
      : DatasetStage(merged(first->traits(), second->traits())), first_(std::move(first)), second_(std::move(second)) {
    const std::optional<int64_t> other = second_->traits().size;
    if (traits_.size == kEndless || other == kEndless) {
      traits_.is_repeated = (traits_.size == kEndless ? second_ : first_)->traits().is_repeated;
      if (traits_.size == kEndless) traits_.size = other;
    } else if (!traits_.size || !other) {
      traits_.size.reset();  // So that it is read to its end, where the lengths are compared.
    } else if (traits_.size != other) {
      fail<ShapeError>("zip: one data set has {} elements and the other {}. Shorten one with take.", *traits_.size,
                       *other);
    }
  }

  TablePointer open_table(const Pass& pass) const override {
    return std::make_shared<ZipTable>(first_->open_table(pass), second_->open_table(pass));
  }

  Blocks blocks() const override {
    Blocks blocks = first_->blocks();
    Blocks other = second_->blocks();
    // The edges of the one with more to read count. The other's blocks are read whole or in part, and cost less.
    if (other.total_bytes > blocks.total_bytes) std::swap(blocks, other);
    other.largest_bytes = std::min(
        other.total_bytes, other.largest_bytes * (1 + divide_up(std::ssize(other.starts), std::ssize(blocks.starts))));
    blocks.largest_bytes += other.largest_bytes;
    blocks.total_bytes += other.total_bytes;
    return blocks;
  }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, first = first_->open(pass), second = second_->open(pass), count = int64_t{0}]() mutable -> Job {
      Job job = first();
      Job partner = second();
      if (!job || !partner) {
        if ((job && first_->traits().size != kEndless) || (partner && second_->traits().size != kEndless)) {
          fail<ShapeError>("zip: the {} data set ended after {} elements, but the other goes on. Shorten it with take.",
                           job ? "second" : "first", count);
        }
        return {};
      }
      ++count;
      return [job = std::move(job), partner = std::move(partner)] {
        Item item = job();
        return joined(std::move(item), partner());
      };
    };
  }

  StagePointer first_;
  StagePointer second_;
};

}  // namespace

Dataset Dataset::zip(const Dataset& other) const {
  return Dataset(std::make_shared<Zip>(input_for("zip", *this), input_for("zip", other)));
}

}  // namespace trainer
