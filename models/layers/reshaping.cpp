#include "trainer/layers/reshaping.h"

#include "models/layers/spatial.h"
#include "ops/window/geometry.h"
#include "trainer/ops/image.h"

namespace trainer {
namespace {

class FlattenDefinition : public BuiltInLayer {
 public:
  explicit FlattenDefinition(const DataFormatOptions& options = {})
      : BuiltInLayer("Flatten", options.name), format_(options.data_format) {}

  void describe(Fields& fields) override { fields("data_format", format_); }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    Tensor x = only(inputs);
    for (int axis = 1; format_ == DataFormat::ChannelsFirst && axis + 1 < x.rank(); ++axis)
      x = swap_axes(x, axis, axis + 1);
    return reshape(x, {x.dim(0), x.shape().slice(1).elements()});
  }

 private:
  DataFormat format_;
};

class ReshapeDefinition : public BuiltInLayer {
 public:
  explicit ReshapeDefinition(const Shape& target = {}, const NameOption& options = {})
      : BuiltInLayer("Reshape", options.name), target_(target) {}

  void describe(Fields& fields) override { fields("target_shape", target_); }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    return reshape(only(inputs), Shape{inputs[0].dim(0)}.append(target_));
  }

 private:
  Shape target_;
};

class PermuteDefinition : public BuiltInLayer {
 public:
  explicit PermuteDefinition(const Shape& dims = {}, const NameOption& options = {})
      : BuiltInLayer("Permute", options.name), dims_(dims) {}

  void describe(Fields& fields) override { fields("dims", dims_); }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    return transpose(only(inputs), Shape{0}.append(dims_));
  }

 private:
  Shape dims_;
};

class RepeatVectorDefinition : public BuiltInLayer {
 public:
  explicit RepeatVectorDefinition(int64_t n = 0, const NameOption& options = {})
      : BuiltInLayer("RepeatVector", options.name), n_(n) {}

  void describe(Fields& fields) override { fields("n", n_); }
  void prepare() override { check_positive("n", n_); }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const Tensor& x = only(inputs);
    check_rank(x.shape(), 2, "(batch, features)");
    return broadcast_to(expand_dims(x, 1), {x.dim(0), n_, x.dim(1)});
  }

 private:
  int64_t n_;
};

class ZeroPaddingDefinition : public SpatialLayer {
 public:
  explicit ZeroPaddingDefinition(int axes, Margins height = {1, 1}, Margins width = {1, 1},
                                 const DataFormatOptions& options = {})
      : SpatialLayer("ZeroPadding", axes, options.data_format, options.name),
        height_(height.before, height.after),
        width_(width.before, width.after) {}

  void describe(Fields& fields) override {
    fields("data_format", format_);
    if (axes_ == 1) return fields("padding", width_);
    Config both = Config::list({encode(height_), encode(width_)});
    fields("padding", both);
    if (both.items.size() != 2 || !decode(both.items[0], height_) || !decode(both.items[1], width_))
      fields.refuse("padding");
  }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    // Padded as channels-last, which is how convolutions want their inputs in memory.
    const Tensor images = as_images(only(inputs));
    const Margins rows = axes_ == 1 ? Margins{} : Margins{height_.height, height_.width};
    const Tensor padded = pad(to_channels_last(images, format_), {{}, rows, {width_.height, width_.width}, {}});
    return from_images(from_channels_last(padded, format_));
  }

 private:
  // Each is the pair of margins before and after.
  Size2D height_;
  Size2D width_;
};

class UpSamplingDefinition : public SpatialLayer {
 public:
  explicit UpSamplingDefinition(Size2D size = 2, const UpSamplingOptions& options = {})
      : SpatialLayer("UpSampling", 2, options.data_format, options.name),
        size_(size),
        interpolation_(options.interpolation) {}

  void describe(Fields& fields) override {
    fields("size", size_);
    fields("data_format", format_);
    fields.choice("interpolation", interpolation_, {"nearest", "bilinear"});
  }

  void prepare() override { check_size("size", size_); }

  Tensors call(TensorList inputs, const CallOptions& /*options*/) const override {
    const Tensor images = as_images(only(inputs));
    const int axis = first_spatial_axis();
    const bool nearest = interpolation_ == UpSamplingOptions::Interpolation::Nearest;
    return resize_images(
        images, {images.dim(axis) * size_.height, images.dim(axis + 1) * size_.width},
        {.interpolation = nearest ? Interpolation::Nearest : Interpolation::Bilinear, .data_format = format_});
  }

 private:
  Size2D size_;
  UpSamplingOptions::Interpolation interpolation_;
};

[[maybe_unused]] const std::array kKinds{
    built_in_kind<FlattenDefinition>("Flatten"),
    built_in_kind<ReshapeDefinition>("Reshape"),
    built_in_kind<PermuteDefinition>("Permute"),
    built_in_kind<RepeatVectorDefinition>("RepeatVector"),
    built_in_kind<ZeroPaddingDefinition>("ZeroPadding1D", 1),
    built_in_kind<ZeroPaddingDefinition>("ZeroPadding2D", 2),
    built_in_kind<UpSamplingDefinition>("UpSampling2D"),
};

}  // namespace

Flatten::Flatten(const DataFormatOptions& options) : Layer(make_layer<FlattenDefinition>(options)) {}
Reshape::Reshape(const Shape& target_shape, const NameOption& options)
    : Layer(make_layer<ReshapeDefinition>(target_shape, options)) {}
Permute::Permute(const Shape& dims, const NameOption& options) : Layer(make_layer<PermuteDefinition>(dims, options)) {}
RepeatVector::RepeatVector(int64_t n, const NameOption& options)
    : Layer(make_layer<RepeatVectorDefinition>(n, options)) {}
ZeroPadding1D::ZeroPadding1D(Margins steps, const DataFormatOptions& options)
    : Layer(make_layer<ZeroPaddingDefinition>(1, Margins{}, steps, options)) {}
ZeroPadding2D::ZeroPadding2D(Margins height, Margins width, const DataFormatOptions& options)
    : Layer(make_layer<ZeroPaddingDefinition>(2, height, width, options)) {}
UpSampling2D::UpSampling2D(Size2D size, const UpSamplingOptions& options)
    : Layer(make_layer<UpSamplingDefinition>(size, options)) {}

}  // namespace trainer
