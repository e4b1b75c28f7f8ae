#include <png.h>

#include <cstring>

#include "data/images/decode.h"

namespace trainer::images {
namespace {

[[noreturn]] void on_error(png_structp png, const char* cause) {
  static_cast<Escape*>(png_get_error_ptr(png))->leave(cause);
}

/// Warnings are about colour profiles and other chunks that change no pixel here.
void on_warning(png_structp /*png*/, const char* /*cause*/) {}

void on_read(png_structp png, png_bytep bytes, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) on_error(png, "it ends too early");
  std::memcpy(bytes, rest.data(), count);
  rest.remove_prefix(count);
}

struct Decoder {
  Decoder() = default;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  Escape escape;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &escape, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

Decoded decode_png(std::string_view file) {
  Decoder decoder;
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (info == nullptr) fail<OutOfMemoryError>("libpng could not start");
  int passes = 1;
  decoder.escape.guard([&] {
    png_set_read_fn(png, &file, on_read);
    // Texts and colour profiles would be unpacked for nothing.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_16(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Decoded decoded{
      new_image(png_get_image_height(png, info), png_get_image_width(png, info), png_get_channels(png, info))};
  uint8_t* pixels = pixels_of(decoded.image);
  const int64_t rows = decoded.image.dim(0);
  const int64_t row_bytes = decoded.image.strides()[0];
  decoder.escape.guard([&] {
    for (int64_t i = 0; i < passes * rows; ++i) png_read_row(png, pixels + i % rows * row_bytes, nullptr);
    png_read_end(png, info);
  });
  png_bytep exif = nullptr;
  png_uint_32 exif_bytes = 0;
  if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0) decoded.orientation = exif_orientation({exif, exif_bytes});
  return decoded;
}

}  // namespace trainer::images
