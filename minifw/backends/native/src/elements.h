// The types that elements are stored in, and converting blocks of them to and from float32.
//
// Narrowing rounds to the nearest, ties to even, and keeps NaN.
#pragma once

#include "array.h"
#include "matrix.h"

namespace minifw {

// kBits is a half type that is only moved, so that even a signalling NaN keeps its bits.
enum Element { kOther, kBool, kBits, kFloat16, kBfloat16, kFloat32, kFloat64 };
constexpr Index kElementBytes[] = {0, 1, 2, 2, 2, 4, 8};

inline Element element_of(const PyArray_Descr* dtype) {
  if (!PyArray_ISNBO(dtype->byteorder)) return kOther;
  int number = dtype->type_num;
  // ml_dtypes gets its number when it is imported.
  if (number >= NPY_USERDEF && dtype->type == 'E' && PyDataType_ELSIZE(dtype) == 2)
    return kBfloat16;
  return number == NPY_FLOAT32   ? kFloat32
         : number == NPY_FLOAT64 ? kFloat64
         : number == NPY_FLOAT16 ? kFloat16
         : number == NPY_BOOL    ? kBool
                                 : kOther;
}

template <Element kind>
using Stored = std::conditional_t<kind == kBool, std::int8_t,
                                  std::conditional_t<kind == kFloat64, double, std::uint16_t>>;
using Halves = Vector<std::uint16_t, 2 * kLanes>;

// GCC would take these two apart in AVX2.
MINIFW_INLINE Words to_words(Halves x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Words)_mm256_cvtepu16_epi32((__m128i)x);
#endif
  return __builtin_convertvector(x, Words);
}

MINIFW_INLINE Halves to_halves(Words x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                  _mm256_extracti128_si256((__m256i)x, 1));
#endif
  return __builtin_convertvector(x, Halves);
}

// Every processor with AVX2 converts float16 itself, though the compiler is not told so.
template <Element kind> MINIFW_INLINE Floats widen(const Stored<kind>* source) {
  Vector<Stored<kind>, kLanes * sizeof(Stored<kind>)> x;
  std::memcpy(&x, source, sizeof x);
  if constexpr (kind == kBool) {
    return to_words(__builtin_convertvector(x, Halves)) ? splat(1.f) : Floats{};
  } else if constexpr (kind == kFloat64) {
    return __builtin_convertvector(x, Floats);
  } else if constexpr (kind == kFloat16) {
    Floats result;
#if defined(__AVX2__)
    asm("vcvtph2ps %1, %0" : "=x"(result) : "x"(x));
#else
    Words bits = to_words(x), size = (bits & 0x7fff) << 13;
    result = size >= 0x0f800000 ? (Floats)(size | 0x7f800000) : (Floats)size * 0x1p112f;
    result = (Floats)((Words)result | (bits & 0x8000) << 16);
#endif
    return result;
  } else {
    return (Floats)(to_words(x) << 16);
  }
}

template <Element kind> MINIFW_INLINE void narrow(Stored<kind>* target, Floats x) {
  Vector<Stored<kind>, kLanes * sizeof(Stored<kind>)> result;
  [[maybe_unused]] Words bits = (Words)x;
  if constexpr (kind == kFloat64) {
    result = __builtin_convertvector(x, decltype(result));
  } else if constexpr (kind == kFloat16) {
#if defined(__AVX2__)
    asm("vcvtps2ph $0, %1, %0" : "=x"(result) : "x"(x));
#else
    // Adding a half leaves a subnormal result in the low bits.
    Words size = bits & 0x7fffffff, tiny = (Words)((Floats)size + 0.5f) - 0x3f000000;
    Words half = size < 0x38800000 ? tiny : (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    half = x != x ? splat(0x7e00u) : size >= 0x47800000 ? splat(0x7c00u) : half;
    result = to_halves(half | (bits >> 16 & 0x8000));
#endif
  } else {
    if (kind == kBfloat16) bits = x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    result = to_halves(bits >> 16);
  }
  std::memcpy(target, &result, sizeof result);
}

// Reads a block into floats, or writes it from them. The floats of a row lie together.
template <Element kind, bool kWrites>
void convert(Matrix<char> block, Matrix<> floats, Index rows, Index columns) {
  for (Index i = 0, step = block.column_stride; i < rows; ++i) {
    auto* row = reinterpret_cast<Stored<kind>*>(block.data) + i * block.row_stride;
    float* values = &floats.at(i, 0);
    Index j = 0;
    for (Index end = step == 1 ? columns - kLanes : -1; j <= end; j += kLanes) {
      if constexpr (kWrites) narrow<kind>(row + j, load(values + j));
      if constexpr (!kWrites) store(values + j, widen<kind>(row + j));
    }
    for (; j < columns; j += kLanes) {
      Stored<kind> few[kLanes] = {};
      Index count = std::min<Index>(kLanes, columns - j);
      if constexpr (kWrites) narrow<kind>(few, load(values + j, count));
      for (Index k = 0; k < count; ++k) {
        kWrites ? row[(j + k) * step] = few[k] : few[k] = row[(j + k) * step];
      }
      if constexpr (!kWrites) store(values + j, widen<kind>(few), count);
    }
  }
}

// By Element. The block's strides are in elements.
using Conversion = void (*)(Matrix<char> block, Matrix<> floats, Index rows, Index columns);
constexpr Conversion kReaders[] = {nullptr,
                                   convert<kBool, false>,
                                   convert<kBfloat16, false>,
                                   convert<kFloat16, false>,
                                   convert<kBfloat16, false>,
                                   nullptr,
                                   convert<kFloat64, false>};
constexpr Conversion kWriters[] = {
    nullptr, nullptr, convert<kBits, true>, convert<kFloat16, true>, convert<kBfloat16, true>,
    nullptr, convert<kFloat64, true>};

}  // namespace minifw
