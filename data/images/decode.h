#pragma once

#include <csetjmp>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "data/images/pixels.h"

namespace trainer::images {

struct Decoded {
  Tensor image;  ///< Grey, grey with alpha, RGB or RGBA.
  int orientation = 1;
};

// Each takes a whole file. The caller adds its name to an error.

Decoded decode_jpeg(std::string_view file);
Decoded decode_png(std::string_view file);

/// Turns the errors of a C library, whose handler must not return, into exceptions.
class Escape {
 public:
  /// `calls` must make nothing that has a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(target_) != 0) fail<FileError>("it is cut off or damaged ({}). Copy it again, or remove it.", cause_);
    calls();
  }

  /// For the handler.
  [[noreturn]] void leave(const char* cause) {
    cause_ = cause;
    std::longjmp(target_, 1);
  }

 private:
  std::jmp_buf target_;
  std::string cause_;
};

}  // namespace trainer::images
