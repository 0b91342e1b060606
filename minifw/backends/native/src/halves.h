// bfloat16 and float16 as they lie in memory. A load widens them to float32. A store rounds to the
// nearest, from halfway to even, and keeps NaN.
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

// `copy_matrix` from a half type to float32, or back.
template <class From, class To, class = std::enable_if_t<!std::is_same_v<From, To>>>
__attribute__((noinline)) void copy_matrix(Matrix<From> from, Matrix<To> to, Index rows,
                                           Index columns) {
  if (columns == 1 || (from.column_stride != 1 && from.row_stride == 1)) {
    from = from.transposed(), to = to.transposed(), std::swap(rows, columns);
  }
  if (from.column_stride == 1 && to.column_stride == 1) {
    for (Index i = 0; i < rows; ++i) {
      for_each_vector(0, columns,
                      [source = &from.at(i, 0), target = &to.at(i, 0)](Index k, Index n)
                          MINIFW_INLINED { store(target + k, load(source + k, n), n); });
    }
  } else if (from.column_stride == 1) {  // convert a block, and then turn it
    constexpr Index kRows = 16, kColumns = 256;
    To space[kRows * kColumns];
    for (Index i = 0; i < rows; i += kRows) {
      for (Index j = 0; j < columns; j += kColumns) {
        Index height = std::min(kRows, rows - i), width = std::min(kColumns, columns - j);
        copy_matrix(from.from(i, j), Matrix<To>{space, width, 1}, height, width);
        if constexpr (std::is_same_v<To, float>) {
          copy_matrix(Matrix<>{space, width, 1}, to.from(i, j), height, width);
        } else {
          for (Index n = 0; n < height * width; ++n) to.at(i + n / width, j + n % width) = space[n];
        }
      }
    }
  } else {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) store(&to.at(i, j), load(&from.at(i, j), 1), 1);
    }
  }
}

}  // namespace minifw
