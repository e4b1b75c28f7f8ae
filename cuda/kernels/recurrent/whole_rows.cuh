#pragma once

#include "cuda/kernels/recurrent/chained.cuh"
#include "cuda/kernels/recurrent/resident.cuh"

// Kernels in which a block carries whole rows through the sequence, with the recurrent kernel on the chip.

namespace trainer::cuda {

/// Calls `visit` with the std::type_identity of the class that is to hold the weights. False if none fits this card.
template <class Cell, class Visit>
bool visit_weights(const Sequence& layer, const Visit& visit) {
  const auto attempt = [&](auto type, int most_units) {
    using Weights = typename decltype(type)::type;
    const bool fits =
        layer.units <= most_units && Weights::shared_bytes(layer.units) <= context().properties.shared_bytes;
    if (fits) visit(type);
    return fits;
  };
  using std::type_identity;
  if (layer.determinism == Determinism::Invariant)
    return attempt(type_identity<Chained<Cell>>(), Chained<Cell>::kThreads);
  // 104 is the most that an LSTM can have with 48 KiB of shared memory.
  return attempt(type_identity<Resident<Cell, 32>>(), 32) || attempt(type_identity<Resident<Cell, 64>>(), 64) ||
         attempt(type_identity<Resident<Cell, 104>>(), 104) || attempt(type_identity<Resident<Cell, 128>>(), 128);
}

/// The whole sequence, unless the card would kill a long kernel. Then a launch lasts some milliseconds.
inline int64_t steps_per_launch(const Sequence& layer) {
  constexpr int64_t kStepsOfAMultiprocessor = 1024;
  const Properties& card = context().properties;
  if (!card.kills_long_kernels) return layer.time;
  return divide_up(kStepsOfAMultiprocessor, divide_up(layer.batch, card.multiprocessors));
}

/// Takes the whole sequence through a kernel that has a block for each row, and a `Weights` in each block.
template <class Weights, class Layer>
void launch_whole_rows(void (*kernel)(Layer), Layer layer) {
  const int64_t shared_bytes = Weights::shared_bytes(layer.units);
  if (shared_bytes > 48 << 10) {
    // The card's limit, because a graph may still hold this kernel for a wider layer.
    TRAINER_CUDA(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                 context().properties.shared_bytes);
  }
  const Grid grid{blocks_for(layer.batch).blocks, static_cast<unsigned>(Weights::threads(layer.units)),
                  static_cast<size_t>(shared_bytes)};
  for_each_stretch(layer, steps_per_launch(layer), [&] { launch(kernel, grid, layer); });
}

}  // namespace trainer::cuda
