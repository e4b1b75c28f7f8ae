#include "trainer/layers/images.h"

#include <algorithm>

#include "data/aspect_ratio.h"
#include "models/layers/built_in.h"
#include "ops/window/geometry.h"

namespace trainer {
namespace {

Tensor cropped_to_ratio(const Tensor& images, Size2D size) {
  const KeptPart rows = central_part(images.dim(1), images.dim(2), size.height, size.width);
  const KeptPart columns = central_part(images.dim(2), images.dim(1), size.width, size.height);
  return slice(slice(images, 1, {rows.first, rows.first + rows.count}), 2,
               {columns.first, columns.first + columns.count});
}

Tensor padded_to_ratio(const Tensor& images, Size2D size, double value) {
  const int64_t above = std::max<int64_t>(images.dim(2) * size.height / size.width - images.dim(1), 0) / 2;
  const int64_t beside = std::max<int64_t>(images.dim(1) * size.width / size.height - images.dim(2), 0) / 2;
  return pad(cast(images, DType::Float32), {{}, {above, above}, {beside, beside}, {}}, value);
}

/// Leaves only batches of channels-last images to the layer itself.
class ImageLayer : public BuiltInLayer {
 public:
  void describe(Fields& fields) override {
    fields("data_format", format_);
    fields.ignore({"bounding_box_format"});
  }

  void build(const std::vector<Shape>& inputs) override {
    if (only(inputs).rank() == 3 && only(inputs)[0] == kAny) check_batch(only(inputs));
  }

  Tensors call(TensorList inputs, const CallOptions& options) const final {
    const Tensor& x = only(inputs);
    const Tensor batch = x.rank() == 3 ? expand_dims(x, 0) : x;
    check_batch(batch.shape());
    const Tensor y = from_channels_last(transform(to_channels_last(batch, format_), options.training), format_);
    return x.rank() == 3 ? squeeze(y, 0) : y;
  }

 protected:
  ImageLayer(std::string_view kind, DataFormat format, std::string_view name)
      : BuiltInLayer(kind, name), format_(format) {}

  virtual Tensor transform(const Tensor& images, bool training) const = 0;

  static void describe_size(Fields& fields, Size2D& size) {
    fields("height", size.height);
    fields("width", size.width);
  }

  void check_size(Size2D size) const {
    check_positive("height", size.height);
    check_positive("width", size.width);
  }

 private:
  void check_batch(const Shape& input) const {
    check_rank(
        input, 4,
        format_ == DataFormat::ChannelsLast ? "(batch, height, width, channels)" : "(batch, channels, height, width)");
  }

  DataFormat format_;
};

class ResizingDefinition : public ImageLayer {
 public:
  explicit ResizingDefinition(Size2D size = 0, const ResizingOptions& options = {})
      : ImageLayer("Resizing", options.data_format, options.name), size_(size), options_(options) {}

  void describe(Fields& fields) override {
    describe_size(fields, size_);
    fields.choice("interpolation", options_.interpolation, {"bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"});
    fields("crop_to_aspect_ratio", options_.crop_to_aspect_ratio);
    fields("pad_to_aspect_ratio", options_.pad_to_aspect_ratio);
    fields.only("fill_mode", {"constant"});
    fields("fill_value", options_.fill_value);
    fields("antialias", options_.antialias);
    ImageLayer::describe(fields);
  }

  void prepare() override {
    check_size(size_);
    if (options_.crop_to_aspect_ratio && options_.pad_to_aspect_ratio)
      fail<UsageError>("Resizing: choose crop_to_aspect_ratio or pad_to_aspect_ratio, not both");
  }

 private:
  Tensor transform(const Tensor& images, bool /*training*/) const override {
    const Tensor fitted = options_.crop_to_aspect_ratio  ? cropped_to_ratio(images, size_)
                          : options_.pad_to_aspect_ratio ? padded_to_ratio(images, size_, options_.fill_value)
                                                         : images;
    const Tensor y = resize_images(fitted, size_, {options_.interpolation, options_.antialias});
    return images.dtype() == DType::UInt8 ? cast(round(y), DType::UInt8) : y;
  }

  Size2D size_;
  ResizingOptions options_;
};

class RandomImageLayer : public ImageLayer {
 public:
  void describe(Fields& fields) override {
    fields("seed", seed_);
    ImageLayer::describe(fields);
  }
  void prepare() override { stream_ = seed_ ? RandomStream(*seed_) : RandomStream(); }
  std::vector<RandomStream> random_streams() const override { return {*stream_}; }

 protected:
  RandomImageLayer(std::string_view kind, const RandomImageOptions& options)
      : ImageLayer(kind, options.data_format, options.name), seed_(options.seed) {}

  std::optional<uint64_t> seed_;
  std::optional<RandomStream> stream_;
};

class RandomFlipDefinition : public RandomImageLayer {
 public:
  explicit RandomFlipDefinition(FlipMode mode = FlipMode::HorizontalAndVertical, const RandomImageOptions& options = {})
      : RandomImageLayer("RandomFlip", options), mode_(mode) {}

  void describe(Fields& fields) override {
    fields.choice("mode", mode_, {"horizontal", "vertical", "horizontal_and_vertical"});
    RandomImageLayer::describe(fields);
  }

 private:
  Tensor transform(const Tensor& images, bool training) const override {
    if (!training) return cast(images, DType::Float32);
    return flip_images(images, stream_->bernoulli({images.dim(0)}, 0.5),
                       {.horizontal = mode_ != FlipMode::Vertical, .vertical = mode_ != FlipMode::Horizontal});
  }

  FlipMode mode_;
};

class RandomCropDefinition : public RandomImageLayer {
 public:
  explicit RandomCropDefinition(Size2D size = 0, const RandomImageOptions& options = {})
      : RandomImageLayer("RandomCrop", options), size_(size) {}

  void describe(Fields& fields) override {
    describe_size(fields, size_);
    RandomImageLayer::describe(fields);
  }

  void prepare() override {
    check_size(size_);
    RandomImageLayer::prepare();
  }

 private:
  Tensor transform(const Tensor& images, bool training) const override {
    const int64_t spare_rows = images.dim(1) - size_.height;
    const int64_t spare_columns = images.dim(2) - size_.width;
    if (!training || spare_rows < 0 || spare_columns < 0) return resize_images(cropped_to_ratio(images, size_), size_);
    // Scalars, so that every replica draws the same.
    const Tensor top = stream_->integers({}, 0, spare_rows + 1);
    const Tensor left = stream_->integers({}, 0, spare_columns + 1);
    return crop_images(images, top, left, size_);
  }

  Size2D size_;
};

[[maybe_unused]] const std::array kKinds{built_in_kind<ResizingDefinition>("Resizing"),
                                         built_in_kind<RandomFlipDefinition>("RandomFlip"),
                                         built_in_kind<RandomCropDefinition>("RandomCrop")};

}  // namespace

Resizing::Resizing(int64_t height, int64_t width, const ResizingOptions& options)
    : Layer(make_layer<ResizingDefinition>(Size2D{height, width}, options)) {}
RandomFlip::RandomFlip(FlipMode mode, const RandomImageOptions& options)
    : Layer(make_layer<RandomFlipDefinition>(mode, options)) {}
RandomCrop::RandomCrop(int64_t height, int64_t width, const RandomImageOptions& options)
    : Layer(make_layer<RandomCropDefinition>(Size2D{height, width}, options)) {}

}  // namespace trainer
