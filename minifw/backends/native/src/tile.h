// The two register tiles in which all multiplying is done. Each keeps twelve vectors of sums in
// registers, enough to hide the latency of the multiply-add units.
#pragma once

#include "matrix.h"

namespace minifw {

constexpr int kTileRows = 6;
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

template <class T>
using Multiplier = std::conditional_t<std::is_integral_v<T>, MultiplyAddPairs, MultiplyAdd>;

// c[i][j] = start[i][j] + the sum over k of a[i][k] * b[k][j].
// Each row of b has kTileColumns readable elements, and `columns` of them are stored. A null
// `start` is zero. The rows of b, c and `start` are contiguous.
template <class T, int Rows>
void outer_tile(Index depth, Matrix<T> a, Matrix<T> panel, Matrix<T> start, Matrix<T> c,
                Index columns) {
  constexpr Index lanes = kLanesOf<T>;
  Vector<T> sums[Rows][2] = {};
  MINIFW_UNROLL for (int i = 0; i < Rows; ++i)
      __builtin_prefetch(c.data + i * c.row_stride + 2 * lanes - 1, 1);
#pragma GCC unroll 4
  for (Index k = 0; k < depth; ++k) {
    const T* b = panel.data + k * panel.row_stride;
    Vector<T> left = load(b), right = load(b + lanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      Vector<T> factor = splat(a.at(i, k));
      sums[i][0] = Multiplier<T>::term(sums[i][0], factor, left);
      sums[i][1] = Multiplier<T>::term(sums[i][1], factor, right);
    }
  }
  if (columns == 2 * lanes) {
#pragma GCC unroll 12
    for (int n = 0; n < 2 * Rows; ++n) {
      Index i = n / 2, j = n % 2 * lanes;
      Vector<T> sum = sums[i][n % 2];
      store(c.data + i * c.row_stride + j,
            start.data ? sum + load(start.data + i * start.row_stride + j) : sum);
    }
    return;
  }
#pragma GCC unroll 12
  for (int n = 0; n < 2 * Rows; ++n) {
    Index i = n / 2, j = n % 2 * lanes, count = std::min(lanes, columns - j);
    if (count <= 0) continue;
    Vector<T> sum = sums[i][n % 2];
    if (start.data) sum += load(start.data + i * start.row_stride + j, count);
    store(c.data + i * c.row_stride + j, sum, count);
  }
}

// `outer_tile` for a number of rows, up to kTileRows, that is known only at run time.
template <class T, int Rows = kTileRows, class... Arguments>
MINIFW_INLINE void outer_tile_of(Index rows, Arguments... arguments) {
  if (rows == Rows) return outer_tile<T, Rows>(arguments...);
  if constexpr (Rows > 1) outer_tile_of<T, Rows - 1>(rows, arguments...);
}

// The number of rows in the next tile. The last two share evenly, since a thin tile is slow.
constexpr Index next_tile_rows(Index remaining) {
  return remaining <= kTileRows ? remaining : std::min<Index>(kTileRows, ceil_div(remaining, 2));
}

constexpr int kDotRows = 3, kDotColumns = 4;

// c[i][j] += the dot product of row i of a with b[j], for the first `columns` of b.
template <class T, int Rows>
void dot_tile(Index length, Matrix<T> a, const T* const (&b)[kDotColumns], Matrix<T> c,
              Index columns) {
  Vector<T> sums[Rows][kDotColumns] = {};
  for_each_vector<T>(0, length, [&](Index k, Index count) MINIFW_INLINED {
    Vector<T> left[Rows];
#pragma GCC unroll 3
    for (int i = 0; i < Rows; ++i) left[i] = load(a.data + i * a.row_stride + k, count);
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j) {
      Vector<T> right = load(b[j] + k, count);
#pragma GCC unroll 3
      for (int i = 0; i < Rows; ++i) sums[i][j] += left[i] * right;
    }
  });
#pragma GCC unroll 12
  for (int n = 0; n < Rows * kDotColumns; ++n) {
    int i = n / kDotColumns, j = n % kDotColumns;
    if (j < columns) c.at(i, j) += sum_lanes<T>(sums[i][j]);
  }
}

// c[i][j] += the dot product of row i of a with b_row(j). All those rows are contiguous.
template <class T, class RowOfB>
void add_dot_products(Index rows, Index columns, Index length, Matrix<T> a, RowOfB b_row,
                      Matrix<T> c) {
  for (Index i = 0; i < rows; i += kDotRows) {
    auto tile = rows - i >= 3 ? dot_tile<T, 3> : rows - i == 2 ? dot_tile<T, 2> : dot_tile<T, 1>;
    for (Index j = 0; j < columns; j += kDotColumns) {
      const T* b[kDotColumns];
      for (int n = 0; n < kDotColumns; ++n) b[n] = b_row(std::min(j + n, columns - 1));
      tile(length, a.from(i, 0), b, c.from(i, j), columns - j);
    }
  }
}

}  // namespace minifw
