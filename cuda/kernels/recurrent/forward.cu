#include "cuda/kernels/recurrent/whole_rows.cuh"
#include "cuda/kernels/workspace.h"

// All of x is multiplied by the kernel. Then each block carries whole rows through the sequence in one launch: see
// whole_rows.cuh. For a layer too wide for that, each step is a product and one kernel for the cell. Only under
// Determinism::Invariant are the sums in the order of launches.h.

namespace trainer::cuda {
namespace {

using Op = RecurrentForward;

struct Forward : Sequence {
  static constexpr bool kStartsAtTheEnd = false;
  const float* input_sums;  ///< [samples, width]
  const float* bias;
  float* sequence;
  float* saved;
  Carried states;
};

/// One unit of one row.
template <class Cell>
class Unit {
 public:
  /// What a step reads from memory.
  struct Arrival {
    float input[Cell::kGates];
    bool is_live;
  };

  TRAINER_DEVICE Unit(const Forward& layer, int64_t row, int64_t unit) : layer_(layer), row_(row), unit_(unit) {}

  TRAINER_DEVICE void start() {
    layer_.states.load(row_ * layer_.units + unit_, states_);
#pragma unroll
    for (int i = 0; i < Cell::kBiases * Cell::kGates; ++i) {
      bias_[i] = layer_.bias != nullptr ? layer_.bias[i * layer_.units + unit_] : kNoTerm;
    }
    if (layer_.begin > 0 || layer_.saved == nullptr) return;
#pragma unroll
    for (int i = 0; i < Cell::kStates; ++i) save(0, Cell::value_of_state(i), states_[i]);
  }

  TRAINER_DEVICE Arrival fetch(int64_t step) const {
    const int64_t sample = layer_.sample(row_, step);
    Arrival arrival;
#pragma unroll
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      arrival.input[gate] = layer_.input_sums[(sample * Cell::kGates + gate) * layer_.units + unit_];
    }
    arrival.is_live = layer_.is_live(sample);
    return arrival;
  }

  /// `product(gate)` is that of the previous h and the recurrent kernel.
  template <class Product>
  TRAINER_DEVICE void advance(int64_t step, const Arrival& arrival, const Product& product) {
    scalar::CellStep<Cell, float> cell;
#pragma unroll
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      cell.input[gate] = arrival.input[gate] + bias_[gate];
      cell.recurrent[gate] = product(gate);
      if constexpr (Cell::kBiases > 1) cell.recurrent[gate] += bias_[Cell::kGates + gate];
    }
    for (int i = 0; i < Cell::kStates; ++i) cell.previous[i] = states_[i];
    scalar::compute_values(cell);
#pragma unroll
    for (int i = 0; i < Cell::kStates; ++i) {
      float& value = cell.values[Cell::value_of_state(i)];
      states_[i] = value = arrival.is_live ? value : states_[i];
    }
    if (layer_.sequence != nullptr) layer_.sequence[(row_ * layer_.time + step) * layer_.units + unit_] = h();
    if (layer_.saved == nullptr) return;
#pragma unroll
    for (int i = 0; i < Cell::kValues; ++i) save(step + 1, i, cell.values[i]);
  }

  TRAINER_DEVICE float h() const { return states_[0]; }
  TRAINER_DEVICE void finish() const { layer_.states.store(row_ * layer_.units + unit_, states_); }

 private:
  TRAINER_DEVICE void save(int64_t steps, int index, float value) const {
    layer_.saved[layer_.saved_index<Cell>(steps, row_, index, unit_)] = value;
  }

  const Forward& layer_;
  int64_t row_;
  int64_t unit_;
  float states_[Cell::kStates] = {};
  float bias_[Cell::kBiases * Cell::kGates] = {};
};

template <class Cell, class Weights>
__global__ void __launch_bounds__(Weights::kThreads, 1) run_rows(Forward layer) {
  Weights weights(layer, true);
  const bool has_unit = threadIdx.x < layer.units;
  for (int64_t row = blockIdx.x; row < layer.batch; row += gridDim.x) {
    Unit<Cell> unit(layer, row, threadIdx.x);
    typename Unit<Cell>::Arrival next{};
    if (has_unit) unit.start();
    if (has_unit && layer.begin < layer.end) next = unit.fetch(layer.begin);
    for (int64_t step = layer.begin; step < layer.end; ++step) {
      const auto arrival = next;
      if (has_unit) weights.set(0, unit.h());
      // A step ahead, because memory takes about as long as a step.
      if (has_unit && step + 1 < layer.end) next = unit.fetch(step + 1);
      weights.multiply();
      const bool has_h = step > 0 || layer.states.from[0] != nullptr;
      if (has_unit) unit.advance(step, arrival, [&](int gate) { return has_h ? weights.sum(gate) : 0.0F; });
    }
    if (has_unit) unit.finish();
  }
}

/// One step, or none. `products` is [batch, width].
template <class Cell>
__global__ void run_step(Forward layer, const float* __restrict__ products) {
  for (int64_t i = first_index(); i < layer.batch * layer.units; i += grid_threads()) {
    const int64_t row = i / layer.units;
    const int64_t index = i - row * layer.units;
    Unit<Cell> unit(layer, row, index);
    unit.start();
    if (layer.begin < layer.end) {
      unit.advance(layer.begin, unit.fetch(layer.begin),
                   [&](int gate) { return products[row * layer.width + gate * layer.units + index]; });
    }
    unit.finish();
  }
}

template <class Cell>
void run_sequence(Forward layer, float* products) {
  const bool is_resident = visit_weights<Cell>(layer, [&](auto type) {
    using Weights = typename decltype(type)::type;
    launch_whole_rows<Weights>(run_rows<Cell, Weights>, layer);
  });
  if (is_resident) return;
  for_each_stretch(layer, 1, [&] {
    const float* const h = layer.states.from[0];
    multiply(layer, layer.batch, layer.width, h != nullptr ? layer.units : 0, {h, layer.units},
             {layer.recurrent_kernel, layer.width}, products);
    launch(run_step<Cell>, threads_for(layer.batch * layer.units), layer, products);
  });
}

struct Parts : Workspace {
  Parts(const Sequence& layer, std::byte* memory)
      : Workspace(memory), input_sums(take(layer.samples() * layer.width)), products(take(layer.batch * layer.width)) {}

  float* input_sums;
  float* products;
};

int64_t workspace(const Op& op, const Call& call) { return Parts(sequence_of(op, call), nullptr).bytes(); }

void run(const Op& op, const Call& call) {
  const Sequence sizes = sequence_of(op, call);
  if (sizes.batch == 0 || sizes.units == 0) return;
  const Parts parts(sizes, call.workspace);
  multiply(sizes, sizes.samples(), sizes.width, sizes.features, {call.inputs[Op::kX].as(), sizes.features},
           {call.inputs[Op::kKernel].as(), sizes.width}, parts.input_sums);
  Forward layer{sizes,
                parts.input_sums,
                call.inputs[Op::kBias].as(),
                call.outputs[Op::kSequence].as(),
                call.outputs[Op::kSaved].as(),
                {}};
  for (int i = 0; i < kMostStates; ++i) {
    layer.states.from[i] = call.inputs[Op::kInitialStates + i].as();
    layer.states.to[i] = call.outputs[Op::kFinalStates + i].as();
  }
  scalar::visit_cell(op.cell, [&](auto cell) { run_sequence<decltype(cell)>(layer, parts.products); });
}

const Registration<Op, run, workspace> kForward;

}  // namespace
}  // namespace trainer::cuda
