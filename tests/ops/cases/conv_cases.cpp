#include <cmath>

#include "tests/ops/cases/reference.h"
#include "tests/ops/cases/window_reference.h"

namespace trainer::test {
namespace {

/// `bias` may be null.
Array reference_conv(const Array& x, const Array& kernel, const double* bias, const Conv2DOptions& options) {
  const Size2D size{kernel.shape[0], kernel.shape[1]};
  const Size2D dilation = options.dilation_rate;
  const int64_t height = x.shape[1];
  const int64_t width = x.shape[2];
  const int64_t channels = x.shape[3];
  const int64_t filters = kernel.shape[3];
  const ReferenceAxis rows(height, (size.height - 1) * dilation.height + 1, options.strides.height, options.padding);
  const ReferenceAxis columns(width, (size.width - 1) * dilation.width + 1, options.strides.width, options.padding);
  Array y({x.shape[0], rows.outputs, columns.outputs, filters});
  double* sums = y.values.data();
  for_each_index(y.shape.slice(0, 3), [&](const Shape& pixel) {
    if (bias != nullptr) std::copy_n(bias, filters, sums);
    for (int64_t tap = 0; tap < size.height * size.width; ++tap) {
      const int64_t i = pixel[1] * options.strides.height + tap / size.width * dilation.height - rows.before;
      const int64_t j = pixel[2] * options.strides.width + tap % size.width * dilation.width - columns.before;
      if (i < 0 || i >= height || j < 0 || j >= width) continue;
      const double* inputs = x.values.data() + ((pixel[0] * height + i) * width + j) * channels;
      const double* weights = kernel.values.data() + tap * channels * filters;
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t f = 0; f < filters; ++f) sums[f] += inputs[c] * weights[c * filters + f];
      }
    }
    sums += filters;
  });
  return y;
}

Case conv(const std::string& name, const Shape& input, Size2D size, int64_t filters,
          const Conv2DOptions& options = {}) {
  const int64_t channels = input[options.data_format == DataFormat::ChannelsLast ? 3 : 1];
  const double limit = 2 / std::sqrt(size.height * size.width * channels + 1);
  return {"conv2d_" + name,
          {{.shape = input, .batched = input[0] > 0},
           {{size.height, size.width, channels, filters}, -limit, limit},
           {{filters}}},
          [=](const Tensors& x) { return Tensors{conv2d(x[0], x[1], x.size() > 2 ? x[2] : Tensor(), options)}; },
          [=](const Arrays& x) {
            const Array y = reference_conv(reference_channels_last(x[0], options.data_format), x[1],
                                           x.size() > 2 ? x[2].values.data() : nullptr, options);
            return Arrays{reference_activation(options.activation, reference_in_format(y, options.data_format))};
          }};
}

Case without_bias(Case row) {
  row.inputs.pop_back();
  return row;
}

Case with_constant(std::initializer_list<int> inputs, Case row) {
  for (const int input : inputs) row.inputs[input].constant = true;
  return row;
}

std::vector<Case> rows() {
  constexpr Padding kSame = Padding::Same;
  constexpr DataFormat kFirst = DataFormat::ChannelsFirst;
  constexpr Activation kRelu = Activation::Relu;
  constexpr Activation kTanh = Activation::Tanh;
  return {
      conv("one_element", {1, 1, 1, 1}, 1, 1),
      conv("one_channel", {3, 19, 21, 1}, 3, 16, {.activation = kRelu}),
      conv("two_channels_dilated", {2, 9, 17, 2}, {2, 3}, 5, {.padding = kSame, .dilation_rate = {3, 2}}),
      conv("three_channels_strided", {3, 21, 26, 3}, 5, 19, {.strides = 2, .padding = kSame, .activation = kTanh}),
      conv("one_channel_long_rows", {2, 3, 301, 1}, {2, 5}, 71, {.padding = kSame, .dilation_rate = {2, 1}}),
      without_bias(conv("two_channels_no_bias", {2, 5, 9, 2}, {1, 2}, 35)),
      conv("pointwise", {3, 13, 15, 21}, 1, 19, {.activation = kRelu}),
      conv("pointwise_strided", {2, 7, 8, 5}, 1, 7, {.strides = {3, 2}}),
      conv("uneven_margins", {3, 12, 15, 7}, {4, 2}, 9, {.padding = kSame, .activation = kTanh}),
      conv("strided_and_dilated", {2, 13, 14, 17}, 3, 5, {.strides = {2, 3}, .dilation_rate = 2}),
      conv("few_pixels_many_filters", {2, 4, 5, 33}, 3, 71, {.activation = kRelu}),
      conv("narrow", {2, 211, 1, 4}, {3, 1}, 3),
      conv("long_rows", {1, 1, 431, 5}, {1, 4}, 3, {.padding = kSame}),
      conv("larger_than_the_image", {2, 2, 3, 4}, 7, 3, {.padding = kSame}),
      conv("channels_first", {3, 5, 7, 9}, {2, 3}, 4, {.data_format = kFirst, .activation = Activation::Sigmoid}),
      without_bias(conv("softmax", {2, 1, 6, 7}, 3, 4, {.data_format = kFirst, .activation = Activation::Softmax})),
      without_bias(conv("no_bias", {2, 6, 7, 5}, 2, 3)),
      with_constant({0, 1}, conv("only_bias_learns", {2, 6, 7, 5}, 2, 3, {.activation = kRelu})),
      conv("winograd_whole_tiles", {2, 8, 12, 16}, 3, 16, {.padding = kSame, .activation = kRelu}),
      conv("winograd_one_tile", {7, 5, 5, 8}, 3, 8),
      conv("winograd_odd", {3, 11, 13, 9}, 3, 19, {.activation = kTanh}),
      conv("winograd_in_chunks", {3, 21, 35, 17}, 3, 8, {.padding = kSame}),
      conv("winograd_channel_groups", {2, 5, 9, 67}, 3, 69, {.padding = kSame, .activation = kRelu}),
      without_bias(conv("winograd_wide", {1, 5, 131, 8}, 3, 33)),
      with_constant({0}, conv("winograd_constant_input", {2, 9, 10, 11}, 3, 9, {.activation = kRelu})),
      with_constant({1, 2}, conv("winograd_frozen", {2, 10, 9, 10}, 3, 13, {.activation = kRelu})),
      conv("winograd_five_same", {3, 9, 12, 9}, 5, 17, {.padding = kSame, .activation = kRelu}),
      conv("winograd_five_valid", {2, 13, 26, 19}, 5, 8, {.activation = kTanh}),
      conv("many_channels_in_chunks", {2, 17, 19, 18}, 2, 67, {.padding = kSame}),
      conv("few_channels_in_chunks", {5, 2, 151, 2}, {1, 3}, 3),
      // A GPU gives the first to cuDNN in pieces, and keeps the others for its own kernels.
      conv("very_many_images", {32771, 1, 1, 1}, {1, 2}, 1, {.padding = kSame}),
      conv("very_dilated", {2, 7, 9, 3}, 3, 5, {.padding = kSame, .dilation_rate = {2, 40000}, .activation = kTanh}),
      conv("very_long_stride", {2, 4, 9, 3}, {3, 2}, 5, {.strides = {40000, 2}, .padding = kSame}),
      conv("no_images", {0, 9, 9, 16}, 3, 16),
      conv("no_rows", {2, 0, 5, 3}, 3, 4, {.padding = kSame}),
      conv("no_channels", {2, 5, 5, 0}, 3, 4),
      conv("no_filters", {2, 5, 5, 3}, 3, 0),
  };
}

const CaseFamily kFamily(rows);

}  // namespace
}  // namespace trainer::test
