#include "trainer/ops/norm.h"

#include <cmath>

#include "core/primitives.h"
#include "ops/collective/collective.h"
#include "ops/norm/launches.h"
#include "ops/operands.h"
#include "trainer/ops/create.h"
#include "trainer/ops/layout.h"

namespace trainer {
namespace {

// The inputs on the tape.
enum Input : uint8_t { kX, kGamma, kBeta };

void check_vector(std::string_view name, std::string_view role, const Tensor& vector, const Shape& x, int axis) {
  if (!vector.defined() || vector.shape() == Shape{x[axis]}) return;
  fail<ShapeError>("{}: {} has the shape {}, but it needs ({}): one value for each position on axis {} of the input {}",
                   name, role, vector.shape(), x[axis], axis, x);
}

void check_operands(std::string_view name, const Shape& x, const Tensor& gamma, const Tensor& beta,
                    BatchNormOptions options) {
  if (options.axis < -x.rank() || options.axis >= x.rank()) {
    fail<ShapeError>("{}: the input {} has no axis {}", name, x, options.axis);
  }
  if (!std::isfinite(options.epsilon) || options.epsilon < 0) {
    fail<UsageError>("{}: epsilon is {}, but must be finite and not negative", name, options.epsilon);
  }
  check_vector(name, "gamma", gamma, x, options.axis);
  check_vector(name, "beta", beta, x, options.axis);
}

/// A view in which one axis has another place, and the others keep their order.
Tensor move_axis(const Tensor& x, int from, int to) {
  from = x.shape().resolve(from);
  to = x.shape().resolve(to);
  if (from == to) return x;
  Shape others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) others.push_back(axis);
  }
  return transpose(x, others.slice(0, to).append({from}).append(others.slice(to)));
}

/// Contiguous float32 [rows, the last axis], with no tape.
Tensor as_matrix(const Tensor& x) {
  return strided_view(plain_floats(x), around_axis(x.shape(), -1).slice(0, 2), {x.dim(-1), 1});
}

Tensor empty_sums(const Tensor& matrix) { return empty({3, matrix.dim(1)}, DType::Float64); }

/// Sets the gradients of gamma and beta, where either is needed, to the outputs of a launch.
template <class Op>
void set_weight_gradients(Backward& backward, const Op& op, TensorList inputs) {
  if (!backward.needs(kGamma) && !backward.needs(kBeta)) return;
  const Shape shape{backward.gradient().dim(-1)};
  const Tensor of_gamma = empty(shape);
  const Tensor of_beta = empty(shape);
  launch(op, inputs, {of_gamma, of_beta});
  if (backward.needs(kGamma)) backward.set(kGamma, of_gamma);
  if (backward.needs(kBeta)) backward.set(kBeta, of_beta);
}

template <class Op>
void set_input_gradient(Backward& backward, const Op& op, TensorList inputs) {
  if (!backward.needs(kX)) return;
  const Tensor of_x = empty(backward.gradient().shape());
  launch(op, inputs, of_x);
  backward.set(kX, of_x);
}

struct Statistics {
  Tensor mean;
  Tensor residue;  ///< Defined if these are the batch's own.
  Tensor variance;
};

void set_channel_gradients(float epsilon, Backward& backward) {
  const Tensor& x = backward.saved(0);
  const auto [mean, residue, variance] = Statistics{backward.saved(1), backward.saved(2), backward.saved(3)};
  const Tensor g = plain_floats(backward.gradient());
  Tensor sums;
  if (residue.defined() || backward.needs(kGamma) || backward.needs(kBeta)) {
    sums = empty_sums(x);
    launch(ChannelGradientSums{}, {x, mean, g}, sums);
  }
  set_weight_gradients(backward, ChannelWeightGradients{epsilon}, {sums, residue, variance});
  set_input_gradient(backward, ChannelInputGradient{epsilon},
                     {x, mean, residue, variance, backward.saved(4), g,
                      residue.defined() && backward.needs(kX) ? sum_over_replicas(sums) : Tensor()});
}

/// `x` has its channels last, and `matrix` holds its values. The result has them on the options' axis.
Tensor normalize(std::string_view name, const Tensor& x, const Tensor& matrix, const Statistics& statistics,
                 const Tensor& gamma, const Tensor& beta, BatchNormOptions options) {
  const auto& [mean, residue, variance] = statistics;
  const Tensor scale = plain_floats(gamma);
  const Tensor y = empty(x.shape());
  launch(NormalizeChannels{options.epsilon}, {matrix, mean, residue, variance, scale, plain_floats(beta)},
         as_matrix(y));
  const Tensor result =
      with_gradient(name, y, {x, gamma, beta}, {matrix, mean, residue, variance, scale},
                    [epsilon = options.epsilon](Backward& backward) { set_channel_gradients(epsilon, backward); });
  return move_axis(result, -1, options.axis);
}

}  // namespace

BatchNormResult batch_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, BatchNormOptions options) {
  constexpr std::string_view kName = "batch_norm";
  check_operands(kName, x.shape(), gamma, beta, options);
  const Tensor channels_last = move_axis(x, options.axis, -1);
  const Tensor matrix = as_matrix(channels_last);
  const Tensor sums = empty_sums(matrix);
  launch(ChannelSums{}, matrix, sums);
  const Shape channels{matrix.dim(1)};
  const Statistics statistics{empty(channels), empty(channels), empty(channels)};
  launch(ChannelMoments{}, sum_over_replicas(sums, "a sum for the batch's statistics"),
         {statistics.mean, statistics.residue, statistics.variance});
  return {normalize(kName, channels_last, matrix, statistics, gamma, beta, options), statistics.mean,
          statistics.variance};
}

Tensor normalize_channels(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& gamma,
                          const Tensor& beta, BatchNormOptions options) {
  constexpr std::string_view kName = "normalize_channels";
  check_operands(kName, x.shape(), gamma, beta, options);
  if (!mean.defined() || !variance.defined()) {
    fail<UsageError>("{}: it needs both a mean and a variance. For those of the batch, use batch_norm.", kName);
  }
  check_vector(kName, "the mean", mean, x.shape(), options.axis);
  check_vector(kName, "the variance", variance, x.shape(), options.axis);
  const Tensor channels_last = move_axis(x, options.axis, -1);
  return normalize(kName, channels_last, as_matrix(channels_last), {plain_floats(mean), {}, plain_floats(variance)},
                   gamma, beta, options);
}

Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, float epsilon) {
  check_operands(LayerNormForward::kName, x.shape(), gamma, beta, {.epsilon = epsilon});
  const Tensor matrix = as_matrix(x);
  const Tensor scale = plain_floats(gamma);
  const Tensor y = empty(x.shape());
  const Tensor statistics = empty({matrix.dim(0), 3});
  launch(LayerNormForward{epsilon}, {matrix, scale, plain_floats(beta)}, {y, statistics});
  return with_gradient(
      LayerNormForward::kName, y, {x, gamma, beta}, {matrix, statistics, scale}, [](Backward& backward) {
        const Tensor g = plain_floats(backward.gradient());
        set_weight_gradients(backward, LayerNormWeightGradients{}, {backward.saved(0), backward.saved(1), g});
        set_input_gradient(backward, LayerNormInputGradient{},
                           {backward.saved(0), backward.saved(1), g, backward.saved(2)});
      });
}

}  // namespace trainer
