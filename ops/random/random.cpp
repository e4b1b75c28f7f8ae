#include "trainer/ops/random.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>
#include <optional>

#include "core/keyed_draws.h"
#include "core/replica.h"
#include "core/tape.h"
#include "ops/elementwise/apply.h"
#include "ops/index/checks.h"
#include "ops/operands.h"
#include "ops/random/deferred_draws.h"
#include "ops/random/philox.h"
#include "ops/random/streams.h"
#include "ops/update/update.h"
#include "trainer/ops/common_draws.h"
#include "trainer/ops/create.h"
#include "trainer/ops/elementwise.h"

namespace trainer {

namespace {

thread_local bool draws_are_common = false;

/// The rows of this thread's replica, if the first axis of `shape` can be those or their steps. Otherwise 0.
int64_t rows_in(const Shape& shape, bool any_steps) {
  if (Replica::current() == nullptr || draws_are_common || shape.rank() == 0) return 0;
  const int64_t rows = Replica::current()->shard.rows;
  return shape[0] == rows || shape[0] == rows * FoldedRows::steps() || (any_steps && shape[0] % rows == 0) ? rows : 0;
}

/// A replica draws its own rows of what one device would draw.
Tensor draw_values(Draw op, const Tensor& number, const Shape& shape, DType dtype) {
  const int64_t rows = rows_in(shape, false);
  const int64_t first = rows > 0 ? shape.elements() / rows * Replica::current()->shard.first : 0;
  const int64_t unwanted = first % 4;
  op.skipped = first - unwanted;
  const Tensor values = empty(unwanted == 0 ? shape : Shape{unwanted + shape.elements()}, dtype);
  launch(op, number, values);
  return strided_view(values, shape, contiguous_strides(shape), unwanted);
}

struct MadeStream {
  std::weak_ptr<void> state;
  /// Nothing if it is gone, or among these.
  std::function<std::optional<RandomStream>(std::span<const RandomStream>)> unless_among;
};
thread_local std::vector<MadeStream> made_in_this_thread;

}  // namespace

struct RandomStream::State {
  static std::shared_ptr<State> make_listed(uint64_t seed, uint64_t number) {
    auto state = std::make_shared<State>(seed, number);
    std::vector<MadeStream>& made = made_in_this_thread;
    if (made.size() == made.capacity()) {
      std::erase_if(made, [](const MadeStream& stream) { return stream.state.expired(); });
      made.reserve(2 * made.size());
    }
    made.push_back({state, [weak = std::weak_ptr(state)](std::span<const RandomStream> known) {
                      const std::shared_ptr<State> own = weak.lock();
                      const bool is_known = std::ranges::find(known, own, &RandomStream::state_) != known.end();
                      return own == nullptr || is_known ? std::nullopt : std::optional(RandomStream(own));
                    }});
    return state;
  }

  explicit State(uint64_t seed, uint64_t number) {
    const philox4x32_ctr_t words = scalar::random_block(seed, number, 0);
    key = scalar::joined(words.v[0], words.v[1]);
  }

  Tensor draw(Draw op, const Shape& shape, DType dtype) {
    if (KeyedDraws* keyed = KeyedDraws::current()) {
      const philox4x32_ctr_t words = scalar::random_block(key, keyed->key(), 0);
      op.key = scalar::joined(words.v[0], words.v[1]);
      return draw_values(op, Tensor({}, std::vector{keyed->next_draw()}), shape, dtype);
    }
    // A replica has a count of its own, on its device.
    std::unique_lock lock(mutex, std::defer_lock);
    if (Replica::current() == nullptr) {
      lock.lock();
      draws = draws.to(current_device());
    }
    op.key = key;
    const Tensor counter = DeferredDraws::stand_in(draws);
    Tensor result = draw_values(op, counter, shape, dtype);
    increment(counter);
    return result;
  }

  std::atomic<uint64_t> key;  // A data set's workers read it with no lock, also while a checkpoint restores it.
  std::mutex mutex;
  // On the device, so that a replay draws anew.
  Tensor draws{{}, std::vector<int64_t>{0}};
};

namespace {

// Stream 0 is the one with a seed of its own, and stream 1 the shared one.
constexpr uint64_t kSharedStream = 1;

struct Seeding {
  std::mutex mutex;
  uint64_t last_stream = kSharedStream;
  std::optional<RandomStream> shared;
};

Seeding& seeding() {
  static auto* const instance = new Seeding;
  return *instance;
}

void check_normal(std::string_view name, float mean, float stddev) {
  if (!std::isfinite(mean) || !std::isfinite(stddev) || stddev < 0) {
    fail<UsageError>("{}: the mean {} must be finite, and the stddev {} finite and not negative", name, mean, stddev);
  }
}

Tensor keep_scaled(const Tensor& x, const Tensor& keep, float scale) {
  Tensor result = empty(x.shape());
  launch(KeepScaled{scale}, {plain_floats(x), keep}, result);
  return result;
}

}  // namespace

CommonDraws::CommonDraws(bool applies) : outer_(draws_are_common) { draws_are_common = outer_ || applies; }

CommonDraws::~CommonDraws() { draws_are_common = outer_; }

void set_seed(uint64_t seed) {
  const std::lock_guard lock(seeding().mutex);
  set_global_seed(seed);
  seeding().last_stream = kSharedStream;
  seeding().shared.reset();
}

RandomStream::RandomStream() {
  const std::lock_guard lock(seeding().mutex);
  state_ = State::make_listed(global_seed(), ++seeding().last_stream);
}

RandomStream::RandomStream(uint64_t seed) : state_(State::make_listed(seed, 0)) {}

std::vector<RandomStream> other_streams(std::span<const RandomStream> known) {
  std::vector<RandomStream> others;
  for (const MadeStream& made : made_in_this_thread) {
    if (const std::optional<RandomStream> stream = made.unless_among(known)) others.push_back(*stream);
  }
  return others;
}

RandomStream RandomStream::shared() {
  const SharedState shared_by_all;
  const std::lock_guard lock(seeding().mutex);
  if (!seeding().shared) seeding().shared = RandomStream(std::make_shared<State>(global_seed(), kSharedStream));
  return *seeding().shared;
}

Tensor RandomStream::position() const {
  const std::lock_guard lock(state_->mutex);
  return {
      {2},
      std::vector{static_cast<int64_t>(state_->key.load()), DeferredDraws::stand_in(state_->draws).item<int64_t>()}};
}

void RandomStream::set_position(const Tensor& position) const {
  if (position.shape() != Shape{2})
    fail<ShapeError>("set_position: it got the shape {}, but needs (2)", position.shape());
  const std::vector<int64_t> values = position.to_vector<int64_t>();
  seek(values[1]);
  const std::lock_guard lock(state_->mutex);
  state_->key = static_cast<uint64_t>(values[0]);
}

void RandomStream::seek(int64_t draw) const {
  const std::lock_guard lock(state_->mutex);
  DeferredDraws::stand_in(state_->draws).assign(full({}, draw, DType::Int64));
}

Tensor RandomStream::uniform(const Shape& shape, float low, float high) const {
  if (!std::isfinite(high - low) || low > high) {
    fail<UsageError>("random uniform: the range from {} to {} must be finite and rising", low, high);
  }
  return state_->draw({.kind = Draw::Kind::Uniform, .first = low, .second = high}, shape, DType::Float32);
}

Tensor RandomStream::normal(const Shape& shape, float mean, float stddev) const {
  check_normal("random normal", mean, stddev);
  return state_->draw({.kind = Draw::Kind::Normal, .first = mean, .second = stddev}, shape, DType::Float32);
}

Tensor RandomStream::truncated_normal(const Shape& shape, float mean, float stddev) const {
  check_normal("random truncated_normal", mean, stddev);
  return formula_value<formulas::TruncatedNormalQuantile>(uniform(shape, -1, 1)) * stddev + mean;
}

Tensor RandomStream::integers(const Shape& shape, int64_t low, int64_t high) const {
  if (low >= high) fail<UsageError>("random integers: there are none from {} up to, but not including, {}", low, high);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return state_->draw({.kind = Draw::Kind::Integers, .lowest = low, .range = range}, shape, DType::Int64);
}

Tensor RandomStream::bernoulli(const Shape& shape, double probability) const {
  if (!(probability >= 0 && probability <= 1)) {
    fail<UsageError>("random bernoulli: the probability is {}, but must be from 0 to 1", probability);
  }
  const auto range = static_cast<uint64_t>(std::llround(std::ldexp(probability, 32)));
  return state_->draw({.kind = Draw::Kind::Bernoulli, .range = range}, shape, DType::Bool);
}

std::vector<int64_t> RandomStream::permutation(int64_t count, int64_t round) const {
  if (count < 0) fail<UsageError>("permutation: the count is {}, but must be 0 or more", count);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) {
    // Rounds count down from the top, away from the numbers of the draws.
    const philox4x32_ctr_t words = scalar::random_block(state_->key, ~static_cast<uint64_t>(round), i);
    std::swap(order[i], order[scalar::below(i + 1, words.v[0], words.v[1])]);
  }
  return order;
}

Tensor dropout(const Tensor& x, double rate, const RandomStream& stream) {
  if (!(rate >= 0 && rate < 1)) fail<UsageError>("dropout: the rate is {}, but must be at least 0 and below 1", rate);
  if (rate == 0) return cast(x, DType::Float32);
  const auto scale = static_cast<float>(1 / (1 - rate));
  // What is dropped is a weight, or else has the rows first, perhaps folded with their steps.
  const CommonDraws of_weight(x.requires_grad() && x.state().node->is_parameter &&
                              x.state().node->mirrored_as != nullptr);
  const int64_t rows = rows_in(x.shape(), true);
  const Tensor drawn = stream.bernoulli(rows > 0 ? Shape{rows, x.elements() / rows} : x.shape(), 1 - rate);
  const Tensor keep = strided_view(drawn, x.shape(), contiguous_strides(x.shape()));
  return with_gradient("dropout", keep_scaled(x, keep, scale), x, keep, [scale](Backward& backward) {
    backward.set(0, keep_scaled(backward.gradient(), backward.saved(0), scale));
  });
}

}  // namespace trainer
