#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "data/pipeline/permutation.h"
#include "data/pipeline/shuffle.h"

namespace trainer {
namespace {

using namespace pipeline;

/// Some of a data set's elements, in their order. An input of unknown size counts as endless.
struct Choice {
  int64_t count;
  std::function<int64_t(int64_t index)> source_of;
  bool is_drawn = false;
};

/// What is held the same in every pass, so that the same elements are chosen. The order is that of shuffles and
/// generators. For the places, random draws before a filter are refused as well.
enum class Fixed : uint8_t { Nothing, Order, Places };

class Select : public UnaryStage {
 public:
  Select(StagePointer input, Choice choice, Fixed fixed)
      : UnaryStage(std::move(input)), choice_(std::move(choice)), fixed_(fixed) {
    if (traits_.size) traits_.size = choice_.count;
    traits_.has_gaps |= choice_.is_drawn;
  }

  TablePointer open_table(const Pass& pass) const override {
    return renumbered(input_->open_table(inner(pass)), std::cref(choice_.source_of));
  }

  Blocks blocks() const override {
    Blocks blocks = input_->blocks();
    const int64_t count = std::ssize(blocks.starts);
    blocks.renumber([&](int64_t source) { return chosen_before(source); });
    if (count > 1)
      blocks.total_bytes = std::min(blocks.total_bytes, (std::ssize(blocks.starts) - 1) * blocks.largest_bytes);
    return blocks;
  }

 private:
  Stream open_stream(const Pass& pass) const override {
    return [this, input = input_->open(inner(pass)), progress = pass.progress, chosen = int64_t{0},
            seen = int64_t{0}]() mutable -> Job {
      if (chosen == choice_.count) return {};
      for (const int64_t wanted = choice_.source_of(chosen++); seen++ < wanted; progress->step()) {
        if (!input()) return {};
      }
      return input();
    };
  }

  Pass inner(const Pass& pass) const {
    if (fixed_ == Fixed::Nothing) return pass;
    Pass result = pass.with_fixed_order();
    result.has_fixed_generators = true;
    result.needs_fixed_places |= fixed_ == Fixed::Places;
    return result;
  }

  int64_t chosen_before(int64_t source) const {
    int64_t low = 0;
    for (int64_t high = choice_.count; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (choice_.source_of(middle) < source) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  Choice choice_;
  Fixed fixed_;
};

int64_t length_of(const DatasetStage& stage) { return stage.traits().size.value_or(kEndless); }

Choice every(int64_t step, int64_t first, int64_t count) {
  return {count, [=](int64_t index) { return first + index * step; }};
}

/// The elements from `first` on, of which a finite shuffled data set gives the same in every epoch.
Dataset range(const StagePointer& input, int64_t first, int64_t count) {
  const bool holds = input->traits().last_shuffle && input->traits().size != kEndless;
  if (!holds) return Dataset(std::make_shared<Select>(input, every(1, first, count), Fixed::Nothing));
  // A take alone is a look at the data, and mixes nothing.
  if (first > 0 && input->traits().overlap > 0)
    fail<UsageError>(
        "skip: these windows overlap and are shuffled, so the rest shares rows with what is skipped. Use split.");
  return with_shuffle_restored(
      std::make_shared<Select>(input, every(1, first, count), first > 0 ? Fixed::Places : Fixed::Order));
}

/// Cuts the data into `second` equal stretches, and draws one element from each for the second part.
std::pair<Choice, Choice> split_elements(int64_t size, int64_t second, uint64_t key) {
  const auto drawn = [=](int64_t stretch) {
    const int64_t start = scale(stretch, size, second);
    return start + below(mix(key, stretch), scale(stretch + 1, size, second) - start);
  };
  const int64_t first = size - second;
  const auto left = [=](int64_t index) {
    const auto stretch = static_cast<int64_t>((__int128_t{index + 1} * second - 1) / first);
    return index + stretch + (index + stretch >= drawn(stretch) ? 1 : 0);
  };
  return {{first, left, true}, {second, drawn, true}};
}

/// Runs of neighbours.
struct Runs {
  std::vector<int64_t> firsts;
  std::vector<int64_t> places{0};

  void add(int64_t first, int64_t end) {
    if (first == end) return;
    firsts.push_back(first);
    places.push_back(places.back() + end - first);
  }
  int64_t operator()(int64_t index) const {
    const int64_t run = run_of(places, index);
    return firsts[run] + index - places[run];
  }
};

/// Cuts each group into stretches of blocks, and draws one run from each, so that the parts share few blocks.
std::pair<Choice, Choice> split_blocks(const Blocks& blocks, int64_t second, uint64_t key) {
  constexpr int64_t kFewestStretches = 128;
  constexpr int64_t kBlocksPerRun = 2;
  const std::vector<int64_t>& starts = blocks.starts;
  const int64_t size = starts.back();
  const int64_t last = std::ssize(starts) - 1;
  const int64_t span =
      std::clamp<int64_t>(last / kFewestStretches, 1, scale(kBlocksPerRun, size, std::min(second, size - second)));
  Runs left;
  Runs drawn;
  for (int64_t start = 0, end = 0; start < size; start = end) {
    end =
        std::min(starts[std::min(run_of(starts, start) + span, last)], blocks.groups[run_of(blocks.groups, start) + 1]);
    const int64_t count = scale(end, second, size) - scale(start, second, size);
    // The run goes round the stretch's end, so that every element is as likely to be in it.
    int64_t from = start + below(mix(key, start), end - start);
    if (const int64_t edge = starts[run_of(starts, from)]; edge > start && count >= from - edge) from = edge;
    const int64_t wrapped = std::max<int64_t>(from + count - end, 0);
    drawn.add(start, start + wrapped);
    left.add(start + wrapped, from);
    drawn.add(from, from + count - wrapped);
    left.add(from + count - wrapped, end);
  }
  return {{size - second, std::move(left), true}, {second, std::move(drawn), true}};
}

std::pair<Choice, Choice> choose_parts(const DatasetStage& stage, double fraction, const SplitOptions& options) {
  const int64_t overlap = stage.traits().overlap;
  const int64_t size = std::max<int64_t>(length_of(stage) - overlap, 0);
  const int64_t second = std::llround(fraction * static_cast<double>(size));
  if (second == 0 || second == size) {
    fail<UsageError>(
        "split: a share of {} of {} elements leaves one part empty{}", fraction, length_of(stage),
        overlap > 0 ? fmt::format(", as {} at the cut share rows with both. Use shorter windows.", overlap) : "");
  }
  if (!options.shuffle || overlap > 0) return {every(1, 0, size - second), every(1, size - second + overlap, second)};
  const uint64_t key = mix(0, options.seed);
  if (stage.traits().access == Access::ByBlock) {
    const Blocks blocks = stage.blocks();
    if (blocks.total_bytes > options.by_element_bytes) return split_blocks(blocks, second, key);
  }
  return split_elements(size, second, key);
}

}  // namespace

Dataset Dataset::take(int64_t count) const {
  if (count < 0) fail<UsageError>("take: the count is 0 or more, not {}", count);
  return range(input_for("take", *this), 0, std::min(count, length_of(*stage_)));
}

Dataset Dataset::skip(int64_t count) const {
  if (count < 0) fail<UsageError>("skip: the count is 0 or more, not {}", count);
  const int64_t first = std::min({count, length_of(*stage_), kEndless - 1});
  return range(input_for("skip", *this), first, is_endless() ? kEndless : length_of(*stage_) - first);
}

Dataset Dataset::shard(int64_t count, int64_t index) const {
  constexpr int64_t kMostShards = int64_t{1} << 30;
  if (index < 0 || index >= count || count > kMostShards)
    fail<UsageError>("shard: it needs 0 <= index < count <= {}, but got the count {} and the index {}", kMostShards,
                     count, index);
  const int64_t size = is_endless() ? kEndless : divide_up(std::max<int64_t>(length_of(*stage_) - index, 0), count);
  return Dataset(std::make_shared<Select>(input_for("shard", *this), every(count, index, size), Fixed::Nothing));
}

std::pair<Dataset, Dataset> Dataset::split(double fraction, const SplitOptions& options) const {
  const StagePointer& input = input_for("split", *this);
  const Traits& traits = input->traits();
  if (!(fraction > 0 && fraction < 1)) fail<UsageError>("split: the share lies between 0 and 1, not {}", fraction);
  if (is_endless())
    fail<UsageError>("split: the data set is endless, so both parts would get every element. Split before repeat.");
  if (traits.is_repeated)
    fail<UsageError>("split: the data set is repeated, so its parts would share elements. Split before repeat.");
  if (StagePointer unshuffled = input_of_shuffle(*input); unshuffled != nullptr && traits.last_shuffle) {
    SplitOptions drawn = options;
    drawn.shuffle = true;
    const auto [first, second] = Dataset(std::move(unshuffled)).split(fraction, drawn);
    return {first.shuffle(*traits.last_shuffle), second.shuffle(*traits.last_shuffle)};
  }
  // Where places say too little about the rows, the input is split, and each part goes through this stage.
  const bool has_no_cut = traits.overlap == kEndless || (traits.overlap > 0 && !traits.size);
  const auto* unary = dynamic_cast<const UnaryStage*>(input.get());
  if (const Recipe recipe = unary != nullptr ? unary->recipe() : Recipe();
      recipe && (has_no_cut || traits.has_shifting_places)) {
    const auto [first, second] = Dataset(unary->input()).split(fraction, options);
    return {recipe(first), recipe(second)};
  }
  if (has_no_cut) {
    fail<UsageError>("split: these windows share rows, and {}",
                     traits.overlap == kEndless
                         ? "their order is lost, so both parts would get the same rows. Split before shuffle."
                         : "their number is unknown, so no cut between them can be found. Make windows of each of two "
                           "series, or of data whose size is known.");
  }
  if (!traits.size && !options.shuffle)
    fail<UsageError>(
        "split: the data set's size is unknown, and so is where its end starts. Let it shuffle, or split data whose "
        "size is known.");
  auto [first, second] = choose_parts(*input, fraction, options);
  return {with_shuffle_restored(std::make_shared<Select>(input, std::move(first), Fixed::Places)),
          with_shuffle_restored(std::make_shared<Select>(input, std::move(second), Fixed::Places))};
}

}  // namespace trainer
