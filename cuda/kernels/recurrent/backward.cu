#include "cuda/kernels/recurrent/whole_rows.cuh"
#include "cuda/kernels/sum_rows.h"
#include "cuda/kernels/workspace.h"

// Each block carries the state gradients of whole rows from the last step to the first in one launch: see
// whole_rows.cuh. For a layer too wide for that, each step is one kernel for the cell and a product. Both leave each
// sample's gate gradients and previous h in the workspace. The gradients of x and the weights are then products over
// all samples. Only under Determinism::Invariant are the sums in the order of launches.h, and does `sample_chunk` play
// a part.

namespace trainer::cuda {
namespace {

using Op = RecurrentBackward;

struct Backward : Sequence {
  static constexpr bool kStartsAtTheEnd = true;
  const float* saved;
  const float* sequence_gradient;
  float* gates;       ///< [samples, biases, width]: the gradient of `input` and, if it differs, that of `recurrent`.
  float* previous_h;  ///< [samples, units]
  Carried states;
};

/// One unit of one row.
template <class Cell>
class UnitGradient {
 public:
  /// What a step reads from memory.
  struct Arrival {
    scalar::CellStep<Cell, float> cell;
    float gradient;
    bool is_live;
  };

  TRAINER_DEVICE UnitGradient(const Backward& layer, int64_t row, int64_t unit)
      : layer_(layer), row_(row), unit_(unit) {}

  TRAINER_DEVICE void start() { layer_.states.load(row_ * layer_.units + unit_, states_); }

  /// What the cell's gradient does not read, the compiler does not load.
  TRAINER_DEVICE Arrival fetch(int64_t step) const {
    Arrival arrival{{}, kNoTerm, false};
#pragma unroll
    for (int i = 0; i < Cell::kStates; ++i) arrival.cell.previous[i] = saved(step, Cell::value_of_state(i));
#pragma unroll
    for (int i = 0; i < Cell::kValues; ++i) arrival.cell.values[i] = saved(step + 1, i);
    if (layer_.sequence_gradient != nullptr) {
      arrival.gradient = layer_.sequence_gradient[(row_ * layer_.time + step) * layer_.units + unit_];
    }
    arrival.is_live = layer_.is_live(layer_.sample(row_, step));
    return arrival;
  }

  /// All of a step but the product of the result's `recurrent` and the recurrent kernel.
  TRAINER_DEVICE scalar::CellGradients<Cell, float> retreat(int64_t step, const Arrival& arrival) {
    h() += arrival.gradient;
    scalar::CellGradients<Cell, float> result{};
    if (arrival.is_live) {
      result = Cell::gradients(arrival.cell, states_);
      for (int i = 0; i < Cell::kStates; ++i) states_[i] = result.previous[i];
    }
    const int64_t sample = layer_.sample(row_, step);
    layer_.previous_h[sample * layer_.units + unit_] = arrival.is_live ? arrival.cell.previous[0] : 0.0F;
    float* const gates = layer_.gates + sample * Cell::kBiases * layer_.width + unit_;
#pragma unroll
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      gates[gate * layer_.units] = result.input[gate];
      if constexpr (Cell::kBiases > 1) gates[layer_.width + gate * layer_.units] = result.recurrent[gate];
    }
    return result;
  }

  TRAINER_DEVICE float& h() { return states_[0]; }
  TRAINER_DEVICE void finish() const { layer_.states.store(row_ * layer_.units + unit_, states_); }

 private:
  static_assert(Cell::kBiases > 1 || Cell::kAddingGates == Cell::kGates);

  TRAINER_DEVICE float saved(int64_t steps, int value) const {
    return layer_.saved[layer_.saved_index<Cell>(steps, row_, value, unit_)];
  }

  const Backward& layer_;
  int64_t row_;
  int64_t unit_;
  float states_[Cell::kStates] = {};
};

template <class Cell, class Weights>
__global__ void __launch_bounds__(Weights::kThreads, 1) unwind_rows(Backward layer) {
  const Weights weights(layer, false);
  const bool has_unit = threadIdx.x < layer.units;
  for (int64_t row = blockIdx.x; row < layer.batch; row += gridDim.x) {
    UnitGradient<Cell> unit(layer, row, threadIdx.x);
    typename UnitGradient<Cell>::Arrival arrival{};
    if (has_unit) unit.start();
    if (has_unit && layer.begin < layer.end) arrival = unit.fetch(layer.end - 1);
    for (int64_t step = layer.end - 1; step >= layer.begin; --step) {
      if (has_unit) {
        const auto current = arrival;
        if (step > layer.begin) arrival = unit.fetch(step - 1);
        const auto gradients = unit.retreat(step, current);
#pragma unroll
        for (int gate = 0; gate < Cell::kGates; ++gate) weights.set(gate, gradients.recurrent[gate]);
      }
      unit.h() = weights.multiply_back(unit.h());
    }
    if (has_unit) unit.finish();
  }
}

/// One step, or none.
template <class Cell>
__global__ void unwind_step(Backward layer) {
  for (int64_t i = first_index(); i < layer.batch * layer.units; i += grid_threads()) {
    UnitGradient<Cell> unit(layer, i / layer.units, i % layer.units);
    unit.start();
    if (layer.begin < layer.end) unit.retreat(layer.begin, unit.fetch(layer.begin));
    unit.finish();
  }
}

__global__ void clear_masked(Sequence layer, const float* __restrict__ x, float* __restrict__ result) {
  for (int64_t i = first_index(); i < layer.samples() * layer.features; i += grid_threads()) {
    result[i] = layer.is_live(i / layer.features) ? x[i] : 0.0F;
  }
}

template <class Cell>
void unwind_sequence(Backward layer) {
  const bool is_resident = visit_weights<Cell>(layer, [&](auto type) {
    using Weights = typename decltype(type)::type;
    launch_whole_rows<Weights>(unwind_rows<Cell, Weights>, layer);
  });
  if (is_resident) return;
  for_each_stretch(layer, 1, [&] {
    launch(unwind_step<Cell>, threads_for(layer.batch * layer.units), layer);
    if (layer.time == 0) return;
    const int64_t stride = Cell::kBiases * layer.width;
    const float* const recurrent = layer.gates + (layer.sample(0, layer.begin) + 1) * stride - layer.width;
    multiply(layer, layer.batch, layer.units, layer.width, {recurrent, layer.time * stride},
             {layer.recurrent_kernel, 1, layer.width}, layer.states.to[0], true);
  });
}

struct Parts : Workspace {
  Parts(const Op& op, const Call& call, std::byte* memory) : Workspace(memory) {
    const Sequence layer = sequence_of(op, call);
    stride = scalar::cell_sizes(op.cell).biases * layer.width;
    gates = take(layer.samples() * stride);
    previous_h = take(layer.samples() * layer.units);
    for (float*& state : states) state = take(layer.batch * layer.units);
    const bool clears = call.inputs[Op::kMask].present && call.outputs[Op::kKernelGradient].present;
    cleared_x = take(clears ? layer.samples() * layer.features : 0);
    chunks = {{layer.samples(), op.sample_chunk}};
    scratch = take(call.determinism == Determinism::Invariant
                       ? chunks.count() * std::max(std::max(layer.features, layer.units) * layer.width, stride)
                       : sum_rows_scratch(layer.samples(), stride));
  }

  int64_t stride;  ///< Of `gates`.
  float* gates;
  float* previous_h;
  float* states[kMostStates];
  float* cleared_x;
  scalar::Chunks chunks{};
  float* scratch;
};

/// inputs: [samples, rows], gates: [samples, width] -> [rows, width].
void kernel_gradient(const Sequence& layer, const Parts& parts, const float* inputs, int64_t rows,
                     const Matrices& gates, float* result) {
  const Matrices transposed{inputs, 1, rows};
  if (layer.determinism != Determinism::Invariant) {
    return multiply(layer, rows, layer.width, layer.samples(), transposed, gates, result);
  }
  multiply_in_chunks(
      {rows, layer.width, layer.samples(), transposed, gates, parts.scratch, layer.width, rows * layer.width},
      parts.chunks);
  add_chunks(parts.scratch, parts.chunks.count(), rows * layer.width, result);
}

void sum_over_samples(const Sequence& layer, const Parts& parts, const Call& call) {
  const int64_t samples = layer.samples();
  const Matrices input{parts.gates, parts.stride};
  if (const View& result = call.outputs[Op::kXGradient]; result.present) {
    multiply(layer, samples, layer.features, layer.width, input, {call.inputs[Op::kKernel].as(), 1, layer.width},
             result.as());
  }
  if (const View& result = call.outputs[Op::kKernelGradient]; result.present) {
    const float* x = call.inputs[Op::kX].as();
    if (parts.cleared_x != nullptr) {
      launch(clear_masked, threads_for(samples * layer.features), layer, x, parts.cleared_x);
      x = parts.cleared_x;
    }
    kernel_gradient(layer, parts, x, layer.features, input, result.as());
  }
  if (const View& result = call.outputs[Op::kRecurrentKernelGradient]; result.present) {
    const Matrices recurrent{samples > 0 ? parts.gates + (parts.stride - layer.width) : nullptr, parts.stride};
    kernel_gradient(layer, parts, parts.previous_h, layer.units, recurrent, result.as());
  }
  if (const View& result = call.outputs[Op::kBiasGradient]; result.present) {
    if (layer.determinism == Determinism::Invariant) {
      sum_rows_in_chunks(parts.gates, parts.chunks, parts.stride, result.as(), parts.scratch);
    } else {
      sum_rows(parts.gates, samples, parts.stride, result.as(), parts.scratch);
    }
  }
}

int64_t workspace(const Op& op, const Call& call) { return Parts(op, call, nullptr).bytes(); }

void run(const Op& op, const Call& call) {
  const Parts parts(op, call, call.workspace);
  Backward layer{sequence_of(op, call),
                 call.inputs[Op::kSaved].as(),
                 call.inputs[Op::kSequenceGradient].as(),
                 parts.gates,
                 parts.previous_h,
                 {}};
  for (int i = 0; i < kMostStates; ++i) {
    const View& result = call.outputs[Op::kInitialStateGradients + i];
    layer.states.from[i] = call.inputs[Op::kFinalStateGradients + i].as();
    layer.states.to[i] = result.present ? result.as() : parts.states[i];
  }
  if (layer.batch > 0 && layer.units > 0) {
    scalar::visit_cell(op.cell, [&](auto cell) { unwind_sequence<decltype(cell)>(layer); });
  }
  sum_over_samples(layer, parts, call);
}

const Registration<Op, run, workspace> kBackward;

}  // namespace
}  // namespace trainer::cuda
