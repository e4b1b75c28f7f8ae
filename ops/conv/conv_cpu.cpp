#include "ops/conv/algorithms_cpu.h"
#include "ops/kernel/math.h"

// Runs the algorithms that order.h chooses for a launch, and cuts their work into tasks.

TRAINER_KERNELS_BEGIN
namespace {

// Multiply-adds below which a task is not worth handing to another thread.
constexpr int64_t kTaskWork = 1 << 16;

template <Activation Kind>
void gradient_before(const float* gradient, const float* y, int64_t count, float* to) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) store(activation_gradient(Kind, load(gradient + i), load(y + i)), to + i);
  const int64_t left = count - i;
  if (left > 0) store(activation_gradient(Kind, load(gradient + i, left), load(y + i, left)), to + i, left);
}

/// With no filters, nothing depends on the input.
struct ZeroInputGradient {
  static int64_t floats() { return 0; }
  void run() const {
    const auto& [rows, columns] = problem.window;
    std::fill_n(problem.x_gradient, problem.batch * rows.inputs * columns.inputs * problem.channels, 0.0F);
  }
  const ConvProblem& problem;
};

ConvProblem shared_part(const Convolution& op, const Call& call) {
  const Shape& kernel = call.inputs[1].shape;
  ConvProblem problem{{op.window, call.inputs[0].shape[0], kernel[2], kernel[3]}, op.activation};
  problem.workers = call.workers;
  problem.workspace = reinterpret_cast<float*>(call.workspace);
  problem.x = call.inputs[0].as();
  problem.kernel = call.inputs[1].as();
  return problem;
}

template <class Visit>
void for_each_algorithm(const Conv2DForward& op, const Call& call, const Visit& visit) {
  ConvProblem problem = shared_part(op, call);
  problem.bias = call.inputs[2].as();
  problem.y = call.outputs[0].as();
  if (call.outputs[0].shape.elements() == 0) return;
  if (suits_winograd(problem)) return visit(winograd_forward(), problem);
  visit(suits_few_channels(problem) ? few_channels_forward() : unfolded_forward(), problem);
}

template <class Visit>
void for_each_algorithm(const Conv2DBackward& op, const Call& call, const Visit& visit) {
  ConvProblem problem = shared_part(op, call);
  problem.y = call.inputs[2].as();
  problem.y_gradient = call.inputs[3].as();
  problem.x_gradient = call.outputs[0].as();
  problem.kernel_gradient = call.outputs[1].as();
  problem.bias_gradient = call.outputs[2].as();
  problem.wants_input_gradient = call.outputs[0].present && call.outputs[0].shape.elements() > 0;
  problem.wants_weight_gradients = (call.outputs[1].present || call.outputs[2].present) && problem.filters > 0;
  if (!problem.wants_input_gradient && !problem.wants_weight_gradients) return;
  if (problem.filters == 0) return visit(algorithm_of<ZeroInputGradient>(), problem);
  if (suits_winograd(problem)) return visit(winograd_backward(), problem);
  if (problem.wants_weight_gradients) {
    visit(suits_few_channels(problem) ? few_channels_weight_gradients() : unfolded_weight_gradients(), problem);
  }
  if (problem.wants_input_gradient) visit(folded_input_gradient(), problem);
}

template <class Op>
int64_t workspace(const Op& op, const Call& call) {
  int64_t floats = 0;
  for_each_algorithm(op, call, [&](ConvAlgorithm algorithm, const ConvProblem& problem) {
    floats = std::max(floats, algorithm.workspace_floats(problem));
  });
  return floats * int64_t{sizeof(float)};
}

template <class Op>
void run(const Op& op, const Call& call) {
  for_each_algorithm(op, call, [](ConvAlgorithm algorithm, const ConvProblem& problem) { algorithm.run(problem); });
}

/// Every band lays the weights out anew, which must be little beside an image's work.
RowCut cut_forward(const Conv2DForward& op, const Call& call) {
  const int64_t pixels = op.window.rows.outputs * op.window.columns.outputs;
  const int64_t weights = call.inputs[1].shape.elements();
  return weights <= 40'000 && (pixels >= 400 || weights <= 32 * pixels) ? kByRow<1, 2> : RowCut();
}

const Registration<Conv2DForward, run<Conv2DForward>, workspace<Conv2DForward>, cut_forward> kForward;
const Registration<Conv2DBackward, run<Conv2DBackward>, workspace<Conv2DBackward>> kBackward;

}  // namespace

Pieces cut_for_workers(const ConvProblem& problem, int64_t items, int64_t item_work, int64_t least, int64_t grain) {
  least = std::max(least, divide_up(kTaskWork, item_work + 1));
  const int64_t rounds = std::min<int64_t>(items / least / problem.workers, 16);
  return Pieces::at_most(rounds > 0 ? rounds * problem.workers : items / least, items, grain);
}

Pieces cut_channels(const ConvProblem& problem, int64_t channels, int64_t widest, int64_t tasks) {
  const bool shared = problem.pixels() >= divide_up(2 * kTaskWork, problem.partial_size() + 1);
  const int64_t wanted = shared ? divide_up(problem.workers, std::max<int64_t>(tasks, 1)) : 1;
  return Pieces::at_most(std::max(divide_up(channels, widest), wanted), channels, kLine);
}

void add_chunks(const ConvProblem& problem, const float* partials, int64_t chunks) {
  const int64_t stride = problem.partial_size();
  const auto add = [&](const float* from, int64_t count, float* to) {
    if (to == nullptr) return;
    const int64_t grain = round_up(kTaskWork / 4 / (chunks + 1), kLine);
    parallel_ranges(problem.workers, count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i += kLanes) {
        Floats sum = 0.0F;
        for (int64_t chunk = 0; chunk < chunks; ++chunk) sum = sum + load(from + chunk * stride + i, end - i);
        store(sum, to + i, end - i);
      }
    });
  };
  const int64_t kernel_size = problem.depth() * problem.filters;
  add(partials, kernel_size, problem.kernel_gradient);
  add(chunks > 0 ? partials + kernel_size : partials, problem.filters, problem.bias_gradient);
}

void gather_gradient(const ConvProblem& problem, Span pixels, Span filters, float* to) {
  const bool whole = filters.count == problem.filters;
  const int64_t length = whole ? pixels.count * filters.count : filters.count;
  const auto copy = problem.activation == Activation::Relu   ? gradient_before<Activation::Relu>
                    : problem.activation == Activation::Tanh ? gradient_before<Activation::Tanh>
                                                             : gradient_before<Activation::Linear>;
  const float* const y = problem.y != nullptr ? problem.y : problem.y_gradient;
  for (int64_t run = 0; run < (whole ? 1 : pixels.count); ++run, to += length) {
    const int64_t offset = (pixels.first + run) * problem.filters + filters.first;
    copy(problem.y_gradient + offset, y + offset, length, to);
  }
}

void apply_tanh(float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) store(tanh_of(load(values + i, count - i)), values + i, count - i);
}

TRAINER_KERNELS_END
