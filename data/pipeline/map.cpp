#include <utility>

#include "core/fail.h"
#include "data/pipeline/stage.h"
#include "data/pipeline/workers.h"

namespace trainer {
namespace {

using namespace pipeline;

// An endless input of which nothing is kept would otherwise hang its reader.
constexpr int64_t kMostRefusals = 1'000'000;

using Step = std::function<Item(int64_t index, Item item)>;

/// `input`, with `step` added to the work of each job.
Stream followed_by(Stream input, Step step) {
  return [input = std::move(input), shared = std::make_shared<const Step>(std::move(step)),
          count = int64_t{0}]() mutable -> Job {
    Job job = input();
    if (!job) return {};
    return [shared, index = count++, job = std::move(job)] { return (*shared)(index, job()); };
  };
}

class Map : public UnaryStage {
 public:
  Map(StagePointer input, ElementFunction function) : UnaryStage(std::move(input)), function_(std::move(function)) {
    traits_.is_costly = true;
    traits_.drawers.push_back(this);
  }

  TablePointer open_table(const Pass& pass) const override {
    return table_of([step = step_for(pass), table = input_->open_table(pass)](int64_t index) {
      return step(index, table->get(index));
    });
  }

  StagePointer shuffle_input(const ShuffleOptions& options) const override {
    return Dataset(input_).shuffle(options).map(function_).stage();
  }
  Recipe recipe() const override {
    return [function = function_](const Dataset& part) { return part.map(function); };
  }

 private:
  Stream open_stream(const Pass& pass) const override { return followed_by(input_->open(pass), step_for(pass)); }

  Step step_for(const Pass& pass) const {
    return [this, pass, key = pass.key(this)](int64_t index, Item item) {
      call_user("map", pass, key, index, item.rows, [&] {
        item.tensors = function_(item.tensors);  // Lets go of the arguments, so that those it returned need no copy.
        item.tensors = take_over(std::move(item.tensors));
      });
      return item;
    };
  }

  ElementFunction function_;
};

class Filter : public UnaryStage {
 public:
  Filter(StagePointer input, std::function<bool(TensorList)> keep)
      : UnaryStage(std::move(input)), keep_(std::move(keep)) {
    if (traits_.size && traits_.size != kEndless) traits_.unfiltered_size = std::exchange(traits_.size, std::nullopt);
    traits_.access = Access::StreamOnly;
    traits_.has_shifting_places = !traits_.drawers.empty();
    traits_.is_costly = true;
    traits_.drawers.push_back(this);
  }

  StagePointer shuffle_input(const ShuffleOptions& options) const override {
    return Dataset(input_).shuffle(options).filter(keep_).stage();
  }
  Recipe recipe() const override {
    return [keep = keep_](const Dataset& part) { return part.filter(keep); };
  }

 private:
  Stream open_stream(const Pass& pass) const override {
    const auto judged = std::make_shared<Workers>(pass, [this](const Pass& own) { return open_judged(own); });
    return [this, judged]() -> Job {
      for (int64_t refusals = 0; refusals < kMostRefusals || traits_.size != kEndless; ++refusals) {
        std::optional<Item> item = judged->next();
        if (!item) return {};
        if (!item->tensors.empty()) return finished(std::move(*item));
      }
      fail<UsageError>("filter: it kept none of {} elements in a row of an endless data set. Filter before repeat.",
                       kMostRefusals);
    };
  }

  /// The input, with no tensors in the elements that are refused.
  Stream open_judged(const Pass& pass) const {
    Pass inner = pass;
    inner.forbids_draws = pass.needs_fixed_places;
    Pass own = pass;
    own.forbids_draws = false;  // Its draws are held with the order.
    return followed_by(input_->open(inner), [this, own, key = pass.order_key(this)](int64_t index, Item item) {
      call_user("filter", own, key, index, item.rows, [&] {
        if (!keep_(item.tensors)) item.tensors.clear();
      });
      return item;
    });
  }

  std::function<bool(TensorList)> keep_;
};

}  // namespace

Dataset Dataset::map(ElementFunction function) const {
  if (!function) fail<UsageError>("map: its function is empty");
  return Dataset(std::make_shared<Map>(input_for("map", *this), std::move(function)));
}

Dataset Dataset::filter(std::function<bool(TensorList element)> keep) const {
  if (!keep) fail<UsageError>("filter: its function is empty");
  return Dataset(std::make_shared<Filter>(input_for("filter", *this), std::move(keep)));
}

}  // namespace trainer
