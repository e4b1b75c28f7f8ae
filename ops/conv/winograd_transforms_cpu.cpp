#include "ops/conv/winograd_transforms_cpu.h"

#include "ops/kernel/math.h"

// Vectors run along the channels. Neighbouring patches overlap, so their columns are transformed once for a whole run,
// into a strip, which reads the images as six plain streams and is also where padding and the activation's gradient
// come in.

TRAINER_KERNELS_BEGIN
namespace winograd {
namespace {

// A strip's rows: one for each point, the sum of the middle ones, and zeros that stand for padding.
constexpr int kTotalsRow = kPoints;
constexpr int kZerosRow = kPoints + 1;

int64_t strip_stride(int64_t channels) {
  return spread_stride((longest_run(channels) * outputs_for(3) + 2) * channels + kLine);
}

/// Keeps the compiler from working out, and spilling, the addresses of all 36 planes ahead of a loop.
template <class T>
TRAINER_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Reads one vector of each plane, column by column.
struct PlaneReader {
  TRAINER_INLINE Floats operator()(int row, int column) const {
    if (row == 0) next = opaque(column == 0 ? top : top += stride);
    const Floats value = load(next);
    next = opaque(next + kPoints * stride);
    return value;
  }
  mutable const float* top;
  int64_t stride;
  mutable const float* next = nullptr;
};

/// Writes one vector of each plane, row by row.
struct PlaneWriter {
  TRAINER_INLINE void operator()(int /*row*/, int /*column*/, Floats value) const {
    store(value, next);
    next = opaque(next + stride);
  }
  mutable float* next;
  int64_t stride;
};

template <int Taps, Activation Kind, bool Totals>
void transform_columns(Points<const float*> rows, Points<const float*> outputs, int64_t count, float* strip,
                       int64_t stride) {
  const auto step = [&](int64_t i, int64_t lanes) TRAINER_INLINED {
    Points<Floats> column;
#pragma GCC unroll 6
    for (int row = 0; row < kPoints; ++row) {
      column[row] = load(rows[row] + i, lanes);
      if (Kind != Activation::Linear)
        column[row] = activation_gradient(Kind, column[row], load(outputs[row] + i, lanes));
    }
    const Points<Floats> points = from_inputs(column);
    const PlaneWriter write{opaque(strip + i), stride};
#pragma GCC unroll 6
    for (int row = 0; row < kPoints; ++row) write(row, 0, points[row]);
    if (Totals) write(kTotalsRow, 0, sum_of_middle<Taps>([&](int row) TRAINER_INLINED { return column[row]; }));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) step(i, kLanes);
  if (i < count) step(i, count - i);
}

template <int Taps>
void fill_strip(const Source& source, const Run& run, float* strip, bool totals) {
  const Images& images = source.images;
  const int64_t stride = strip_stride(images.channels);
  const int64_t left = run.column - source.margin;
  const int64_t right = left + run.tiles * run.side() + Taps - 1;
  const int64_t begin = std::max<int64_t>(left, 0);
  const int64_t end = std::min(right, images.width);
  Points<const float*> rows;
  Points<const float*> outputs;
  for (int i = 0; i < kPoints; ++i) {
    const int64_t row = run.row - source.margin + i;
    const bool inside = row >= 0 && row < images.height;
    const int64_t offset = images.offset(run.image, row, begin);
    rows[i] = inside ? images.data + offset : strip + kZerosRow * stride;
    outputs[i] = inside && source.output != nullptr ? source.output + offset : rows[i];
  }
  const auto transform = source.activation == Activation::Relu   ? transform_columns<Taps, Activation::Relu, true>
                         : source.activation == Activation::Tanh ? transform_columns<Taps, Activation::Tanh, true>
                         : totals                                ? transform_columns<Taps, Activation::Linear, true>
                                                                 : transform_columns<Taps, Activation::Linear, false>;
  transform(rows, outputs, (end - begin) * images.channels, strip + (begin - left) * images.channels, stride);
  for (int row = 0; row <= kTotalsRow && (left < begin || end < right); ++row, strip += stride) {
    std::fill(strip, strip + (begin - left) * images.channels, 0.0F);
    std::fill(strip + (end - left) * images.channels, strip + (right - left) * images.channels, 0.0F);
  }
}

/// Writes six planes.
template <int Taps>
__attribute__((noinline)) void transform_strip_row(const float* row, int64_t channels, int64_t tiles, Planes planes) {
  for (int64_t i = 0; i < channels; i += kLanes) {
    constexpr int kShared = Taps - 1;  // By neighbouring patches.
    const float* pixel = row + i;
    float* point = planes.data + i;
    Points<Floats> line;
#pragma GCC unroll 6
    for (int j = 0; j < kShared; ++j) line[kPoints - kShared + j] = load(pixel + j * channels);
    for (int64_t tile = 0; tile < tiles; ++tile, pixel += outputs_for(Taps) * channels, point += planes.row_stride) {
#pragma GCC unroll 6
      for (int j = 0; j < kPoints; ++j)
        line[j] = j < kShared ? line[(kPoints - kShared + j) % kPoints] : load(pixel + j * channels);
      const Points<Floats> points = from_inputs(line);
#pragma GCC unroll 6
      for (int j = 0; j < kPoints; ++j) store(points[j], point + j * planes.plane_stride);
    }
  }
}

/// A vector of channels of one tile. With Whole, all of it lies inside the images.
template <bool Whole>
struct TilePlace {
  TRAINER_INLINE bool holds(int row, int column) const { return Whole || (row < rows && column < columns); }
  TRAINER_INLINE float* at(int row, int column) const { return corner + row * row_stride + column * pixel_stride; }
  TRAINER_INLINE int64_t lanes() const { return Whole ? kLanes : channels_left; }

  float* corner;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t rows;
  int64_t columns;
  int64_t channels_left;
};

/// Calls `visit(place, first plane's vector, channel)` for each vector of channels of each tile.
template <class Visit>
TRAINER_INLINE void for_each_place(const Images& images, Run run, Span channels, Planes planes, const Visit& visit) {
  const int64_t pixel_stride = images.channels;
  const int64_t row_stride = images.width * pixel_stride;
  const int64_t rows = images.height - run.row;
  int64_t columns = images.width - run.column;
  float* corner = images.data + images.offset(run.image, run.row, run.column) + channels.first;
  const int side = run.side();
  for (int64_t tile = 0; tile < run.tiles; ++tile, columns -= side, planes.data += planes.row_stride) {
    float* const first = corner + tile * side * pixel_stride;
    int64_t i = 0;
    for (; rows >= side && columns >= side && i + kLanes <= channels.count; i += kLanes) {
      visit(TilePlace<true>{opaque(first + i), row_stride, pixel_stride, 0, 0, 0}, planes.data + i, channels.first + i);
    }
    for (; i < channels.count; i += kLanes) {
      visit(TilePlace<false>{opaque(first + i), row_stride, pixel_stride, rows, columns, channels.count - i},
            planes.data + i, channels.first + i);
    }
  }
}

template <int Taps, bool Biased>
void write_sums(const Planes& planes, const float* bias, float least, const Run& run, Span channels,
                const Images& images) {
  const int64_t stride = planes.plane_stride;
  for_each_place(images, run, channels, planes, [=](auto place, const float* from, int64_t channel) TRAINER_INLINED {
    const Floats offset = Biased && bias != nullptr ? load(bias + channel, place.lanes()) : 0.0F;
    transform_square<kPoints>(
        [](const auto& line) TRAINER_INLINED { return to_outputs<Taps>(line); }, PlaneReader{from, stride},
        [&](int row, int column, Floats sum) TRAINER_INLINED {
          if (!place.holds(row, column)) return;
          store(Biased ? at_least(sum + offset, least) : sum, place.at(row, column), place.lanes());
        });
  });
}

bool is_blank(const Images& images, int64_t image, int64_t row, int64_t column) {
  if (row < 0 || row >= images.height || column < 0 || column >= images.width) return true;
  const float* const pixel = images.data + images.offset(image, row, column);
  for (int64_t i = 0; i < images.channels; i += kLanes) {
    if (!all_true(load(pixel + i, images.channels - i) == 0.0F)) return false;
  }
  return true;
}

/// Calls `visit(row, column, pixel)` for each pixel of the run that lies inside the images.
template <class Visit>
TRAINER_INLINE void for_each_pixel(const Images& images, const Run& run, const Visit& visit) {
  for (int64_t row = 0; row < std::min<int64_t>(run.side(), images.height - run.row); ++row) {
    for (int64_t column = 0; column < std::min(run.tiles * run.side(), images.width - run.column); ++column) {
      visit(row, column, images.data + images.offset(run.image, run.row + row, run.column + column));
    }
  }
}

template <int Taps>
void patches_to_planes(const Source& source, const Run& run, float* strip, const Planes& planes, float* totals) {
  fill_strip<Taps>(source, run, strip, totals != nullptr);
  const int64_t channels = source.images.channels;
  const int64_t stride = strip_stride(channels);
  const int64_t tiles = run.tiles;
  for (int row = 0; row < kPoints; ++row) {
    transform_strip_row<Taps>(
        strip + row * stride, channels, tiles,
        {planes.data + row * kPoints * planes.plane_stride, planes.row_stride, planes.plane_stride});
  }
  for (int64_t i = 0; i < channels && totals != nullptr; i += kLanes) {
    Floats sum = load(totals + i);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const float* const from = strip + kTotalsRow * stride + tile * outputs_for(Taps) * channels + i;
      sum = sum + sum_of_middle<Taps>([&](int column) TRAINER_INLINED { return load(from + column * channels); });
    }
    store(sum, totals + i);
  }
}

template <int Taps>
void tiles_to_planes(const Images& images, const Run& run, Span channels, const Planes& planes) {
  const int64_t stride = planes.plane_stride;
  for_each_place(images, run, channels, planes, [=](auto place, float* to, int64_t /*channel*/) TRAINER_INLINED {
    transform_square<outputs_for(Taps)>(
        [](const auto& line) TRAINER_INLINED { return from_outputs(line); },
        [&](int row, int column)
            TRAINER_INLINED { return place.holds(row, column) ? load(place.at(row, column), place.lanes()) : 0.0F; },
        PlaneWriter{to, stride});
  });
}

template <int Taps>
void kernel_to_planes(const ConvProblem& problem, bool backward, Span rows, Span columns, const Planes& planes) {
  constexpr int kWeights = Taps * Taps;
  const int64_t filters = problem.filters;
  const int64_t tap_stride = problem.channels * filters;
  std::array<float, kWeights * kLine * kLanes> block;  // [tap, row, lane]
  for (int64_t j = 0; j < columns.count; j += kLanes) {
    const int64_t lanes = std::min<int64_t>(kLanes, columns.count - j);
    if (lanes < kLanes) block.fill(0);
    for (int tap = 0; tap < kWeights; ++tap) {
      float* const to = block.data() + tap * kLine * kLanes;
      const float* const from = problem.kernel + (backward ? kWeights - 1 - tap : tap) * tap_stride;
      if (backward)
        transpose(from + (columns.first + j) * filters + rows.first, filters, to, kLanes, lanes, rows.count);
      for (int64_t i = 0; i < rows.count && !backward; ++i) {
        store(load(from + (rows.first + i) * filters + columns.first + j, lanes), to + i * kLanes);
      }
    }
    for (int64_t i = 0; i < rows.count; ++i) {
      transform_square<Taps>([](const auto& line) TRAINER_INLINED { return from_taps(line); },
                             [&](int row, int column)
                                 TRAINER_INLINED { return load(&block[((row * Taps + column) * kLine + i) * kLanes]); },
                             PlaneWriter{planes.data + i * planes.row_stride + j, planes.plane_stride});
    }
  }
}

template <int Taps>
void planes_to_kernel(const Planes& planes, const ConvProblem& problem, Span channels, float* gradient) {
  const int64_t filters = problem.filters;
  const int64_t tap_stride = problem.channels * filters;
  for (int64_t i = 0; i < channels.count; ++i) {
    for (int64_t j = 0; j < filters; j += kLanes) {
      float* const last = gradient + (Taps * Taps - 1) * tap_stride + (channels.first + i) * filters + j;
      to_kernel_gradient<Taps>(PlaneReader{planes.data + i * planes.row_stride + j, planes.plane_stride},
                               [&](int row, int column, Floats sum) TRAINER_INLINED {
                                 store(sum, last - (row * Taps + column) * tap_stride, filters - j);
                               });
    }
  }
}

}  // namespace

int64_t strip_floats(int64_t channels) { return (kZerosRow + 1) * strip_stride(channels); }

void clear_strip(int64_t channels, float* strip) {
  std::fill_n(strip + kZerosRow * strip_stride(channels), strip_stride(channels), 0.0F);
}

void transform_patches(const Source& source, const Run& run, float* strip, const Planes& planes, float* totals) {
  (run.taps == 3 ? patches_to_planes<3> : patches_to_planes<5>)(source, run, strip, planes, totals);
}

void transform_tiles(const Images& images, const Run& run, Span channels, const Planes& planes) {
  (run.taps == 3 ? tiles_to_planes<3> : tiles_to_planes<5>)(images, run, channels, planes);
}

void write_tiles(const Planes& planes, const Epilogue& epilogue, const Run& run, Span channels, const Images& images) {
  const bool relu = epilogue.activation == Activation::Relu;
  const bool biased = relu || epilogue.bias != nullptr;
  const auto write = run.taps == 3 ? (biased ? write_sums<3, true> : write_sums<3, false>)
                                   : (biased ? write_sums<5, true> : write_sums<5, false>);
  write(planes, epilogue.bias, relu ? 0 : -kInfinity, run, channels, images);
  if (epilogue.activation != Activation::Tanh) return;
  for_each_pixel(images, run, [&](int64_t /*row*/, int64_t /*column*/, float* pixel) {
    apply_tanh(pixel + channels.first, channels.count);
  });
}

void restore_blanks(const Source& source, const Epilogue& epilogue, const Run& run, Span channels,
                    const Images& images) {
  for (Run tile{run.image, run.row, run.column, 1, run.taps}; tile.column < run.column + run.tiles * run.side();
       tile.column += run.side()) {
    const uint64_t blank = blank_windows(run.taps, [&](int row, int column) {
      return is_blank(source.images, tile.image, tile.row - source.margin + row, tile.column - source.margin + column);
    });
    if (blank == 0) continue;
    for_each_pixel(images, tile, [&](int64_t row, int64_t column, float* pixel) {
      if ((blank >> (row * kPoints + column) & 1U) == 0) return;
      for (int64_t i = channels.first; i < channels.end(); i += kLanes) {
        const int64_t lanes = channels.end() - i;
        const Floats noisy = load(pixel + i, lanes);  // A NaN among the weights must still show.
        const Floats bias = epilogue.bias != nullptr ? load(epilogue.bias + i, lanes) : 0.0F;
        store(select(is_nan(noisy), noisy, activate(epilogue.activation, bias + 0.0F)), pixel + i, lanes);
      }
    });
  }
}

void transform_kernel(const ConvProblem& problem, bool backward, Span rows, Span columns, const Planes& planes) {
  (problem.window.rows.size == 3 ? kernel_to_planes<3> : kernel_to_planes<5>)(problem, backward, rows, columns, planes);
}

void write_kernel_gradient(const Planes& planes, const ConvProblem& problem, Span channels, float* gradient) {
  (problem.window.rows.size == 3 ? planes_to_kernel<3> : planes_to_kernel<5>)(planes, problem, channels, gradient);
}

}  // namespace winograd
TRAINER_KERNELS_END
