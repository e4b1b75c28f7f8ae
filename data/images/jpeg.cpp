#include <algorithm>
#include <array>
#include <cstdio>

#include "data/images/decode.h"

// These need <cstdio> first, and come in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace trainer::images {
namespace {

// Encoders write about ten. Each costs a pass over the image, however few bytes it has.
constexpr int kMostScans = 256;

Escape& escape_of(j_common_ptr info) { return *static_cast<Escape*>(info->client_data); }

[[noreturn]] void on_error(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  escape_of(info).leave(text.data());
}

/// After most warnings libjpeg would make pixels up. These few are about what cameras write and viewers accept.
void on_message(j_common_ptr info, int level) {
  constexpr std::array kHarmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::find(kHarmless.begin(), kHarmless.end(), info->err->msg_code) == kHarmless.end())
    on_error(info);
}

void on_progress(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMostScans) escape_of(info).leave("too many scans");
}

struct Decoder {
  Decoder() {
    info.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    progress.progress_monitor = on_progress;
    info.client_data = &escape;
  }
  ~Decoder() { jpeg_destroy_decompress(&info); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  Escape escape;
};

int orientation_of(const jpeg_decompress_struct& info) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = info.marker_list; marker != nullptr; marker = marker->next) {
    if (std::string_view(reinterpret_cast<const char*>(marker->data), marker->data_length).starts_with(kExif))
      return exif_orientation(std::span(marker->data, marker->data_length).subspan(kExif.size()));
  }
  return 1;
}

/// Adobe's programs, and those that follow them, store 255 for no ink.
Tensor from_cmyk(const Tensor& inks, bool inverted) {
  Tensor image = new_image(inks.dim(0), inks.dim(1), 3);
  const uint8_t* from = pixels_of(inks);
  uint8_t* to = pixels_of(image);
  const int flip = inverted ? 0 : 255;
  for (int64_t left = inks.dim(0) * inks.dim(1); left > 0; --left, from += 4) {
    for (int channel = 0; channel < 3; ++channel) *to++ = ((from[channel] ^ flip) * (from[3] ^ flip) + 127) / 255;
  }
  return image;
}

}  // namespace

Decoded decode_jpeg(std::string_view file) {
  Decoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  decoder.escape.guard([&] {
    jpeg_create_decompress(&info);
    info.progress = &decoder.progress;
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info, TRUE);
    jpeg_calc_output_dimensions(&info);
  });
  if (info.out_color_space == JCS_UNKNOWN)
    fail<FileError>("it has {} channels of no known colours. Save it as grey or RGB.", info.num_components);
  const int orientation = orientation_of(info);
  const bool inverted = info.saw_Adobe_marker != 0;
  const Tensor image = new_image(info.output_height, info.output_width, info.output_components);
  uint8_t* pixels = pixels_of(image);
  const int64_t row_bytes = image.strides()[0];
  decoder.escape.guard([&] {
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      uint8_t* row = pixels + info.output_scanline * row_bytes;
      jpeg_read_scanlines(&info, &row, 1);
    }
    jpeg_finish_decompress(&info);
  });
  return {image.dim(2) == 4 ? from_cmyk(image, inverted) : image, orientation};
}

}  // namespace trainer::images
