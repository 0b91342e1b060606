// The types that elements are stored in, and converting blocks of them to and from float32.
#pragma once

#include "halves.h"

namespace minifw {

// kBits is a half type that is only moved, so that even a signalling NaN keeps its bits.
enum Element { kOther, kBool, kBits, kFloat16, kBfloat16, kFloat32, kFloat64 };
constexpr Index kElementBytes[] = {0, 1, 2, 2, 2, 4, 8};

inline Element element_of(const PyArray_Descr* dtype) {
  if (!PyArray_ISNBO(dtype->byteorder)) return kOther;
  return is_dtype<float>(dtype)      ? kFloat32
         : is_dtype<double>(dtype)   ? kFloat64
         : is_dtype<BFloat16>(dtype) ? kBfloat16
         : is_dtype<Float16>(dtype)  ? kFloat16
         : is_dtype<bool>(dtype)     ? kBool
                                     : kOther;
}

template <Element kind>
using Stored = std::conditional_t<kind == kBool, std::int8_t,
                                  std::conditional_t<kind == kFloat64, double, std::uint16_t>>;
template <Element kind> using Half = std::conditional_t<kind == kFloat16, Float16, BFloat16>;

template <Element kind> MINIFW_INLINE Floats widen(const Stored<kind>* source) {
  if constexpr (kind == kBool) {
    return load_bools(source, kLanes) ? splat(1.f) : Floats{};
  } else if constexpr (kind == kFloat64) {
    Vector<double, 2 * kVectorBytes> wide;
    std::memcpy(&wide, source, sizeof wide);
    return __builtin_convertvector(wide, Floats);
  } else {
    return load(reinterpret_cast<const Half<kind>*>(source));
  }
}

template <Element kind> MINIFW_INLINE void narrow(Stored<kind>* target, Floats x) {
  if constexpr (kind == kFloat64) {
    auto wide = __builtin_convertvector(x, Vector<double, 2 * kVectorBytes>);
    std::memcpy(target, &wide, sizeof wide);
  } else if constexpr (kind == kBits) {
    store_halves(target, to_halves((Words)x >> 16), kLanes);
  } else {
    store(reinterpret_cast<Half<kind>*>(target), x);
  }
}

// Reads a block into floats, or writes it from them. The floats of a row lie together.
template <Element kind, bool kWrites>
void convert(Matrix<char> block, Matrix<> floats, Index rows, Index columns) {
  for (Index i = 0, step = block.column_stride; i < rows; ++i) {
    auto* row = reinterpret_cast<Stored<kind>*>(block.data) + i * block.row_stride;
    float* values = &floats.at(i, 0);
    Index j = 0;
    const Index end = step == 1 ? columns - kLanes : -1;
#pragma GCC unroll 4
    for (; j <= end; j += kLanes) {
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
constexpr Conversion kWriters[] = {nullptr,
                                   nullptr,
                                   convert<kBits, true>,
                                   convert<kFloat16, true>,
                                   convert<kBfloat16, true>,
                                   nullptr,
                                   convert<kFloat64, true>};

}  // namespace minifw
