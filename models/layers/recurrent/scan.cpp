#include "core/recorder.h"
#include "models/layers/built_in.h"
#include "trainer/layers/recurrent.h"

namespace trainer {

RecurrentResult CellDefinition::run_sequence(const Layer& self, const Tensor& x, const RecurrentOptions& sequence,
                                             const CallOptions& options) const {
  return scan(x, sequence, [&](TensorList inputs) { return self.outputs(inputs, options); });
}

RecurrentResult CellDefinition::scan(TensorList sequences, const RecurrentOptions& sequence,
                                     const std::function<Tensors(TensorList)>& step) const {
  const int64_t batch = sequences.front().dim(0);
  const int64_t time = sequences.front().dim(1);
  if (time == 0) fail<ShapeError>("its input has the shape {}, with no steps", sequences.front().shape());
  if (time > 2 && Recorder::is_rehearsing()) {  // Two steps show every shape, and each one listed takes memory.
    const auto shortened = [](const Tensor& x) { return x.defined() ? slice(x, 1, {0, 2}) : x; };
    Tensors starts;
    for (const Tensor& x : sequences) starts.push_back(shortened(x));
    RecurrentOptions brief = sequence;
    brief.mask = shortened(sequence.mask);
    auto [output, states] = scan(starts, brief, step);
    if (sequence.return_sequences) output = broadcast_to(slice(output, 1, {0, 1}), output.shape().with(1, time));
    return {output, states};
  }
  std::vector<Tensors> slices;
  for (const Tensor& x : sequences) {
    // Padding may hold NaN, which would reach the weights' gradients even from a step whose result is not used.
    const Tensor clean = sequence.mask.defined() ? where(mask_for_rank(sequence.mask, x.rank()), x, 0) : x;
    slices.emplace_back(unstack(contiguous(swap_axes(clean, 0, 1))));
  }
  Tensors states = sequence.initial_state;
  if (states.empty()) {
    for (const Shape& shape : state_shapes()) states.push_back(zeros(Shape{batch}.append(shape)));
  }

  Tensors outputs;
  for (int64_t done = 0; done < time; ++done) {
    const int64_t t = sequence.go_backwards ? time - 1 - done : done;
    Tensors inputs;
    for (const Tensors& steps : slices) inputs.push_back(steps[t]);
    inputs.insert(inputs.end(), states.begin(), states.end());
    const Tensors results = step(inputs);
    if (results.size() != 1 + states.size()) {
      fail<UsageError>("its cell returned {} tensors, but must return its output and {} states", results.size(),
                       states.size());
    }
    const auto unless_masked = [&](const Tensor& fresh, const Operand& kept) {
      return sequence.mask.defined() ? where(mask_for_rank(select(sequence.mask, 1, t), fresh.rank()), fresh, kept)
                                     : fresh;
    };
    for (size_t i = 0; i < states.size(); ++i) {
      if (results[1 + i].shape() != states[i].shape()) {
        fail<ShapeError>("its cell's state {} went from the shape {} to {}", i, states[i].shape(),
                         results[1 + i].shape());
      }
      states[i] = unless_masked(results[1 + i], states[i]);
    }
    const bool is_first_state = !states.empty() && results[0].is(results[1]);
    Tensor output = is_first_state    ? states[0]
                    : outputs.empty() ? unless_masked(results[0], 0)
                                      : unless_masked(results[0], outputs.back());
    if (!sequence.return_sequences) outputs.clear();
    outputs.push_back(std::move(output));
  }
  return {sequence.return_sequences ? stack(outputs, 1) : outputs.back(), states};
}

}  // namespace trainer
