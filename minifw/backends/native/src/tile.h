// The register tiles in which all multiplying is done. Six rows of one panel, two vectors wide,
// fill 16 registers. With 32, a tile spans two panels, which takes fewer loads, or has eight rows
// of one. More rows would not fit one set of the L1 cache, where a round stride puts them all.
#pragma once

#include "elements.h"

namespace minifw {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileRows = 8, kTilePanels = 2;
#else
constexpr int kTileRows = 6, kTilePanels = 1;
#endif
template <class T> constexpr int kTileColumns = 2 * kLanesOf<T>;
constexpr int tile_rows(bool is_wide) { return is_wide ? 6 : kTileRows; }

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

// c[i][j] = start[i][j] + the sum over k of a[i][k] * b[k][j], for `width` columns of b's panels.
// A panel's rows have kTileColumns readable elements, and b's column stride leads to the next
// panel. A null `start` is zero. The rows of c and `start` are contiguous.
template <class T, class Step, int Panels = kTilePanels, int Rows = tile_rows(Panels > 1)>
void outer_tile(Index rows, Index depth, Matrix<T> a, Matrix<T> b, Matrix<T> start, Matrix<T> c,
                Index width) {
  if constexpr (Panels > 1 && Rows == tile_rows(true)) {
    if (width <= kTileColumns<T>) return outer_tile<T, Step, 1>(rows, depth, a, b, start, c, width);
  }
  if constexpr (constexpr int kFewer = Rows - 1; kFewer > 0) {
    if (rows < Rows) return outer_tile<T, Step, Panels, kFewer>(rows, depth, a, b, start, c, width);
  }
  constexpr Index lanes = kLanesOf<T>, vectors = 2 * Panels, kWhole = vectors * lanes;
  constexpr Index lines = ceil_div(vectors * kVectorBytes, 64), line = kWhole / lines;
  Vector<T> sums[Rows][vectors] = {}, right[vectors];
  MINIFW_UNROLL for (int n = 0; n < Rows * lines; ++n)
      __builtin_prefetch(c.data + n / lines * c.row_stride + (n % lines + 1) * line - 1, 1);
#pragma GCC unroll 4
  for (Index k = 0; k < depth; ++k) {
    MINIFW_UNROLL for (int n = 0; n < Rows * vectors; ++n) {
      int i = n / vectors, j = n % vectors;
      if (i == 0) right[j] = load(&b.at(k, j / 2) + j % 2 * lanes);
      sums[i][j] = Step::term(sums[i][j], splat(a.at(i, k)), right[j]);
    }
  }
  auto write = [&](Index end) MINIFW_INLINED {
    MINIFW_UNROLL for (int n = 0; n < Rows * vectors; ++n) {
      Index i = n / vectors, j = n % vectors * lanes, count = std::min(lanes, end - j);
      if (count <= 0) continue;
      Vector<T> sum = sums[i][n % vectors];
      if (start.data) sum += load(start.data + i * start.row_stride + j, count);
      store(c.data + i * c.row_stride + j, sum, count);
    }
  };
  width == kWhole ? write(kWhole) : write(width);  // a constant spares the masks
}

// The number of rows in the next tile. The last two share evenly, since a thin tile is slow.
constexpr Index next_tile_rows(Index remaining, Index most) {
  return remaining <= most ? remaining : std::min(most, ceil_div(remaining, 2));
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
