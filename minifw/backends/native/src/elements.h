// The types that elements are stored in, and copying matrices of them to and from float32.
//
// A load widens a half type. A store rounds to the nearest, from halfway to even, and keeps NaN.
#pragma once

#include "array.h"
#include "matrix.h"

namespace minifw {

using Halves = Vector<std::uint16_t, 2 * kLanes>;

// The type in which elements of type S are computed.
template <class S> using Widened = std::conditional_t<std::is_enum_v<S>, float, S>;

// GCC would take this conversion and the next apart.
MINIFW_INLINE Words to_words(Halves x) {
#if defined(__AVX512F__)
  return (Words)_mm512_cvtepu16_epi32((__m256i)x);
#elif defined(__AVX2__)
  return (Words)_mm256_cvtepu16_epi32((__m128i)x);
#else
  return __builtin_convertvector(x, Words);
#endif
}

MINIFW_INLINE Halves to_halves(Words x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                  _mm256_extracti128_si256((__m256i)x, 1));
#else
  return __builtin_convertvector(x, Halves);
#endif
}

MINIFW_INLINE Halves load_halves(const void* source, Index count) {
  Halves halves{};
  return std::memcpy(&halves, source, 2 * count), halves;
}

MINIFW_INLINE void store_halves(void* target, Halves halves, Index count) {
  std::memcpy(target, &halves, 2 * count);
}

// Not zero in the lanes whose bool is true.
MINIFW_INLINE Words load_bools(const void* source, Index count) {
  Vector<std::uint8_t, kLanes> bytes{};
  std::memcpy(&bytes, source, count);
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)bytes));
#endif
  return to_words(__builtin_convertvector(bytes, Halves));
}

MINIFW_INLINE Floats load(const BFloat16* source, Index count = kLanes) {
  return (Floats)(to_words(load_halves(source, count)) << 16);
}

MINIFW_INLINE void store(BFloat16* target, Floats x, Index count = kLanes) {
  Words bits = (Words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  store_halves(target, to_halves(x == x ? rounded >> 16 : splat(0x7fc0u)), count);
}

// Every processor with AVX2 converts float16 itself, though the compiler is not told so.
MINIFW_INLINE Floats load(const Float16* source, Index count = kLanes) {
  Halves halves = load_halves(source, count);
  Floats x;
#if defined(__AVX2__)
  asm("vcvtph2ps %1, %0" : "=x"(x) : "x"(halves));
#else
  Words bits = to_words(halves), size = (bits & 0x7fff) << 13;
  x = size >= 0x0f800000 ? (Floats)(size | 0x7f800000) : (Floats)size * 0x1p112f;
  x = (Floats)((Words)x | (bits & 0x8000) << 16);
#endif
  return x;
}

MINIFW_INLINE void store(Float16* target, Floats x, Index count = kLanes) {
  Halves halves;
#if defined(__AVX2__)
  asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(x));
#else
  // Adding a half leaves a subnormal result in the low bits.
  Words bits = (Words)x, size = bits & 0x7fffffff, tiny = (Words)((Floats)size + 0.5f) - 0x3f000000;
  Words half = size < 0x38800000 ? tiny : (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  half = x != x ? splat(0x7e00u) : size >= 0x47800000 ? splat(0x7c00u) : half;
  halves = to_halves(half | (bits >> 16 & 0x8000));
#endif
  store_halves(target, halves, count);
}

// kBits is a half type that is only moved, so that even a signalling NaN keeps its bits.
enum Element { kOther, kBool, kBits, kFloat16, kBfloat16, kFloat32, kFloat64 };
enum class Bits : std::uint16_t {};

inline Element element_of(const PyArray_Descr* dtype) {
  if (!PyArray_ISNBO(dtype->byteorder)) return kOther;
  return is_dtype<float>(dtype)      ? kFloat32
         : is_dtype<double>(dtype)   ? kFloat64
         : is_dtype<BFloat16>(dtype) ? kBfloat16
         : is_dtype<Float16>(dtype)  ? kFloat16
         : is_dtype<bool>(dtype)     ? kBool
                                     : kOther;
}

// A vector's worth of elements, as floats.
template <class S> MINIFW_INLINE Floats widen(const S* source) { return load(source); }
MINIFW_INLINE Floats widen(const Bits* source) { return load((const BFloat16*)source); }
MINIFW_INLINE Floats widen(const bool* source) {
  return load_bools(source, kLanes) ? splat(1.f) : Floats{};
}
MINIFW_INLINE Floats widen(const double* source) {
  Wide wide;
  return std::memcpy(&wide, source, sizeof wide), __builtin_convertvector(wide, Floats);
}

template <class S> MINIFW_INLINE void narrow(S* target, Floats x) { store(target, x); }
MINIFW_INLINE void narrow(Bits* target, Floats x) {
  store_halves(target, to_halves((Words)x >> 16), kLanes);
}
MINIFW_INLINE void narrow(double* target, Floats x) {
  Wide wide = __builtin_convertvector(x, Wide);
  std::memcpy(target, &wide, sizeof wide);
}

template <class From, class To, class = std::enable_if_t<!std::is_same_v<From, To>>>
MINIFW_APART void copy_matrix(Matrix<From> from, Matrix<To> to, Index rows, Index columns) {
  if (columns == 1 || (from.column_stride != 1 && from.row_stride == 1)) {
    from = from.transposed(), to = to.transposed(), std::swap(rows, columns);
  }
  if constexpr (constexpr Index kRows = 16, kColumns = 256; std::is_same_v<To, float>) {
    if (rows > 1 && to.column_stride > 1 && to.row_stride == 1) {  // convert, and then turn
      float space[kRows * kColumns];
      for (Index i = 0; i < rows; i += kRows) {
        for (Index j = 0; j < columns; j += kColumns) {
          Index height = std::min(kRows, rows - i), width = std::min(kColumns, columns - j);
          copy_matrix(from.from(i, j), Matrix<>{space, kColumns, 1}, height, width);
          copy_matrix(Matrix<>{space, kColumns, 1}, to.from(i, j), height, width);
        }
      }
      return;
    }
  }
  const Index end = from.column_stride == 1 && to.column_stride == 1 ? columns - kLanes : -1;
  for (Index i = 0, j; i < rows; ++i) {
    const From* source = &from.at(i, 0);
    To* target = &to.at(i, 0);
#pragma GCC unroll 4
    for (j = 0; j <= end; j += kLanes) narrow(target + j, widen(source + j));
    for (; j < columns; j += kLanes) {
      From given[kLanes] = {};
      To made[kLanes];
      Index count = std::min<Index>(kLanes, columns - j);
      for (Index k = 0; k < count; ++k) given[k] = source[(j + k) * from.column_stride];
      if (std::is_same_v<To, float> && to.column_stride == 1) {
        store((float*)(target + j), widen(given), count);
        continue;
      }
      narrow(made, widen(given));
      for (Index k = 0; k < count; ++k) target[(j + k) * to.column_stride] = made[k];
    }
  }
}

}  // namespace minifw
