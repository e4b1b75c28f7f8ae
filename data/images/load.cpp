#include <array>

#include "data/images/decode.h"
#include "data/numpy/source.h"

namespace trainer {
namespace {

// An image of the most pixels, stored with 16-bit RGBA and no gain from packing.
constexpr int64_t kMostFileBytes = int64_t{2049} << 20;

[[noreturn]] void fail_other_format(std::string_view start) {
  if (start.empty()) fail<FileError>("it is empty. Copy it again, or remove it.");
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kFormats{
      {{"GIF8", "a GIF"}, {"BM", "a BMP"}, {"RIFF", "a WebP"}, {"II*", "a TIFF"}, {"MM", "a TIFF"}, {"<", "an HTML"}}};
  for (const auto& [magic, name] : kFormats) {
    if (start.starts_with(magic))
      fail<FileError>("it looks like {} file. Convert it to PNG or JPEG, or remove it.", name);
  }
  fail<FileError>("it does not begin as a PNG or JPEG file does. Convert it, or remove it.");
}

images::Decoded decode(const std::string& path) {
  numpy::FileSource file(path);
  const std::string start = file.read_text(4);
  const bool is_png = start == "\x89PNG";
  if (!is_png && !start.starts_with("\xff\xd8\xff")) fail_other_format(start);
  if (file.size() > kMostFileBytes)
    fail<FileError>("it has {} bytes, over the limit of {}", file.size(), kMostFileBytes);
  const std::string bytes = numpy::FilePart(file, 0).read_text(file.size());
  return is_png ? images::decode_png(bytes) : images::decode_jpeg(bytes);
}

}  // namespace

Tensor load_image(const std::string& path, const ImageOptions& options) {
  if ((options.height < 1 || options.width < 1) && (options.height != 0 || options.width != 0)) {
    fail<UsageError>("load_image: the height is {} and the width {}. Give both, each 1 or more, or neither.",
                     options.height, options.width);
  }
  try {
    const images::Decoded decoded = decode(path);
    return images::resized(images::upright(images::with_colors(decoded.image, options.color_mode), decoded.orientation),
                           options);
  } catch (Error& error) {
    error.add_context(fmt::format("load_image: '{}'", path));
    throw;
  }
}

}  // namespace trainer
