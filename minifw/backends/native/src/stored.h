// bfloat16 and float16 as they lie in memory. A load widens them to float32, and a store rounds to
// the nearest, and from halfway to even.
#pragma once

#include "array.h"
#include "matrix.h"

namespace minifw {

namespace stored {

enum class BFloat16 : std::uint16_t {};
enum class Float16 : std::uint16_t {};
using Bits = Vector<std::uint16_t, kVectorBytes / 2>;

MINIFW_INLINE Bits read(const void* source, Index count) {
  Bits bits{};
  return std::memcpy(&bits, source, 2 * count), bits;
}

MINIFW_INLINE void write(void* target, Words words, Index count) {
  Bits bits = __builtin_convertvector(words, Bits);
  std::memcpy(target, &bits, 2 * count);
}

MINIFW_INLINE Words extended(Bits bits) {
#if defined(__AVX512F__)  // GCC would do it in two halves
  return (Words)_mm512_cvtepu16_epi32((__m256i)bits);
#elif defined(__AVX2__)
  return (Words)_mm256_cvtepu16_epi32((__m128i)bits);
#else
  return __builtin_convertvector(bits, Words);
#endif
}

template <class S> S* elements(py::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_Check(object.ptr()) || !PyArray_ISBEHAVED_RO(array)) return nullptr;
  // bfloat16 has no fixed type number.
  const char* name = std::is_same_v<S, Float16> ? "numpy.float16" : "ml_dtypes.bfloat16";
  bool fits = PyArray_ITEMSIZE(array) == 2 && !strcmp(PyArray_DESCR(array)->typeobj->tp_name, name);
  return fits ? static_cast<S*>(PyArray_DATA(array)) : nullptr;
}

// The type in which elements of type S are computed.
template <class S> using Wide = std::conditional_t<std::is_enum_v<S>, float, S>;

}  // namespace stored

template <>
inline Array<stored::BFloat16>::Array(py::handle object)
    : data(stored::elements<stored::BFloat16>(object)),
      object_(py::reinterpret_borrow<py::object>(object)) {}
template <>
inline Array<stored::Float16>::Array(py::handle object)
    : data(stored::elements<stored::Float16>(object)),
      object_(py::reinterpret_borrow<py::object>(object)) {}

MINIFW_INLINE Floats load(const stored::BFloat16* source, Index count = kLanes) {
  return (Floats)(stored::extended(stored::read(source, count)) << 16);
}

MINIFW_INLINE Floats load(const stored::Float16* source, Index count = kLanes) {
  stored::Bits bits = stored::read(source, count);
#if defined(__AVX2__)  // every such processor has F16C, though the compiler is not told so
  Floats values;
  asm("vcvtph2ps %1, %0" : "=v"(values) : "vm"(bits));
  return values;
#else
  Words words = stored::extended(bits), size = words & 0x7fff, normal = (size << 13) + (112 << 23);
  Words subnormal = (Words)(__builtin_convertvector((Ints)size, Floats) * 0x1p-24f);
  normal = size >= 0x7c00 ? normal | 0x7f800000 : normal;
  return (Floats)((size < 0x400 ? subnormal : normal) | (words ^ size) << 16);
#endif
}

MINIFW_INLINE void store(stored::BFloat16* target, Floats values, Index count = kLanes) {
  Words words = (Words)values, rounded = words + 0x7fff + (words >> 16 & 1);
  stored::write(target, (values == values ? rounded : words | 0x400000) >> 16, count);
}

MINIFW_INLINE void store(stored::Float16* target, Floats values, Index count = kLanes) {
  Words words = (Words)values, size = words & 0x7fffffff;
  Words rounded = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
  rounded = size < 113 << 23 ? (Words)((Floats)size + 0.5f) - (126 << 23) : rounded;
  rounded = size > 255 << 23 ? 0x7e00 : size >= 143 << 23 ? 0x7c00 : rounded;
  stored::write(target, rounded | (words ^ size) >> 16, count);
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
