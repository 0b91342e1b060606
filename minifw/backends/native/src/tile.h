// The register tiles in which all multiplying is done. Twelve vectors of sums fill 16 registers and
// hide the latency of two multiply-add units. With 32 registers there are sixteen, for four units.
// More rows than eight would not fit one set of the L1 cache, where a round stride puts them all.
#pragma once

#include "elements.h"

namespace minifw {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileRows = 8;
#else
constexpr int kTileRows = 6;
#endif
template <class T> constexpr int kTileColumns = 2 * kLanesOf<T>;

struct MultiplyAdd {
  template <class V> static MINIFW_INLINE V term(V sum, V a, V b) { return sum + a * b; }
};

// Each lane holds two 16-bit integers, and the sum of their products is exact in 32 bits.
struct MultiplyAddPairs {
  static MINIFW_INLINE Ints term(Ints sum, Ints a, Ints b) {
#if defined(__AVX512F__)
    return sum + (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return sum + (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return sum + (Ints)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    auto low = [](Ints pair) { return (Ints)((Words)pair << 16) >> 16; };
    return sum + low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
  }
};

// Each lane holds two bfloat16. AMD's AVX-512 multiplies those at twice the rate of floats, with
// subnormal numbers as zeros. Intel's gains nothing.
#if defined(__AVX512F__)
struct MultiplyAddBFloat16 {
  static bool pays() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"); }
  static MINIFW_INLINE Floats term(Floats sum, Floats a, Floats b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};
#else
using MultiplyAddBFloat16 = void;
#endif

template <class T>
using Multiplier = std::conditional_t<std::is_integral_v<T>, MultiplyAddPairs, MultiplyAdd>;

// c[i][j] = start[i][j] + the sum over k of a[i][k] * b[k][j].
// Each row of b has kTileColumns readable elements, and `columns` of them are stored. A null
// `start` is zero. The rows of b, c and `start` are contiguous.
template <class T, class Step = Multiplier<T>, int Rows = kTileRows>
void outer_tile(Index rows, Index depth, Matrix<T> a, Matrix<T> panel, Matrix<T> start, Matrix<T> c,
                Index columns) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return outer_tile<T, Step, Rows - 1>(rows, depth, a, panel, start, c, columns);
  }
  constexpr Index lanes = kLanesOf<T>;
  Vector<T> sums[Rows][2] = {};
  MINIFW_UNROLL for (int i = 0; i < Rows; ++i)
      __builtin_prefetch(c.data + i * c.row_stride + 2 * lanes - 1, 1);
#pragma GCC unroll 4
  for (Index k = 0; k < depth; ++k) {
    const T* b = panel.data + k * panel.row_stride;
    Vector<T> left = load(b), right = load(b + lanes);
    MINIFW_UNROLL for (int i = 0; i < Rows; ++i) {
      Vector<T> factor = splat(a.at(i, k));
      sums[i][0] = Step::term(sums[i][0], factor, left);
      sums[i][1] = Step::term(sums[i][1], factor, right);
    }
  }
  auto write = [&](Index width) MINIFW_INLINED {
    MINIFW_UNROLL for (int n = 0; n < 2 * Rows; ++n) {
      Index i = n / 2, j = n % 2 * lanes, count = std::min(lanes, width - j);
      if (count <= 0) continue;
      Vector<T> sum = sums[i][n % 2];
      if (start.data) sum += load(start.data + i * start.row_stride + j, count);
      store(c.data + i * c.row_stride + j, sum, count);
    }
  };
  columns == 2 * lanes ? write(2 * lanes) : write(columns);  // a constant spares the masks
}

// The number of rows in the next tile. The last two share evenly, since a thin tile is slow.
constexpr Index next_tile_rows(Index remaining) {
  return remaining <= kTileRows ? remaining : std::min<Index>(kTileRows, ceil_div(remaining, 2));
}

constexpr int kDotRows = kTileRows / 2, kDotColumns = 4;

// c[i][j] += the dot product of row i of a with b[j], for the first `columns` of b.
template <class T, int Rows, class S>
void dot_tile(Index rows, Index length, Matrix<T> a, const S* const (&b)[kDotColumns], Matrix<T> c,
              Index columns) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return dot_tile<T, Rows - 1>(rows, length, a, b, c, columns);
  }
  Vector<T> sums[Rows][kDotColumns] = {};
  for_each_vector<T>(0, length, [&](Index k, Index count) MINIFW_INLINED {
    Vector<T> left[Rows];
    MINIFW_UNROLL for (int i = 0; i < Rows; ++i) left[i] = load(a.from(i, 0).data + k, count);
    MINIFW_UNROLL for (int j = 0; j < kDotColumns; ++j) {
      Vector<T> right = load(b[j] + k, count);
      MINIFW_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] += left[i] * right;
    }
  });
  MINIFW_UNROLL for (int n = 0; n < Rows * kDotColumns; ++n) {
    int i = n / kDotColumns, j = n % kDotColumns;
    if (j < columns) c.at(i, j) += sum_lanes<T>(sums[i][j]);
  }
}

// c[i][j] += the dot product of row i of a with b_row(j). All those rows are contiguous.
// A tile takes one row from each quarter of b, which is thus read once, in four long streams. Four
// neighbouring rows would come from memory at half the speed.
template <class T, class RowOfB>
void add_dot_products(Index rows, Index columns, Index length, Matrix<T> a, RowOfB b_row,
                      Matrix<T> c) {
  for (Index j = 0, apart = ceil_div(columns, kDotColumns); j < apart; ++j) {
    const std::remove_pointer_t<decltype(b_row(0))>* b[kDotColumns];
    Index count = 0;
    for (int n = 0; n < kDotColumns; ++n) {
      count += j + n * apart < columns;
      b[n] = b_row(j + (count - 1) * apart);
    }
    for (Index i = 0; i < rows; i += kDotRows) {
      dot_tile<T, kDotRows>(rows - i, length, a.from(i, 0), b,
                            {&c.at(i, j), c.row_stride, apart * c.column_stride}, count);
    }
  }
}

// c[i][j] += the sum over k below Depth of a[i][k] * b[k][j]. The rows of b and c are contiguous.
template <int Depth, class T, class S>
void add_scaled_rows(Index rows, Index columns, Matrix<T> a, Matrix<S> b, Matrix<T> c) {
  for_each_vector<T>(0, columns, [&](Index j, Index count) MINIFW_INLINED {
    Vector<T> right[Depth];
    MINIFW_UNROLL for (int k = 0; k < Depth; ++k) right[k] = load(b.from(k, 0).data + j, count);
    for (Index i = 0; i < rows; ++i) {
      Vector<T> sum = a.at(i, 0) * right[0];
      MINIFW_UNROLL for (int k = 1; k < Depth; ++k) sum += a.at(i, k) * right[k];
      T* target = c.data + i * c.row_stride + j;
      store(target, load(target, count) + sum, count);
    }
  });
}

}  // namespace minifw
