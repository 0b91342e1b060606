// A matrix with any strides, and copying one into another's layout.
#pragma once

#include "simd.h"

namespace minifw {

template <class T = float> struct Matrix {
  T* data;
  Index row_stride, column_stride;

  T& at(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
  Matrix from(Index row, Index column) const {
    return {data + (row * row_stride + column * column_stride), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// A product that starts from this starts from zero.
template <class T = float> constexpr Matrix<T> kZero{nullptr, 0, 0};

// Asks for short, contiguous rows ahead of their use. The hardware would not see them coming.
template <class T = float> void prefetch(Matrix<T> matrix, Index rows, Index columns) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; j += 16)
      __builtin_prefetch(matrix.data + i * matrix.row_stride + j);
  }
}

// target[j][i] = source[i][j] for i and j below Size.
template <int Size, class T>
MINIFW_INLINE void transpose(const T* source, Index source_stride, T* target, Index target_stride) {
#if defined(__AVX2__)
  if constexpr (Size == 8) {
    // Loading each half of a vector by itself does a third of the shuffling for free.
    MINIFW_UNROLL for (int half = 0; half < 8; half += 4) {
      __m256 r[4];
      MINIFW_UNROLL for (int i = 0; i < 4; ++i) {
        auto* upper = reinterpret_cast<const float*>(source) + i * source_stride + half;
        r[i] = _mm256_loadu2_m128(upper + 4 * source_stride, upper);
      }
      __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpackhi_ps(r[0], r[1]);
      __m256 c = _mm256_unpacklo_ps(r[2], r[3]), d = _mm256_unpackhi_ps(r[2], r[3]);
      __m256 columns[] = {_mm256_shuffle_ps(a, c, 0x44), _mm256_shuffle_ps(a, c, 0xee),
                          _mm256_shuffle_ps(b, d, 0x44), _mm256_shuffle_ps(b, d, 0xee)};
      MINIFW_UNROLL for (int j = 0; j < 4; ++j) {
        _mm256_storeu_ps(reinterpret_cast<float*>(target) + (half + j) * target_stride, columns[j]);
      }
    }
    return;
  }
#endif
  using Four = Vector<T, 4 * sizeof(T)>;  // compilers turn what follows into shuffles
  Four r[4];
  MINIFW_UNROLL for (int i = 0; i < 4; ++i)
      std::memcpy(&r[i], source + i * source_stride, sizeof(Four));
  Four a = {r[0][0], r[1][0], r[0][1], r[1][1]}, b = {r[0][2], r[1][2], r[0][3], r[1][3]};
  Four c = {r[2][0], r[3][0], r[2][1], r[3][1]}, d = {r[2][2], r[3][2], r[2][3], r[3][3]};
  Four columns[4] = {{a[0], a[1], c[0], c[1]},
                     {a[2], a[3], c[2], c[3]},
                     {b[0], b[1], d[0], d[1]},
                     {b[2], b[3], d[2], d[3]}};
  MINIFW_UNROLL for (int j = 0; j < 4; ++j)
      std::memcpy(target + j * target_stride, &columns[j], sizeof(Four));
}

// target[j][i] = source[i][j] for i below `rows`. The last blocks overlap those before them. This
// and the next take no structs, whose way through the stack would cost more than a small copy.
template <int Size, class T>
MINIFW_APART void copy_turned(const T* source, Index source_stride, T* target, Index target_stride,
                              Index rows, Index columns) {
  auto turn = [=](Index row, Index column) MINIFW_INLINED {
    Index i = std::min(row, rows - Size), j = std::min(column, columns - Size);
    transpose<Size>(source + i * source_stride + j, source_stride, target + j * target_stride + i,
                    target_stride);
  };
  // The side whose rows lie further apart is gone through row by row.
  if (std::abs(source_stride) >= std::abs(target_stride)) {
    for (Index i = 0; i < rows; i += Size) {
      for (Index j = 0; j < columns; j += Size) turn(i, j);
    }
  } else {
    for (Index j = 0; j < columns; j += Size) {
      for (Index i = 0; i < rows; i += Size) turn(i, j);
    }
  }
}

template <class T>
MINIFW_APART void copy_straight(const T* source, Index source_stride, T* target,
                                Index target_stride, Index rows, Index columns) {
  for (Index i = 0; i < rows; ++i, source += source_stride, target += target_stride) {
    for_each_vector<T>(0, columns,
                       [=](Index k, Index n) { store(target + k, load(source + k, n), n); });
  }
}

template <class T>
MINIFW_INLINE void copy_matrix(Matrix<T> from, Matrix<T> to, Index rows, Index columns) {
  if (columns == 1 || (rows > 1 && to.column_stride != 1 && to.row_stride == 1)) {
    from = from.transposed(), to = to.transposed(), std::swap(rows, columns);
  }
  if (to.column_stride == 1 && from.column_stride == 1) {
    return copy_straight(from.data, from.row_stride, to.data, to.row_stride, rows, columns);
  }
  if (Index side = std::min(rows, columns);
      to.column_stride == 1 && from.row_stride == 1 && side >= 4) {
    constexpr int kMost = kVectorBytes >= 32 && sizeof(T) == 4 ? 8 : 4;
    auto copy = side >= kMost ? copy_turned<kMost, T> : copy_turned<4, T>;
    return copy(from.data, from.column_stride, to.data, to.row_stride, columns, rows);
  }
  if (rows > columns) from = from.transposed(), to = to.transposed(), std::swap(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) to.at(i, j) = from.at(i, j);
  }
}

}  // namespace minifw
