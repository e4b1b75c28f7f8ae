#include "core/primitives.h"
#include "models/training/samples.h"
#include "ops/collective/totals.h"
#include "trainer/metrics.h"
#include "trainer/ops.h"

namespace trainer {
namespace {

Tensor host_part(const Tensor& sums) { return slice(sums, 0, {0, 2}); }
Tensor device_part(const Tensor& sums) { return slice(sums, 0, {2, 4}); }

std::vector<double> read(const Tensor& sums) {
  HeldTotals::release();
  return sums.to_vector<double>();
}

}  // namespace

Mean::Mean() : sums_(zeros({4}, DType::Float64)) {}

void Mean::add(const Tensor& values, const Tensor& weights) const {
  const NoGrad no_grad;
  // A scalar stands for its batch, of which a replica has a share.
  const double share = values.rank() == 0 && Replica::current() != nullptr ? Replica::current()->shard.share() : 1;
  if (!weights.defined())
    return accumulate(host_part(sums_), sum(values), share, share * static_cast<double>(values.elements()));
  const Tensor each = spread_over(weights, values.shape(), "the weights");
  accumulate(host_part(sums_), sum(where(each, values * each, 0)), share, 0);
  accumulate(device_part(sums_), sum(each), share, 0);
}

void Mean::add_mean(const Tensor& mean, double count) const { accumulate(host_part(sums_), mean, count, count); }

void Mean::add_mean(const Tensor& mean, const Tensor& count) const {
  accumulate(host_part(sums_), mean.detach() * count.detach(), 1, 0);
  accumulate(device_part(sums_), count, 1, 0);
}

double Mean::total() const { return read(sums_).front(); }

double Mean::result() const {
  const std::vector<double> sums = read(sums_);
  const double count = sums[1] + sums[2];
  return count == 0 ? 0 : sums[0] / count;
}

void Mean::reset() const { fill(sums_, 0); }

}  // namespace trainer
