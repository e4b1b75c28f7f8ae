#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "models/memory/step_memory.h"
#include "trainer/memory_report.h"

namespace trainer {
namespace {

std::string table(const char* purpose, const MemoryNeed& need, const MemoryReport& report) {
  size_t width = 10;
  for (const LayerMemory& layer : need.layers) width = std::max(width, layer.name.size());
  const auto line = [&](std::string_view name, const auto&... cells) {
    return (fmt::format("{:{}}", name, width) + ... + fmt::format("  {:>11}", cells)) + '\n';
  };
  const auto cell = [](int64_t bytes) { return bytes == 0 ? "-" : size_text(bytes); };
  const auto row = [&](std::string_view name, const MemoryParts& parts, int64_t total) {
    return line(name, cell(parts.weights), cell(parts.gradients), cell(parts.optimizer), cell(parts.activations),
                cell(parts.workspace), cell(total));
  };
  std::string text = fmt::format("{} with batches of {} on {}: {} ({} bytes)\n", purpose, report.batch_size,
                                 to_string(report.device), size_text(need.total()), need.total());
  text += line("Layer", "Weights", "Gradients", "Optimizer", "Activations", "Workspace", "Total");
  for (const LayerMemory& layer : need.layers) text += row(layer.name, layer, layer.total());
  return text + row("padding", {}, need.padding) + row("Total", need.parts(), need.total());
}

}  // namespace

MemoryParts MemoryNeed::parts() const {
  MemoryParts sum;
  for (const LayerMemory& layer : layers) {
    sum.weights += layer.weights;
    sum.gradients += layer.gradients;
    sum.optimizer += layer.optimizer;
    sum.activations += layer.activations;
    sum.workspace += layer.workspace;
  }
  return sum;
}

std::ostream& operator<<(std::ostream& out, const MemoryReport& report) {
  out << (report.training ? table("Training", *report.training, report)
                          : "Training: it needs a model that is compiled and has trainable weights.\n");
  out << '\n' << table("Inference", report.inference, report);
  return report.caveat.empty() ? out : out << '\n' << report.caveat << '\n';
}

}  // namespace trainer
