#include "core/tensor_state.h"
#include "cuda/kernels/conv/cudnn_calls.h"
#include "cuda/kernels/strided.cuh"
#include "cuda/kernels/workspace.h"

// Brings a convolution into the form that cuDNN takes. The kernel is transposed. Where the margin at the end is the
// larger, images get one more row or column of zeros. An unaligned input is copied, so that where it lies changes no
// bit. A large batch goes in pieces, whose gradients of the kernel are added in order.

namespace trainer::cuda {
namespace {

// Well inside what cuDNN's 32-bit offsets and its grids can address.
constexpr int64_t kMostElements = (int64_t{1} << 29) - 1;
constexpr int64_t kMostImages = 1 << 15;
constexpr int64_t kMostReach = 1 << 15;
constexpr int64_t kAlignedFloats = 4;

int64_t span(const WindowAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }

ConvSizes with_equal_margins(ConvSizes sizes) {
  for (WindowAxis* axis : {&sizes.window.rows, &sizes.window.columns}) {
    if (axis->input(axis->outputs - 1, axis->size - 1) >= axis->inputs + axis->margin) ++axis->inputs;
  }
  return sizes;
}

/// The images for one call, or 0 if cuDNN is not to be asked.
int64_t images_at_once(const ConvSizes& sizes) {
  const auto& [rows, columns] = sizes.window;
  const int64_t weights = sizes.kernel().elements();
  if (weights == 0 || weights > kMostElements || sizes.y().elements() == 0 ||
      std::max({span(rows), span(columns), rows.stride, columns.stride}) > kMostReach) {
    return 0;
  }
  const int64_t image = std::max(sizes.x().slice(1).elements(), sizes.y().slice(1).elements());
  const int64_t most = std::min(kMostElements / image, kMostImages);
  return sizes.batch <= most ? sizes.batch : most / kAlignedFloats * kAlignedFloats;
}

/// The leading corner, of this shape, of a contiguous array of the shape `whole`.
View corner(float* data, const Shape& shape, const Shape& whole) { return {data, shape, contiguous_strides(whole)}; }

class Adapter {
 public:
  Adapter(Pass pass, const ConvSizes& sizes, float* scratch)
      : pass_(pass), sizes_(sizes), piece_(with_equal_margins(sizes)), parts_(reinterpret_cast<std::byte*>(scratch)) {
    piece_.batch = images_at_once(piece_);
    if (piece_.batch == 0) return;
    whole_.emplace(pass, piece_);
    if (ConvSizes rest = piece_; (rest.batch = sizes.batch % piece_.batch) > 0) rest_.emplace(pass, rest);
    if (!is_possible()) return;
    // Whether an input is aligned is not known while the workspace is being sized.
    staged_ = {parts_.take(pass != Pass::X || is_extended() ? piece_.x().elements() : 0),
               parts_.take(piece_.kernel().elements()), parts_.take(pass != Pass::Y ? piece_.y().elements() : 0)};
    const int64_t bytes = std::max(*whole_->workspace_bytes(), rest_ ? *rest_->workspace_bytes() : 0);
    workspace_ = parts_.take(divide_up(bytes, sizeof(float)));
  }

  int64_t scratch_floats() const { return parts_.bytes() / int64_t{sizeof(float)}; }

  bool run(const ConvOperands& operands) const {
    if (!is_possible()) return false;
    const Shape shape = sizes_.kernel();
    const View kernel = corner(operands.kernel, shape, shape);
    const View transposed{staged_.kernel, shape, {shape[1] * shape[2], shape[2], 1, shape[0] * shape[1] * shape[2]}};
    if (pass_ != Pass::Kernel) copy(kernel, transposed);
    for (int64_t first = 0; first < sizes_.batch; first += piece_.batch) {
      if (!run_piece(first, operands)) return false;
    }
    if (pass_ == Pass::Kernel) copy(transposed, kernel);
    return true;
  }

 private:
  bool is_possible() const { return whole_ && whole_->workspace_bytes() && (!rest_ || rest_->workspace_bytes()); }
  bool is_extended() const { return piece_.x().slice(1) != sizes_.x().slice(1); }

  bool run_piece(int64_t first, const ConvOperands& operands) const {
    const int64_t images = std::min(piece_.batch, sizes_.batch - first);
    const auto part = [&](float* data, const Shape& all) {
      return corner(data + first * all.slice(1).elements(), all.with(0, images), all);
    };
    const View x = part(operands.x, sizes_.x());
    const View y = part(operands.y, sizes_.y());
    const View staged_x = corner(staged_.x, x.shape, piece_.x());
    const bool stages_x = is_extended() || !is_aligned(x.data, kAlignedFloats * sizeof(float));
    const bool stages_y = !is_aligned(y.data, kAlignedFloats * sizeof(float));
    if (pass_ != Pass::X && is_extended() && first == 0) {
      fill_with_zeros(staged_.x, piece_.x().elements());
    }
    if (pass_ != Pass::X && stages_x) copy(x, staged_x);
    if (stages_y) copy(y, corner(staged_.y, y.shape, y.shape));
    const CudnnPass& call = images == piece_.batch ? *whole_ : *rest_;
    if (!call.run({stages_x ? staged_.x : x.as(), staged_.kernel, stages_y ? staged_.y : y.as()},
                  pass_ == Pass::Kernel && first > 0, workspace_)) {
      return false;
    }
    if (pass_ == Pass::X && stages_x) copy(staged_x, x);
    return true;
  }

  Pass pass_;
  ConvSizes sizes_;
  ConvSizes piece_;
  Workspace parts_;
  std::optional<CudnnPass> whole_;
  std::optional<CudnnPass> rest_;
  ConvOperands staged_{};
  float* workspace_ = nullptr;
};

}  // namespace

int64_t cudnn_scratch(Pass pass, const ConvSizes& sizes) { return Adapter(pass, sizes, nullptr).scratch_floats(); }

bool convolve_on_cudnn(Pass pass, const ConvSizes& sizes, const ConvOperands& operands, float* scratch) {
  return Adapter(pass, sizes, scratch).run(operands);
}

}  // namespace trainer::cuda
