#include "dist/member.h"

#include <algorithm>
#include <numeric>

#include "core/recorder.h"
#include "dist/gradient_buckets.h"
#include "ops/collective/collective.h"
#include "trainer/ops/create.h"
#include "trainer/ops/layout.h"
#include "trainer/process.h"

namespace trainer {
namespace {

/// A view that `replica` uses as it is, with no mirror.
Tensor view_for(const Replica& replica, const Tensor& x) {
  const Shard& shard = replica.shard;
  Tensor view = x.rank() == 0 ? x.detach() : slice(x.detach(), 0, {shard.first, shard.first + shard.rows});
  if (x.mask().defined()) view = view.with_mask(view_for(replica, x.mask()));
  view.state().maker = replica.id;
  return view;
}

void meet() {
  const Tensor token = sum_buffer(1);
  token.assign(zeros({}));
  start_sum("a change to the weights", token);
  finish_sums();
}

}  // namespace

Member::Member(const Placement& placement, int local, Communicator& communicator)
    : local_(local),
      device_(placement.devices[local]),
      part_(static_cast<int>(std::count(placement.devices.begin(), placement.devices.begin() + local, device_))),
      parts_(static_cast<int>(std::count(placement.devices.begin(), placement.devices.end(), device_))),
      communicator_(communicator) {
  index = std::accumulate(placement.counts.begin(), placement.counts.begin() + process_rank(), local);
  count = std::accumulate(placement.counts.begin(), placement.counts.end(), 0);
  first_in_process = local == 0;
}

Tensors Member::take_rows(TensorList batch, int64_t rows) {
  const int64_t each = rows / count;
  const int64_t longer = rows % count;
  shard = index < rows ? Shard{index * each + std::min<int64_t>(index, longer), each + (index < longer ? 1 : 0), rows}
                       : Shard{0, 1, rows, false};
  Tensors own;
  for (const Tensor& tensor : batch) own.push_back(view_for(*this, tensor));
  return own;
}

bool Member::shares(const Tensor& tensor) const {
  return !writes_shared_ && tensor.defined() && mirrors_->is_shared(local_, *tensor.state().storage);
}

void Member::write_shared(FunctionRef<void(int, int)> write) {
  const auto between_meetings = [&] {
    meet();
    writes_shared_ = true;
    write(part_, parts_);
    writes_shared_ = false;
    meet();
  };
  // A plan has all its memory before it starts, so no replica runs out after another has written its part.
  Recorder::current() != nullptr ? between_meetings() : void(Recorder::record(between_meetings));
}

std::unique_ptr<GradientSums> Member::gradient_sums() { return std::make_unique<GradientBuckets>(); }

void Member::start_sum(const View& values, const View& scratch, const char* purpose) {
  communicator_.start_sum(
      local_, {values.as<std::byte>(), values.shape.elements(), values.dtype, scratch.as<std::byte>(), purpose});
}

void Member::leave() noexcept {
  communicator_.leave(local_);
  in_flight.clear();
  fault_flags.clear();
  writes_shared_ = false;
}

}  // namespace trainer
