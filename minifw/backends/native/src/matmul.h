// c = a @ b + bias, for any strides, in float32 and float64.
//
// Each task takes a block of c. It packs kDepthBlock rows of its columns of b into panels. A panel
// then stays in the L1 cache while strips of a, which stay in L2, run along it. A product with very
// few rows or columns is not worth packing for, and is done as dot products instead.
#pragma once

#include "array.h"
#include "memory.h"
#include "parallel.h"
#include "tile.h"

namespace minifw {

constexpr Index kDepthBlock = 256, kColumnBlock = 256, kRowBlock = 16 * kTileRows;

// Copies a matrix into panels [depth][tile columns], one after another. The last is filled up with
// zeros.
template <class T> void pack_panels(Matrix<T> source, Index depth, Index columns, T* panels) {
  constexpr Index kWidth = kTileColumns<T>;
  Index whole = columns / kWidth * kWidth, packed = 0;
  if (whole < columns) std::fill_n(panels + whole * depth, depth * kWidth, 0);
  if (source.column_stride == 1) {  // row by row, as the prefetcher follows only that
    for (Index k = 0; k < depth; ++k) {
      for (packed = 0; packed < whole; packed += kWidth) {
        std::memcpy(panels + packed * depth + k * kWidth, &source.at(k, packed),
                    kWidth * sizeof(T));
      }
    }
  }
  for (Index j = packed; j < columns; j += kWidth) {
    copy_matrix(source.from(0, j), {panels + j * depth, kWidth, 1}, depth,
                std::min<Index>(kWidth, columns - j));
  }
}

// A right-hand matrix, whose rows can be read in whole panels.
template <class T = float> struct Panels {
  static constexpr Index kWidth = kTileColumns<T>;
  T* data;
  Index row_pitch, column_pitch;  // the latter holds between the columns at which panels start

  // The room for a matrix as `pack` leaves it, and the matrix in that room.
  static Index size(Index depth, Index columns) { return depth * round_up(columns, kWidth); }
  static Panels packed(T* data, Index depth) { return {data, kWidth, depth}; }
  static Panels in_place(T* data, Index row_stride) { return {data, row_stride, 1}; }

  void pack(Matrix<T> source, Index depth, Index columns) const {
    pack_panels(source, depth, columns, data);
  }
  Panels from(Index column) const {
    return {data + column * column_pitch, row_pitch, column_pitch};
  }

  // c = start + a @ (the first `depth` rows of this), where a null `start` is zero.
  MINIFW_FLAT __attribute__((noinline)) void multiply(Matrix<T> a, Index rows, Index depth,
                                                      Index columns, Matrix<T> start,
                                                      Matrix<T> c) const {
    Index step = depth <= kDepthBlock ? depth : ceil_div(depth, ceil_div(depth, kDepthBlock));
    for (Index k = 0; k < depth; k += step, start = c) {
      for (Index top = 0, end; top < rows; top = end) {
        end = rows - top < kRowBlock + kTileRows ? rows : top + kRowBlock;
        for (Index j = 0; j < columns; j += kWidth) {
          for (Index i = top, height; i < end; i += height) {
            height = next_tile_rows(end - i);
            outer_tile_of<T>(height, std::min(step, depth - k), a.from(i, k),
                             Matrix<T>{from(j).data + k * row_pitch, row_pitch, 1},
                             start.data ? start.from(i, j) : start, c.from(i, j),
                             std::min(kWidth, columns - j));
          }
        }
      }
    }
  }
};

// Panels in scratch space of their own.
struct Packed : private Scratch<float>, Panels<> {
  Packed(Matrix<> source, Index depth, Index columns)
      : Scratch(size(depth, columns)), Panels(packed(operator float*(), depth)) {
    pack(source, depth, columns);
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
    Index width = round_up(
        ceil_div(columns,
                 ceil_div(columns, rows > kRowBlock ? 2 * kColumnBlock : kColumnBlock / 2)),
        kTileColumns<T>);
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
    // A block of a transposed `a` lies in many pages, or in a few cache sets, if its stride is long
    // or a round number.
    Index bytes = std::abs(a.column_stride) * sizeof(T);
    bool copy_a =
        a.row_stride == 1 && (bytes > 4096 || bytes % 1024 == 0) && columns > 2 * kTileColumns<T>;
    Index step = ceil_div(depth, ceil_div(depth, kDepthBlock)), pitch = odd_lines(kRowBlock);
    Scratch<T> space(Panels<T>::size(step, columns)), strips(copy_a ? step * pitch : 0);
    for (Index k = 0; k < depth; k += step) {
      Index run = std::min(step, depth - k);
      const auto panels = Panels<T>::packed(space, run);
      panels.pack(b.from(k, 0), run, columns);
      for (Index i = 0, height; i < rows; i += height) {
        height = copy_a ? std::min(kRowBlock, rows - i) : rows;
        Matrix<T> block = copy_a ? Matrix<T>{strips, 1, pitch} : a.from(i, k);
        for (Index n = 0, at_once = 8; copy_a && n < run; n += at_once) {
          Index count = std::min(at_once, run - n);
          if (n + 2 * at_once <= run)
            prefetch(a.from(i, k + n + at_once).transposed(), at_once, height);
          copy_matrix(a.from(i, k + n), block.from(0, n), height, count);
        }
        panels.multiply(block, height, run, columns, k ? c.from(i, 0) : Matrix<T>{bias, 0, 1},
                        c.from(i, 0));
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
  if (!a.size() || !b.size() || !bias.is_none_or_vector_of(columns)) return declined();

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
