// A weight's gradient is often far larger than the factors that it is a sum of products of. If those are moderate, so
// is the gradient, and the guard need not read it.

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "core/primitives.h"
#include "core/recording.h"
#include "ops/index/launches.h"
#include "ops/matmul/launches.h"
#include "ops/update/launches.h"

namespace trainer {
namespace {

using Launch = Recording::Launch;

// With no more terms, rounding cannot double a sum.
constexpr int64_t kMostTerms = 1 << 20;
constexpr int64_t kLeastElements = 1 << 14;

template <Attributes Op>
std::optional<Op> attributes_of(const Launch& launch) {
  static const Operation* const own = &operation(Op::kName);
  if (launch.operation != own) return std::nullopt;
  std::array<std::byte, sizeof(Op)> bytes;
  std::copy_n(launch.attributes.begin(), bytes.size(), bytes.begin());
  return std::bit_cast<Op>(bytes);
}

/// The launch that bounds the output of `maker`, without its own output. Nothing if it would save little.
std::optional<Launch> bound_for(const Launch& maker) {
  const std::optional<Matmul> product = attributes_of<Matmul>(maker);
  if (product ? product->activation != Activation::Linear || maker.operands[2].view.present
              : maker.operation != &operation(ScatterAdd::kName)) {
    return std::nullopt;
  }
  const int64_t terms = product ? maker.operands[0].view.shape[-1] : maker.operands[1].view.shape.elements();
  const int64_t results = maker.operands.back().view.shape.elements();
  std::vector<Recording::Operand> factors(maker.operands.begin(), maker.operands.begin() + (product ? 2 : 1));
  int64_t elements = 0;
  for (auto& [view, buffer, byte_offset] : factors) {
    const bool is_dense = view.strides == Shape{view.shape[-1], 1} || view.strides == Shape{1, view.shape[0]};
    if (product && !is_dense) return std::nullopt;
    view.shape = {view.shape.elements()};
    view.strides = {1};
    elements += view.shape[0];
  }
  if (terms > kMostTerms || results < std::max(kLeastElements, 3 * elements)) return std::nullopt;
  const BoundSums op{2 * static_cast<float>(terms) * BoundSums::kMostFactor * BoundSums::kMostFactor};
  const auto bytes = std::as_bytes(std::span(&op, 1));
  return Launch{&operation(BoundSums::kName), {bytes.begin(), bytes.end()}, factors, factors.size(), maker.origin};
}

}  // namespace

void shorten_checks(Recording& recording) {
  if (recording.device != Device::cpu()) return;
  std::vector<Launch>& launches = recording.launches;
  std::vector<int64_t> last_writers(recording.buffers.size(), -1);
  std::vector<std::vector<Launch>> added(launches.size());  // After each.
  for (int64_t now = 0; now < std::ssize(launches); ++now) {
    Launch& launch = launches[now];
    for (const Recording::Operand& output : std::span(launch.operands).subspan(launch.inputs)) {
      if (output.buffer >= 0) last_writers[output.buffer] = now;
    }
    if (!attributes_of<CheckMagnitude>(launch)) continue;
    std::vector<Recording::Operand> bounds(launch.inputs - 1);
    for (size_t i = 0; i < bounds.size(); ++i) {
      const int buffer = launch.operands[1 + i].buffer;
      const int64_t maker = last_writers[buffer];
      std::optional<Launch> bound = maker >= 0 ? bound_for(launches[maker]) : std::nullopt;
      if (!bound || launches[maker].operands.back().view.shape.elements() * 4 != recording.buffers[buffer].bytes)
        continue;
      bounds[i] = {{nullptr, {}, {}, DType::Float32, true}, static_cast<int>(recording.buffers.size())};
      recording.buffers.push_back(
          {.storage = {}, .held = nullptr, .bytes = sizeof(float), .made_here = true, .origin = bound->origin});
      bound->operands.push_back(bounds[i]);
      added[maker].push_back(std::move(*bound));
    }
    if (std::none_of(bounds.begin(), bounds.end(), [](const auto& bound) { return bound.view.present; })) continue;
    launch.operation = &operation(CheckUnlessBounded::kName);
    launch.operands.insert(launch.operands.end(), bounds.begin(), bounds.end());
    launch.inputs = launch.operands.size();
  }
  for (size_t now = 0; Launch & launch : std::exchange(launches, {})) {
    launches.push_back(std::move(launch));
    for (Launch& bound : added[now++]) launches.push_back(std::move(bound));
  }
}

}  // namespace trainer
