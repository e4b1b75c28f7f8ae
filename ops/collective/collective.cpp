#include "ops/collective/collective.h"

#include <cmath>

#include "core/primitives.h"
#include "ops/operands.h"
#include "ops/update/launches.h"
#include "ops/update/update.h"
#include "trainer/ops/create.h"
#include "trainer/ops/layout.h"

// A GPU's host learns of a fault late, and other replicas must not update their weights meanwhile. So a sum carries a
// flag for each replica, which is NaN while a fault stands there, and a flag that is not finite is a fault everywhere.

namespace trainer {
namespace {

/// -> values, scratch. Both are in use until the next FinishSums.
struct StartSum {
  static constexpr const char* kName = "start_sum";
  Replica* replica;
  const char* purpose;
};

/// -> the buffers of the sums that were started, so that a plan keeps them until now.
struct FinishSums {
  static constexpr const char* kName = "finish_sums";
  Replica* replica;
};

void run(const StartSum& op, const Call& call) { op.replica->start_sum(call.outputs[0], call.outputs[1], op.purpose); }
void run(const FinishSums& op, const Call& /*call*/) { op.replica->finish_sums(); }

/// One host function serves every kind of device.
template <class Op>
struct CollectiveRegistration {
  CollectiveRegistration() {
    const auto start = [](const Call& call) { run(*static_cast<const Op*>(call.attributes), call); };
    operation(Op::kName).kernels.fill({.run = start, .workspace = nullptr, .is_collective = true});
  }
};
const CollectiveRegistration<StartSum> kStartSum;
const CollectiveRegistration<FinishSums> kFinishSums;

thread_local int64_t sums_so_far = 0;

int64_t flag_count() { return current_device() == Device::cpu() ? 0 : Replica::current()->count; }

void raise_peer_fault(const Fault& fault) {
  fail<PeerFault>("replica {} found a bad value, and reports it itself. No weight was changed after that.", fault.row);
}

Tensor summed_values(const Tensor& x, std::string_view checked_as) {
  const Tensor buffer = sum_buffer(x.elements(), x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  Tensor values = strided_view(buffer, x.shape(), contiguous_strides(x.shape()));
  Replica::current()->shard.counts ? copy_into(values, x) : fill(values, 0);
  if (!checked_as.empty()) check_finite(checked_as, values);
  start_sum(checked_as.empty() ? "a sum over the replicas" : checked_as, buffer);
  finish_sums();
  return values;
}

}  // namespace

int64_t sums_started() { return sums_so_far; }

Tensor sum_buffer(int64_t count, DType dtype) { return empty({count + flag_count()}, dtype); }

void start_sum(std::string_view purpose, const Tensor& buffer) {
  if (flag_count() > 0) {
    const Tensor flags = slice(buffer, 0, {.start = buffer.elements() - flag_count()});
    const Tensor own = select(flags, 0, Replica::current()->index);
    fill(flags, 0);
    fill(own, NAN);
    assign_state(own, zeros({}));
    Replica::current()->fault_flags.push_back(flags);
  }
  start_plain_sum(purpose, buffer);
}

void start_plain_sum(std::string_view purpose, const Tensor& values) {
  Replica& replica = *Replica::current();
  const Tensor scratch = empty({replica.scratch_bytes(values.elements() * element_size(values.dtype()))}, DType::UInt8);
  ++sums_so_far;
  replica.in_flight.insert(replica.in_flight.end(), {values, scratch});
  launch(StartSum{&replica, intern(purpose)}, {}, {values, scratch});
}

void finish_sums() {
  Replica& replica = *Replica::current();
  if (replica.in_flight.empty()) return;
  launch(FinishSums{&replica}, {}, replica.in_flight);
  replica.in_flight.clear();
  if (replica.fault_flags.empty()) return;
  // A fault stays, so the last flags say all that the earlier ones do.
  Tensors each = unstack(plain_floats(replica.fault_flags.back()), 0);
  replica.fault_flags.clear();
  each.insert(each.begin(), Tensor());
  launch(CheckMagnitude{{.raise = raise_peer_fault}, 0}, each, {});
}

Tensor sum_over_replicas(const Tensor& x, std::string_view checked_as) {
  if (Replica::current() == nullptr) return x;
  return with_gradient("the sum over the replicas", summed_values(x.detach(), checked_as), x, {},
                       [](Backward& backward) { backward.set(0, summed_values(backward.gradient(), {})); });
}

Tensor all_rows(const Tensor& x) {
  if (Replica::current() == nullptr || !x.defined()) return x;
  const Shard& shard = Replica::current()->shard;
  if (x.rank() == 0 || x.dim(0) != shard.rows) {
    fail<ShapeError>("a replica has {} rows of the batch, but a tensor that needs one for each has the shape {}",
                     shard.rows, x.shape());
  }
  std::vector<Margins> margins(x.rank(), {0, 0});
  margins[0] = {shard.first, shard.total - shard.first - shard.rows};
  return cast(sum_over_replicas(pad(cast(x, is_floating(x.dtype()) ? x.dtype() : DType::Float64), margins)), x.dtype());
}

Tensor own_rows(const Tensor& x) {
  if (Replica::current() == nullptr) return x;
  const Shard& shard = Replica::current()->shard;
  return slice(x, 0, {shard.first, shard.first + shard.rows});
}

}  // namespace trainer
