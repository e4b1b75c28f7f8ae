#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "core/kernel.h"
#include "core/parallel.h"
#include "ops/kernel/scalar.h"
#include "ops/kernel/target.h"

// The vector type of the CPU kernels, and the only file that calls Highway's operations. A kernel must be right for
// 1, 4, 8 and 16 lanes, and give the same bits for each.

TRAINER_KERNELS_BEGIN

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::CappedTag<float, 16>;
using WordTag = hn::RebindToUnsigned<FloatTag>;

inline constexpr int kLanes = hn::MaxLanes(FloatTag());
/// How many vectors fit in registers.
inline constexpr int kRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

/// A constant of this type registers a kernel for the instruction set being compiled.
template <class Op, auto Run, auto Workspace = nullptr, auto Cut = nullptr>
using Registration = KernelRegistration<Target::TRAINER_CPU_TARGET, Op, Run, Workspace, Cut>;

struct Floats {
  Floats() = default;
  TRAINER_INLINE Floats(float value) : raw(hn::Set(FloatTag(), value)) {}
  TRAINER_INLINE explicit Floats(hn::Vec<FloatTag> vector) : raw(vector) {}
  hn::Vec<FloatTag> raw;
};

struct Mask {
  hn::Mask<FloatTag> raw;
};

TRAINER_INLINE Floats load(const float* from) { return Floats(hn::LoadU(FloatTag(), from)); }
TRAINER_INLINE void store(Floats value, float* to) { hn::StoreU(value.raw, FloatTag(), to); }

/// Copies fewer than kLanes floats without a call, which would spill every vector register.
TRAINER_INLINE void copy_few(const float* from, float* to, int64_t count) {
#pragma GCC unroll 4
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(float));
    from += piece;
    to += piece;
  }
}

/// The first `count` lanes, or all if there are fewer. The rest are `padding`, and their memory is not touched.
TRAINER_INLINE Floats load(const float* from, int64_t count, float padding = 0) {
  if (count >= kLanes) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<float, kLanes> lanes;
  store(padding, lanes.data());
  copy_few(from, lanes.data(), count);
  return load(lanes.data());
#else
  const auto first = hn::FirstN(FloatTag(), count);
  return Floats(hn::IfThenElse(first, hn::MaskedLoad(first, FloatTag(), from), Floats(padding).raw));
#endif
}

TRAINER_INLINE void store(Floats value, float* to, int64_t count) {
  if (count >= kLanes) return store(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<float, kLanes> lanes;
  store(value, lanes.data());
  copy_few(lanes.data(), to, count);
#else
  hn::BlendedStore(value.raw, hn::FirstN(FloatTag(), count), FloatTag(), to);
#endif
}

TRAINER_INLINE Floats operator+(Floats a, Floats b) { return Floats(hn::Add(a.raw, b.raw)); }
TRAINER_INLINE Floats operator-(Floats a, Floats b) { return Floats(hn::Sub(a.raw, b.raw)); }
TRAINER_INLINE Floats operator*(Floats a, Floats b) { return Floats(hn::Mul(a.raw, b.raw)); }
TRAINER_INLINE Floats operator/(Floats a, Floats b) { return Floats(hn::Div(a.raw, b.raw)); }
TRAINER_INLINE Floats operator-(Floats x) { return Floats(hn::Neg(x.raw)); }
TRAINER_INLINE Mask operator<(Floats a, Floats b) { return {hn::Lt(a.raw, b.raw)}; }
TRAINER_INLINE Mask operator<=(Floats a, Floats b) { return {hn::Le(a.raw, b.raw)}; }
TRAINER_INLINE Mask operator>(Floats a, Floats b) { return b < a; }
TRAINER_INLINE Mask operator>=(Floats a, Floats b) { return b <= a; }
TRAINER_INLINE Mask operator==(Floats a, Floats b) { return {hn::Eq(a.raw, b.raw)}; }
TRAINER_INLINE Mask operator&&(Mask a, Mask b) { return {hn::And(a.raw, b.raw)}; }
TRAINER_INLINE Mask operator||(Mask a, Mask b) { return {hn::Or(a.raw, b.raw)}; }
TRAINER_INLINE Mask operator!(Mask mask) { return {hn::Not(mask.raw)}; }
TRAINER_INLINE bool all_true(Mask mask) { return hn::AllTrue(FloatTag(), mask.raw); }

TRAINER_INLINE bool same_bits(Floats a, Floats b) {
  return hn::AllTrue(WordTag(), hn::Eq(hn::BitCast(WordTag(), a.raw), hn::BitCast(WordTag(), b.raw)));
}

TRAINER_INLINE float first_lane(Floats x) { return hn::GetLane(x.raw); }
/// Lane i gets lane i + Distance, or that less kLanes.
template <int Distance>
TRAINER_INLINE Floats rotated(Floats x) {
  const hn::RebindToSigned<FloatTag> tag;
  const auto lanes = hn::And(hn::Iota(tag, Distance), hn::Set(tag, kLanes - 1));
  return Floats(hn::TableLookupLanes(x.raw, hn::IndicesFromVec(FloatTag(), lanes)));
}

/// Starts to fetch a cache line, which may lie beyond the end of `data`.
TRAINER_INLINE void prefetch(const float* data, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + offset * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

TRAINER_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
  return Floats(hn::MulAdd(a.raw, b.raw, c.raw));
#else
  // Highway's MulAdd rounds twice here.
  std::array<std::array<float, kLanes>, 3> lanes;
  store(a, lanes[0].data());
  store(b, lanes[1].data());
  store(c, lanes[2].data());
  for (int lane = 0; lane < kLanes; ++lane) lanes[2][lane] = fused(lanes[0][lane], lanes[1][lane], lanes[2][lane]);
  return load(lanes[2].data());
#endif
}

TRAINER_INLINE Floats select(Mask condition, Floats yes, Floats no) {
  return Floats(hn::IfThenElse(condition.raw, yes.raw, no.raw));
}
TRAINER_INLINE Floats absolute(Floats x) { return Floats(hn::Abs(x.raw)); }
TRAINER_INLINE Floats square_root(Floats x) { return Floats(hn::Sqrt(x.raw)); }
TRAINER_INLINE Floats with_sign_of(Floats magnitude, Floats sign) {
  return Floats(hn::CopySign(magnitude.raw, sign.raw));
}
TRAINER_INLINE Mask is_nan(Floats x) { return {hn::IsNaN(x.raw)}; }

#if HWY_TARGET == HWY_SCALAR
// Highway's own lose the sign of a zero.
TRAINER_INLINE Floats round_down(Floats x) { return round_down(hn::GetLane(x.raw)); }
TRAINER_INLINE Floats round_to_even(Floats x) { return round_to_even(hn::GetLane(x.raw)); }
#else
TRAINER_INLINE Floats round_down(Floats x) { return Floats(hn::Floor(x.raw)); }
TRAINER_INLINE Floats round_to_even(Floats x) { return Floats(hn::Round(x.raw)); }
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// MINPS and MAXPS give their second operand when either is a NaN.
TRAINER_INLINE Floats at_most(Floats x, Floats limit) { return Floats(hn::Min(limit.raw, x.raw)); }
TRAINER_INLINE Floats at_least(Floats x, Floats limit) { return Floats(hn::Max(limit.raw, x.raw)); }
#else
TRAINER_INLINE Floats at_most(Floats x, Floats limit) { return select(limit < x, limit, x); }
TRAINER_INLINE Floats at_least(Floats x, Floats limit) { return select(limit > x, limit, x); }
#endif

TRAINER_INLINE Floats low_bits_as_exponent(Floats x) {
  return Floats(hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::BitCast(WordTag(), x.raw))));
}
TRAINER_INLINE Floats exponent_field(Floats x) {
  const auto field = hn::ShiftRight<23>(hn::BitCast(WordTag(), x.raw));
  return Floats(hn::ConvertTo(FloatTag(), hn::BitCast(hn::RebindToSigned<FloatTag>(), field)));
}
TRAINER_INLINE Floats mantissa(Floats x) {
  const auto fraction = hn::And(hn::BitCast(WordTag(), x.raw), hn::Set(WordTag(), 0x7FFFFFU));
  return Floats(hn::Or(hn::BitCast(FloatTag(), fraction), Floats(1.0F).raw));
}

#if HWY_TARGET != HWY_SCALAR
/// Four floats from each of Lanes / 4 places that lie `stride` apart.
template <int Lanes>
TRAINER_INLINE auto load_fours(const float* from, int64_t stride) {
  const hn::FixedTag<float, Lanes> tag;
  if constexpr (Lanes == 4) {
    return hn::LoadU(tag, from);
  } else {
    return hn::Combine(tag, load_fours<Lanes / 2>(from + Lanes / 8 * stride, stride),
                       load_fours<Lanes / 2>(from, stride));
  }
}
#endif

/// to[j * to_stride + i] = from[i * from_stride + j] for i below Rows and j below 4.
template <int Rows>
TRAINER_INLINE void transpose_four_columns(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < 4; ++j) to[j * to_stride + i] = from[i * from_stride + j];
  }
#else
  const hn::FixedTag<float, Rows> tag;
  const auto row0 = load_fours<Rows>(from, 4 * from_stride);
  const auto row1 = load_fours<Rows>(from + from_stride, 4 * from_stride);
  const auto row2 = load_fours<Rows>(from + 2 * from_stride, 4 * from_stride);
  const auto row3 = load_fours<Rows>(from + 3 * from_stride, 4 * from_stride);
  const auto even_low = hn::InterleaveLower(tag, row0, row2);
  const auto odd_low = hn::InterleaveLower(tag, row1, row3);
  const auto even_high = hn::InterleaveUpper(tag, row0, row2);
  const auto odd_high = hn::InterleaveUpper(tag, row1, row3);
  hn::StoreU(hn::InterleaveLower(tag, even_low, odd_low), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, even_low, odd_low), tag, to + to_stride);
  hn::StoreU(hn::InterleaveLower(tag, even_high, odd_high), tag, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(tag, even_high, odd_high), tag, to + 3 * to_stride);
#endif
}

/// to[j * to_stride + i] = from[i * from_stride + j] for i below `rows` and j below `columns`.
template <int Rows = std::max(kLanes, 4)>
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (; rows >= Rows; rows -= Rows, from += Rows * from_stride, to += Rows) {
    int64_t j = 0;
    if constexpr (Rows > 1) {
      for (; j + 4 <= columns; j += 4)
        transpose_four_columns<Rows>(from + j, from_stride, to + j * to_stride, to_stride);
    }
    for (; j < columns; ++j) {
      for (int i = 0; i < Rows; ++i) to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
  if constexpr (Rows > 1) {
    if (rows > 0) transpose<(Rows > 4 ? 4 : 1)>(from, from_stride, to, to_stride, rows, columns);
  }
}

TRAINER_KERNELS_END
