// c = a @ b + bias, for any strides, in float32 and float64.
//
// Each task takes a block of c. It packs kDepthBlock rows of its columns of b into panels, which
// stay in the L2 cache, and runs strips of a, which stay in L1, along them. A product with very
// few rows or columns is not worth packing for, and is done as dot products instead.
#pragma once

#include "array.h"
#include "memory.h"
#include "parallel.h"
#include "tile.h"

namespace minifw {

constexpr Index kDepthBlock = 256, kBlockBytes = 192 << 10, kRowBlock = 8 * kTileRows;

// target[j][i] = source[i][j] for i and j below 4. Compilers turn this into shuffles.
template <class T>
MINIFW_INLINE void transpose_4x4(const T* source, Index source_stride, T* target,
                                 Index target_stride) {
  using Four = Vector<T, 4 * sizeof(T)>;
  Four r[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(&r[i], source + i * source_stride, sizeof(Four));
  Four a = {r[0][0], r[1][0], r[0][1], r[1][1]}, b = {r[0][2], r[1][2], r[0][3], r[1][3]};
  Four c = {r[2][0], r[3][0], r[2][1], r[3][1]}, d = {r[2][2], r[3][2], r[2][3], r[3][3]};
  Four columns[4] = {{a[0], a[1], c[0], c[1]},
                     {a[2], a[3], c[2], c[3]},
                     {b[0], b[1], d[0], d[1]},
                     {b[2], b[3], d[2], d[3]}};
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) std::memcpy(target + j * target_stride, &columns[j], sizeof(Four));
}

// Copies a matrix into panels [depth][Width], one after another. The last is filled up with zeros.
template <int Width, class T>
void pack_panels(Matrix<T> source, Index depth, Index columns, T* panels) {
  Index whole = columns / Width * Width, packed = 0;
  if (source.column_stride == 1) {
    for (packed = 0; packed < depth; ++packed) {
      for (Index j = 0; j < whole; j += Width) {
        std::memcpy(panels + j * depth + packed * Width, &source.at(packed, j), Width * sizeof(T));
      }
    }
  } else if (source.row_stride == 1 && Width % 4 == 0) {
    packed = depth / 4 * 4;
    for (Index j = 0; j < whole; j += 4) {
      T* target = panels + j / Width * Width * depth + j % Width;
      for (Index k = 0; k < packed; k += 4) {
        transpose_4x4(&source.at(k, j), source.column_stride, target + k * Width, Width);
      }
    }
  }
  for (Index j = 0; j < columns; j += Width) {
    for (Index k = j < whole ? packed : 0; k < depth; ++k) {
      T* target = panels + j * depth + k * Width;
      std::fill_n(target, Width, 0);
      for (Index n = 0; n < std::min<Index>(Width, columns - j); ++n)
        target[n] = source.at(k, j + n);
    }
  }
}

template <class T> struct Product {
  Index rows, columns, depth;
  Matrix<T> a, b, c;
  T* bias;

  Product block(Index row, Index row_end, Index column, Index column_end) const {
    return {row_end - row,
            column_end - column,
            depth,
            a.from(row, 0),
            b.from(0, column),
            c.from(row, column),
            bias ? bias + column : nullptr};
  }

  void compute() const {
    bool rows_contiguous = a.column_stride == 1 && b.row_stride == 1 && depth >= kLanesOf<T>;
    if (rows_contiguous && std::min(rows, columns) <= kDotRows) return by_dot_products();
    if (columns == 1 && rows > 1 && c.row_stride == 1 && !bias) {  // one row fills the vectors
      return Product{1, rows, depth, b.transposed(), a.transposed(), {c.data, rows, 1}, nullptr}
          .compute();
    }
    Index width = kBlockBytes / (kDepthBlock * sizeof(T));
    for (Index j = 0; j < columns; j += width)
      block(0, rows, j, std::min(columns, j + width)).by_panels();
  }

  void by_dot_products() const {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) c.at(i, j) = bias ? bias[j] : 0;
    }
    bool flip = rows > columns;  // the thin side gives the tile's rows
    Matrix<T> thin = flip ? b.transposed() : a, wide = flip ? a : b.transposed();
    constexpr Index kRun = 8192;  // bounds the rounding error of a long sum
    for (Index k = 0; k < depth; k += kRun) {
      add_dot_products(
          std::min(rows, columns), std::max(rows, columns), std::min(kRun, depth - k),
          thin.from(0, k), [&](Index j) { return &wide.at(j, k); }, flip ? c.transposed() : c);
    }
  }

  void by_panels() const {
    constexpr Index width = kTileColumns<T>;
    // A transposed `a` is read across its rows, so it is packed too if it is read often.
    bool pack_a = a.column_stride != 1 && columns > 2 * width && rows > kTileRows;
    Index step = ceil_div(depth, ceil_div(depth, kDepthBlock));
    Scratch<T> panels(step * round_up(columns, width)), strips(pack_a ? step * kRowBlock : 0);
    for (Index k = 0; k < depth; k += step) {
      Index run = std::min(step, depth - k);
      pack_panels<width>(b.from(k, 0), run, columns, +panels);
      for (Index i = 0, height; i < rows; i += height) {
        height = pack_a ? std::min<Index>(kTileRows, rows - i) : next_tile_rows(rows - i);
        Matrix<T> strip = a.from(i, k);
        if (pack_a) {
          if (i % kRowBlock == 0) {
            pack_panels<kTileRows>(strip.transposed(), run, std::min(kRowBlock, rows - i), +strips);
          }
          strip = {strips + i % kRowBlock * run, 1, kTileRows};
        }
        for (Index j = 0; j < columns; j += width) {
          Matrix<T> start = k ? c.from(i, j) : Matrix<T>{bias ? bias + j : nullptr, 0, 1};
          auto b_row = [panel = panels + j * run](Index n) { return panel + n * width; };
          outer_tile_of<T>(height, run, strip, b_row, start, c.from(i, j),
                           std::min(width, columns - j));
        }
      }
    }
  }
};

// Where matrix number `item` of a batch starts, if the array's leading axes broadcast to `shape`.
template <class T> T* matrix_in_batch(const Array<T>& array, const Array<T>& result, Index item) {
  T* data = array.data;
  for (int axis = -3; axis >= -array.ndim(); --axis) {
    if (array.shape(axis) > 1) data += item % result.shape(axis) * array.stride(axis);
    item /= result.shape(axis);
  }
  return data;
}

template <class T>
py::object matmul_of(const Array<T>& a, const Array<T>& b, py::handle bias_object) {
  require(a.ndim() >= 2 && b.ndim() >= 2 && a.shape(-1) == b.shape(-2),
          "matmul: shapes do not match");
  Index rows = a.shape(-2), columns = b.shape(-1), depth = a.shape(-1);
  Array<T> bias(bias_object);
  if (!a.size() || !b.size() || !(bias_object.is_none() || bias.is_vector_of(columns)))
    return declined();

  int ndim = std::max(a.ndim(), b.ndim());
  npy_intp shape[NPY_MAXDIMS];
  for (int axis = -ndim; axis < -2; ++axis) {
    Index of_a = axis >= -a.ndim() ? a.shape(axis) : 1,
          of_b = axis >= -b.ndim() ? b.shape(axis) : 1;
    require(of_a == of_b || of_a == 1 || of_b == 1, "matmul: the batches do not broadcast");
    shape[ndim + axis] = std::max(of_a, of_b);
  }
  shape[ndim - 2] = rows;
  shape[ndim - 1] = columns;
  auto c = Array<T>::empty(ndim, shape);

  // Cut the longer side until the tasks share out evenly among the threads.
  Index batch = c.size() / (rows * columns), panels = ceil_div(columns, kTileColumns<T>);
  Index threads = threads_for(batch * depth * (double(rows) * columns / 16 + rows + columns));
  Index row_parts = 1, column_parts = 1;
  for (Index tasks = batch; tasks % threads && tasks < 4 * threads;
       tasks = batch * row_parts * column_parts) {
    bool cut_columns = column_parts < panels && columns / column_parts >= rows / row_parts;
    if (!cut_columns && row_parts == rows) break;
    ++(cut_columns ? column_parts : row_parts);
  }
  {
    py::gil_scoped_release released;
    run_tasks(batch * row_parts * column_parts, threads, [&](Index task) {
      Index item = task / (row_parts * column_parts), i = task / column_parts % row_parts,
            j = task % column_parts;
      Product<T> whole{rows,
                       columns,
                       depth,
                       {matrix_in_batch(a, c, item), a.stride(-2), a.stride(-1)},
                       {matrix_in_batch(b, c, item), b.stride(-2), b.stride(-1)},
                       {c.data + item * rows * columns, columns, 1},
                       bias.data};
      auto column_at = [&](Index part) {
        return std::min(columns, panels * part / column_parts * kTileColumns<T>);
      };
      whole.block(rows * i / row_parts, rows * (i + 1) / row_parts, column_at(j), column_at(j + 1))
          .compute();
    });
  }
  return c.object();
}

inline py::object matmul(py::handle a, py::handle b, py::handle bias) {
  if (Array<float> left(a), right(b); left && right) return matmul_of(left, right, bias);
  if (Array<double> left(a), right(b); left && right) return matmul_of(left, right, bias);
  return declined();
}

}  // namespace minifw
