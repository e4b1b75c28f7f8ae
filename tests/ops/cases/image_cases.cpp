#include <cmath>
#include <numbers>

#include "tests/ops/cases/window_reference.h"
#include "trainer/ops/image.h"

namespace trainer::test {
namespace {

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double kernel(Interpolation interpolation, double x) {
  if (interpolation == Interpolation::Bilinear) return std::max(0.0, 1 - x);
  if (interpolation == Interpolation::Lanczos3) return x < 3 ? sinc(x) * sinc(x / 3) : 0;
  if (interpolation == Interpolation::Lanczos5) return x < 5 ? sinc(x) * sinc(x / 5) : 0;
  return x < 1 ? 1.5 * x * x * x - 2.5 * x * x + 1 : x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
}

Array reference_resize_axis(const Array& x, int axis, int64_t size, const ResizeOptions& options) {
  const int64_t inputs = x.shape[axis];
  const double scale = static_cast<double>(inputs) / static_cast<double>(size);
  const double spread = options.antialias && scale > 1 ? scale : 1;
  const int64_t stride = x.shape.slice(axis + 1).elements();
  return Array::generate(x.shape.with(axis, size), [&](const Shape& index) {
    const double centre = (static_cast<double>(index[axis]) + 0.5) * scale;
    const double* line = x.values.data() + x.broadcast_position(index.with(axis, 0));
    if (options.interpolation == Interpolation::Nearest) return line[static_cast<int64_t>(centre + 1e-9) * stride];
    double sum = 0;
    double total = 0;
    for (int64_t i = 0; i < inputs; ++i) {
      const double weight = kernel(options.interpolation, std::abs(static_cast<double>(i) + 0.5 - centre) / spread);
      sum += weight * line[i * stride];
      total += weight;
    }
    return sum / total;
  });
}

Case resize_case(const std::string& name, const Shape& input, Size2D size, const ResizeOptions& options = {}) {
  return {
      "resize_" + name,
      {{.shape = input, .batched = true}},
      [=](const Tensors& x) { return Tensors{resize_images(x[0], size, options)}; },
      [=](const Arrays& x) {
        const Array rows =
            reference_resize_axis(reference_channels_last(x[0], options.data_format), 1, size.height, options);
        return Arrays{reference_in_format(reference_resize_axis(rows, 2, size.width, options), options.data_format)};
      }};
}

Case flip_case(const std::string& name, const Shape& input, const FlipOptions& options) {
  return {"flip_" + name,
          {{.shape = input, .batched = true}, {{input[0]}, 0, 2, DType::Bool, true}},
          [=](const Tensors& x) { return Tensors{flip_images(x[0], x[1], options)}; },
          [=](const Arrays& x) {
            const Array images = reference_channels_last(x[0], options.data_format);
            const Array flipped = Array::generate(images.shape, [&](Shape index) {
              if (options.vertical && x[1].values[index[0]] != 0) index[1] = images.shape[1] - 1 - index[1];
              if (options.horizontal && x[1].values[index[0]] != 0) index[2] = images.shape[2] - 1 - index[2];
              return images[index];
            });
            return Arrays{reference_in_format(flipped, options.data_format)};
          }};
}

Case crop_case(const std::string& name, const Shape& input, int64_t top, int64_t left, Size2D size) {
  return {"crop_" + name,
          {{.shape = input, .batched = true}},
          [=](const Tensors& x) {
            return Tensors{crop_images(x[0], full({}, top, DType::Int64), full({}, left, DType::Int32), size)};
          },
          [=](const Arrays& x) {
            return Arrays{Array::generate({input[0], size.height, size.width, input[3]}, [&](const Shape& index) {
              const Shape at{index[0], index[1] + top, index[2] + left, index[3]};
              return at[1] >= 0 && at[1] < input[1] && at[2] >= 0 && at[2] < input[2] ? x[0][at] : 0;
            })};
          }};
}

/// Every second column, backwards.
Case strided_case() {
  Case row = resize_case("strided", {2, 5, 7, 3}, {7, 9});
  row.run = [](const Tensors& x) { return Tensors{resize_images(slice(x[0], 2, {.step = -2}), {7, 9})}; };
  row.reference = [plain = row.reference](const Arrays& x) {
    return plain({Array::generate({2, 5, 4, 3}, [&](const Shape& at) { return x[0][at.with(2, 6 - 2 * at[2])]; })});
  };
  return row;
}

std::vector<Case> rows() {
  return {
      strided_case(),
      resize_case("doubled_in_tasks", {3, 6, 5, 32}, {12, 10}),
      resize_case("three_channels", {2, 7, 9, 3}, {11, 20}),
      resize_case("skipping_inputs", {2, 19, 40, 1}, {4, 7}),
      resize_case("one_axis_odd_channels", {2, 4, 5, 19}, {4, 3}),
      resize_case("from_one_pixel", {2, 1, 1, 5}, {3, 2}),
      resize_case("antialias", {2, 17, 5, 3}, {5, 8}, {.antialias = true}),
      resize_case("nearest", {2, 10, 4, 3}, {5, 11}, {.interpolation = Interpolation::Nearest}),
      resize_case("bicubic", {2, 5, 12, 2}, {15, 7}, {.interpolation = Interpolation::Bicubic}),
      resize_case("lanczos3", {2, 14, 6, 1}, {5, 13}, {.interpolation = Interpolation::Lanczos3, .antialias = true}),
      resize_case("lanczos5", {2, 13, 6, 1}, {6, 9}, {.interpolation = Interpolation::Lanczos5}),
      resize_case("channels_first", {2, 3, 4, 5}, {7, 3}, {.data_format = DataFormat::ChannelsFirst}),
      resize_case("no_channels", {2, 3, 4, 0}, 5),
      flip_case("horizontal", {6, 4, 5, 3}, {}),
      flip_case("vertical", {6, 5, 4, 2}, {.horizontal = false, .vertical = true}),
      flip_case("both_in_tasks", {6, 9, 9, 19}, {.vertical = true}),
      flip_case("channels_first", {6, 1, 4, 21}, {.data_format = DataFormat::ChannelsFirst}),
      crop_case("inside", {3, 9, 8, 3}, 2, 3, {5, 4}),
      crop_case("over_the_edges", {2, 4, 5, 2}, -2, -1, {8, 9}),
      crop_case("outside", {2, 4, 5, 2}, 1, 70, 3)};
}

const CaseFamily kFamily(rows);

}  // namespace
}  // namespace trainer::test
