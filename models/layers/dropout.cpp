#include "trainer/layers/dropout.h"

#include <algorithm>

#include "models/layers/built_in.h"
#include "trainer/ops/common_draws.h"

namespace trainer {
namespace {

class DropoutDefinition : public StepwiseLayer {
 public:
  /// With `spatial_axes` of 1 or 2, whole channels are dropped.
  explicit DropoutDefinition(int spatial_axes, double rate = 0, const DropoutOptions& options = {},
                             DataFormat format = DataFormat::ChannelsLast)
      : StepwiseLayer(spatial_axes == 0 ? "Dropout" : fmt::format("SpatialDropout{}D", spatial_axes), options.name),
        spatial_axes_(spatial_axes),
        rate_(rate),
        options_(options),
        format_(format) {}

  void describe(Fields& fields) override {
    fields("rate", rate_);
    fields("seed", options_.seed);
    if (spatial_axes_ == 2) fields("data_format", format_);
    if (spatial_axes_ > 0) return fields.ignore({"noise_shape"});
    if (fields.reading() || !options_.noise_shape) return fields("noise_shape", options_.noise_shape);
    Config sizes = encode(*options_.noise_shape);
    std::replace(sizes.items.begin(), sizes.items.end(), Config(kAny), Config());  // Keras writes null for kAny.
    fields("noise_shape", sizes);
  }

  void prepare() override {
    check_rate("rate", rate_);
    if (spatial_axes_ == 1 && format_ != DataFormat::ChannelsLast)
      fail<UsageError>("{}: its input must be channels-last", kind());
    if (spatial_axes_ == 1) options_.noise_shape = {kAny, 1, kAny};
    if (spatial_axes_ == 2)
      options_.noise_shape = format_ == DataFormat::ChannelsLast ? Shape{kAny, 1, 1, kAny} : Shape{kAny, kAny, 1, 1};
    stream_ = options_.seed ? RandomStream(*options_.seed) : RandomStream();
  }

  std::vector<RandomStream> random_streams() const override { return {*stream_}; }

  Tensors call(TensorList inputs, const CallOptions& options) const override {
    const Tensor& x = only(inputs);
    const double rate = options.training ? rate_ : 0;
    if (!options_.noise_shape) return dropout(x, rate, *stream_);
    const Shape shape = mask_shape(x.shape());
    const CommonDraws common(shape.rank() < std::max(x.rank(), 1) || (*options_.noise_shape)[0] == 1);
    return rate == 0 ? cast(x, DType::Float32) : x * dropout(ones(shape), rate, *stream_);
  }

 private:
  Shape mask_shape(const Shape& input) const {
    Shape shape = *options_.noise_shape;
    bool fits = spatial_axes_ > 0 ? shape.rank() == input.rank() : shape.rank() <= input.rank();
    for (int axis = -shape.rank(); fits && axis < 0; ++axis) {
      if (shape[axis] == kAny) shape[axis] = input[axis];
      fits = shape[axis] == 1 || shape[axis] == input[axis];
    }
    if (!fits)
      fail<ShapeError>("its input has the shape {}, which a mask of {} does not fit", input, *options_.noise_shape);
    return shape;
  }

  int spatial_axes_;
  double rate_;
  DropoutOptions options_;
  DataFormat format_;
  std::optional<RandomStream> stream_;
};

Layer spatial_dropout(int axes, double rate, const SpatialDropoutOptions& options) {
  return make_layer<DropoutDefinition>(axes, rate, DropoutOptions{.seed = options.seed, .name = options.name},
                                       options.data_format);
}

[[maybe_unused]] const std::array kKinds{built_in_kind<DropoutDefinition>("Dropout", 0),
                                         built_in_kind<DropoutDefinition>("SpatialDropout1D", 1),
                                         built_in_kind<DropoutDefinition>("SpatialDropout2D", 2)};

}  // namespace

Dropout::Dropout(double rate, const DropoutOptions& options) : Layer(make_layer<DropoutDefinition>(0, rate, options)) {}
SpatialDropout1D::SpatialDropout1D(double rate, const SpatialDropoutOptions& options)
    : Layer(spatial_dropout(1, rate, options)) {}
SpatialDropout2D::SpatialDropout2D(double rate, const SpatialDropoutOptions& options)
    : Layer(spatial_dropout(2, rate, options)) {}

}  // namespace trainer
