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

// Copies a matrix into panels [depth][Width], one after another. The last is filled up with zeros.
template <int Width, class T>
void pack_panels(Matrix<T> source, Index depth, Index columns, T* panels) {
  Index whole = columns / Width * Width, packed = 0;
  if (whole < columns) std::fill_n(panels + whole * depth, depth * Width, 0);
  if (source.column_stride == 1) {  // row by row, as the prefetcher follows only that
    for (Index k = 0; k < depth; ++k) {
      for (packed = 0; packed < whole; packed += Width) {
        std::memcpy(panels + packed * depth + k * Width, &source.at(k, packed), Width * sizeof(T));
      }
    }
  }
  for (Index j = packed; j < columns; j += Width) {
    copy_matrix(source.from(0, j), {panels + j * depth, Width, 1}, depth,
                std::min<Index>(Width, columns - j));
  }
}

// A right-hand matrix of `depth` rows, as `pack_panels` leaves it.
template <class T = float> struct Panels {
  static constexpr Index kWidth = kTileColumns<T>;
  T* data;
  Index depth;

  static Index size(Index depth, Index columns) { return depth * round_up(columns, kWidth); }
  void pack(Matrix<T> source, Index columns) const {
    pack_panels<kWidth>(source, depth, columns, data);
  }
  // From a column on, which is a multiple of kWidth.
  Panels from(Index column) const { return {data + column * depth, depth}; }

  // c = start + a @ (the first `used` rows of this), where a null `start` is zero.
  __attribute__((noinline)) void multiply(Matrix<T> a, Index rows, Index used, Index columns, Matrix<T> start,
                Matrix<T> c) const {
    Index step = ceil_div(used, ceil_div(used, kDepthBlock));
    for (Index k = 0; k < used; k += step, start = c) {
      for (Index i = 0, height; i < rows; i += height) {
        height = next_tile_rows(rows - i);
        for (Index j = 0; j < columns; j += kWidth) {
          auto row = [panel = from(j).data + k * kWidth](Index n) { return panel + n * kWidth; };
          outer_tile_of<T>(height, std::min(step, used - k), a.from(i, k), row,
                           start.data ? start.from(i, j) : start, c.from(i, j),
                           std::min(kWidth, columns - j));
        }
      }
    }
  }
};

// Panels in scratch space of their own.
struct Packed : private Scratch<float>, Panels<> {
  Packed(Matrix<> source, Index depth, Index columns)
      : Scratch(size(depth, columns)), Panels{operator float*(), depth} {
    pack(source, columns);
  }
};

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
    // A transposed `a` is read across its rows, so it is packed too if it is read often.
    bool pack_a = a.column_stride != 1 && columns > 2 * kTileColumns<T> && rows > kTileRows;
    Index step = ceil_div(depth, ceil_div(depth, kDepthBlock));
    Scratch<T> space(Panels<T>::size(step, columns)), strips(pack_a ? step * kRowBlock : 0);
    for (Index k = 0; k < depth; k += step) {
      const Panels<T> panels{space, std::min(step, depth - k)};
      panels.pack(b.from(k, 0), columns);
      for (Index i = 0, height; i < rows; i += height) {
        height = pack_a ? std::min<Index>(kTileRows, rows - i) : rows;
        Matrix<T> strip = a.from(i, k);
        if (pack_a) {
          if (i % kRowBlock == 0) {
            pack_panels<kTileRows>(strip.transposed(), panels.depth, std::min(kRowBlock, rows - i),
                                   +strips);
          }
          strip = {strips + i % kRowBlock * panels.depth, 1, kTileRows};
        }
        Matrix<T> start = k ? c.from(i, 0) : Matrix<T>{bias, 0, 1};
        panels.multiply(strip, height, panels.depth, columns, start, c.from(i, 0));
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
  if (!a.size() || !b.size() || !bias.is_none_or_vector_of(columns))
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
