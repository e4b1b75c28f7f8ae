#include "dist/gradient_buckets.h"

#include "core/arithmetic.h"
#include "core/primitives.h"
#include "ops/collective/collective.h"
#include "ops/operands.h"
#include "ops/update/update.h"

// Each replica checks its own gradients before they are summed, so that an error can name it.

namespace trainer {
namespace {

constexpr const char* kPurpose = "the gradients";
constexpr int64_t kBucketElements = int64_t{1} << 18;

/// Each gradient in a bucket starts on a cache line.
int64_t room_for(const Tensor& gradient) { return round_up(gradient.elements(), 16); }

void write_own_share(const Tensor& place, const Tensor& gradient) {
  Replica::current()->shard.counts ? copy_into(place, gradient) : fill(place, 0);
}

}  // namespace

void GradientBuckets::add(const char* name, Tensor& gradient) {
  any_added_ = true;
  if (gradient.elements() < kBucketElements) {
    waiting_.push_back(&gradient);
    (names_ += name) += '\n';
    elements_ += room_for(gradient);
    if (elements_ >= kBucketElements) send_bucket();
    return;
  }
  gradient = gradient.detach();
  gradient = plain_floats(gradient);
  const TensorState& state = gradient.state();
  if (state.storage.use_count() > 1 || state.storage->is_borrowed() || state.offset != 0 ||
      !Replica::current()->shard.counts) {
    const Tensor own = empty(gradient.shape());
    write_own_share(own, gradient);
    gradient = own;
  }
  check_gradients(name, gradient);
  start_plain_sum(kPurpose, gradient);
}

void GradientBuckets::finish() {
  // Even with nothing in it, a GPU's last bucket carries the word on faults.
  if (!waiting_.empty() || (any_added_ && current_device() != Device::cpu())) send_bucket();
  finish_sums();
}

void GradientBuckets::send_bucket() {
  const Tensor bucket = sum_buffer(elements_);
  Tensors packed;
  int64_t first = 0;
  for (Tensor* gradient : waiting_) {
    const Tensor& place =
        packed.emplace_back(strided_view(bucket, gradient->shape(), contiguous_strides(gradient->shape()), first));
    write_own_share(place, *gradient);
    *gradient = place;
    first += room_for(place);
  }
  if (!packed.empty()) check_gradients(names_, packed);
  start_sum(kPurpose, bucket);
  waiting_.clear();
  names_.clear();
  elements_ = 0;
}

}  // namespace trainer
