// A matrix with any strides, and copying one into another's layout.
#pragma once

#include "simd.h"

namespace minifw {

template <class T = float> struct Matrix {
  T* data;
  Index row_stride, column_stride;

  T& at(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
  Matrix from(Index row, Index column) const {
    return {&at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// target[j][i] = source[i][j] for i and j below Size.
template <int Size, class T>
MINIFW_INLINE void transpose(const T* source, Index source_stride, T* target, Index target_stride) {
#if defined(__AVX2__)
  if constexpr (Size == 8) {
    // Loading each half of a vector by itself does a third of the shuffling for free.
    MINIFW_UNROLL for (int half = 0; half < 8; half += 4) {
      __m256 r[4];
      MINIFW_UNROLL for (int i = 0; i < 4; ++i) {
        const T* upper = source + i * source_stride + half;
        r[i] = _mm256_loadu2_m128(upper + 4 * source_stride, upper);
      }
      __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpackhi_ps(r[0], r[1]);
      __m256 c = _mm256_unpacklo_ps(r[2], r[3]), d = _mm256_unpackhi_ps(r[2], r[3]);
      __m256 columns[] = {_mm256_shuffle_ps(a, c, 0x44), _mm256_shuffle_ps(a, c, 0xee),
                          _mm256_shuffle_ps(b, d, 0x44), _mm256_shuffle_ps(b, d, 0xee)};
      MINIFW_UNROLL for (int j = 0; j < 4; ++j) {
        _mm256_storeu_ps(target + (half + j) * target_stride, columns[j]);
      }
    }
    return;
  }
#endif
  using Four = Vector<T, 4 * sizeof(T)>;  // compilers turn what follows into shuffles
  Four r[4];
  MINIFW_UNROLL for (int i = 0; i < 4; ++i) std::memcpy(&r[i], source + i * source_stride, sizeof(Four));
  Four a = {r[0][0], r[1][0], r[0][1], r[1][1]}, b = {r[0][2], r[1][2], r[0][3], r[1][3]};
  Four c = {r[2][0], r[3][0], r[2][1], r[3][1]}, d = {r[2][2], r[3][2], r[2][3], r[3][3]};
  Four columns[4] = {{a[0], a[1], c[0], c[1]},
                     {a[2], a[3], c[2], c[3]},
                     {b[0], b[1], d[0], d[1]},
                     {b[2], b[3], d[2], d[3]}};
  MINIFW_UNROLL for (int j = 0; j < 4; ++j) std::memcpy(target + j * target_stride, &columns[j], sizeof(Four));
}

// From contiguous columns to contiguous rows. The last blocks overlap those before them.
template <int Size, class T>
void copy_turning(Matrix<T> source, Matrix<T> target, Index rows, Index columns) {
  for (Index column = 0; column < columns; column += Size) {
    for (Index row = 0; row < rows; row += Size) {
      Index i = std::min(row, rows - Size), j = std::min(column, columns - Size);
      transpose<Size>(source.data + j * source.column_stride + i, source.column_stride,
                      target.data + i * target.row_stride + j, target.row_stride);
    }
  }
}

template <class T> void copy_matrix(Matrix<T> source, Matrix<T> target, Index rows, Index columns) {
  if (target.column_stride != 1 && target.row_stride == 1) {
    return copy_matrix(source.transposed(), target.transposed(), columns, rows);
  }
  if (target.column_stride == 1 && source.column_stride == 1) {
    for (Index i = 0; i < rows; ++i) {
      T *from = &source.at(i, 0), *to = &target.at(i, 0);
      for_each_vector<T>(0, columns, [=](Index k, Index n) { store(to + k, load(from + k, n), n); });
    }
    return;
  }
  if (target.column_stride == 1 && source.row_stride == 1) {
    if constexpr (kVectorBytes >= 32 && std::is_same_v<T, float>) {
      if (std::min(rows, columns) >= 8) return copy_turning<8>(source, target, rows, columns);
    }
    if (std::min(rows, columns) >= 4) return copy_turning<4>(source, target, rows, columns);
  }
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) target.at(i, j) = source.at(i, j);
  }
}

}  // namespace minifw
