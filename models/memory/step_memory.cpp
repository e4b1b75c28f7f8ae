#include "models/memory/step_memory.h"

#include <fmt/core.h>

#include <array>

namespace trainer {

Tensors with_rows(TensorList tensors, int64_t rows) {
  Tensors made_up;
  for (const Tensor& tensor : tensors)
    made_up.push_back(placeholder(tensor.rank() == 0 ? Shape() : tensor.shape().with(0, rows), tensor.dtype()));
  return made_up;
}

StepMemory dry_run_around(const StepFunction& step, FunctionRef<StepFunction(StepFunction)> around,
                          TensorList arguments, bool compiled) {
  Tensors inner_arguments;
  const auto noting = [&](TensorList batch) {
    if (!batch[0].is(arguments[0])) inner_arguments = with_rows(batch, batch[0].dim(0));
    return step(batch);
  };
  StepMemory outer = dry_run(around(noting), arguments, compiled);
  if (!compiled || outer.is_replayed || inner_arguments.empty()) return outer;
  // Once the outer step is no longer recorded, the inner one has its turn.
  StepMemory inner = dry_run(step, inner_arguments, true);
  for (const Tensor& tensor : inner_arguments) inner.add({{}, bytes_of(tensor)});
  return inner.peak > outer.peak ? inner : outer;
}

int64_t row_number_bytes(int64_t full, int64_t last) {
  if (current_device() != Device::cpu()) return 0;
  return block_bytes({placeholder({full}, DType::Int64), placeholder({last}, DType::Int64)});
}

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

}  // namespace trainer
