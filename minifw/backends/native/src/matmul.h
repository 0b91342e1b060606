// c = a @ b + bias, for any strides, in float32 and float64. Half types are read as they are
// stored, summed in float32, and rounded once.
//
// Each task takes a block of c. It packs kDepthBlock rows of its columns of b into panels. A tile's
// panels then stay in the nearest cache while strips of a run along them. A product with few
// rows or columns is not worth packing for: it reads its large operand once, where it lies, for dot
// products or for sums of scaled rows, whichever goes along the memory. Between the two lies a
// linear layer on a short batch: a is packed instead, for cᵀ = bᵀ aᵀ, and bᵀ gives the strips.
#pragma once

#include "elementwise.h"
#include "tile.h"

namespace minifw {

constexpr Index kDepthBlock = 256, kColumnBlock = 256, kRowBlock = 96;
constexpr Index kFewRows = 20, kSomeRows = 2 * kRowBlock;

// The size of the fewest equal parts that are no larger than `most`.
constexpr Index even_share(Index size, Index most) { return ceil_div(size, ceil_div(size, most)); }

// A right-hand matrix, whose rows can be read in whole panels.
template <class T = float> struct Panels {
  static constexpr Index kWidth = kTileColumns<T>, kSpan = kTilePanels * kWidth;
  T* data;
  Index row_pitch, column_pitch;  // the latter holds between the columns at which panels start

  // The room for a matrix as `pack` leaves it, and the matrix in that room.
  static Index size(Index depth, Index columns) { return depth * round_up(columns, kWidth); }
  static Panels packed(T* data, Index depth) { return {data, kWidth, depth}; }
  static Panels in_place(T* data, Index row_stride) { return {data, row_stride, 1}; }

  // Fills panels [depth][tile columns], one after another, and the last one up with zeros.
  template <class S = T> void pack(Matrix<S> source, Index depth, Index columns) const {
    Index whole = columns / kWidth * kWidth, done = 0;
    if (whole < columns) std::fill_n(data + whole * depth, depth * kWidth, 0);
    if (source.column_stride == 1) {  // row by row, as the prefetcher follows only that
      for (Index k = 0; k < depth; ++k) {
        for (done = 0; done < whole; done += kWidth) {
          MINIFW_UNROLL for (Index j = 0; j < kWidth; j += kLanesOf<T>)
              store(data + done * depth + k * kWidth + j, load(&source.at(k, done) + j));
        }
      }
    }
    for (Index j = done; j < columns; j += kWidth) {
      copy_matrix(source.from(0, j), Matrix<T>{data + j * depth, kWidth, 1}, depth,
                  std::min<Index>(kWidth, columns - j));
    }
  }
  Panels from(Index column) const {
    return {data + column * column_pitch, row_pitch, column_pitch};
  }

  // c = start + a @ (the first `depth` rows of this), where a null `start` is zero.
  template <class Step = std::conditional_t<std::is_integral_v<T>, MultiplyAddPairs, MultiplyAdd>>
  MINIFW_HOT void multiply(Matrix<T> a, Index rows, Index depth, Index columns, Matrix<T> start,
                           Matrix<T> c) const {
    Index step = depth <= kDepthBlock ? depth : even_share(depth, kDepthBlock);
    for (Index k = 0; k < depth; k += step, start = c) {
      for (Index top = 0, end; top < rows; top = end) {
        end = rows - top < kRowBlock + kTileRows ? rows : top + kRowBlock;
        for (Index j = 0; j < columns; j += kSpan) {
          Matrix<T> b{from(j).data + k * row_pitch, row_pitch, kWidth * column_pitch};
          for (Index i = top, height; i < end; i += height) {
            height = next_tile_rows(end - i, tile_rows(columns - j > kWidth));
            outer_tile<T, Step>(height, std::min(step, depth - k), a.from(i, k), b,
                                start.from(i, j), c.from(i, j), std::min(kSpan, columns - j));
          }
        }
      }
    }
  }
};

// Panels in scratch space of their own.
struct Packed : private Scratch<float>, Panels<> {
  template <class S = float>
  Packed(Matrix<S> source, Index depth, Index columns)
      : Scratch(size(depth, columns)), Panels(packed(operator float*(), depth)) {
    pack(source, depth, columns);
  }
};

// c = start + a @ b, where a null `start` is zero. The rows of c and `start` are contiguous, unless
// there are few.
template <class T, class S = T> struct Product {
  Index rows, columns, depth;
  Matrix<T> a;
  Matrix<S> b;
  Matrix<T> start, c;

  Product block(Index row, Index row_end, Index column, Index column_end) const {
    return {row_end - row,           column_end - column, depth, a.from(row, 0), b.from(0, column),
            start.from(row, column), c.from(row, column)};
  }
  Product transposed() const {
    return {columns,       rows, depth, b.transposed(), a.transposed(), start.transposed(),
            c.transposed()};
  }

  // A dot product must be long enough to pay for adding up its lanes.
  bool suits_dot_products() const {
    return rows <= kFewRows && b.row_stride == 1 &&
           depth >= (rows <= kDotRows ? 1 : rows) * kLanesOf<T>;
  }
  bool suits_scaled_rows() const {
    return rows <= kFewRows / 2 && b.column_stride == 1 && columns >= kLanesOf<T>;
  }
  bool suits_strips_of_b() const {
    return rows <= kSomeRows && b.row_stride == 1 && 4 * rows <= columns && 2 * rows <= depth &&
           round_up(rows, kTileColumns<T>) - rows <= 8;
  }
  // Packing does not pay for a short batch, if b stays in L2 and its rows are whole panels.
  bool suits_b_in_place() const {
    return std::is_same_v<T, S> && rows <= kRowBlock && columns % kTileColumns<T> == 0 &&
           b.column_stride == 1 && depth * std::abs(b.row_stride) * sizeof(T) <= 256 << 10;
  }

  void compute() const {
    if constexpr (std::is_same_v<T, S>) {
      if (Product turned = transposed();
          columns < rows && (turned.suits_dot_products() || turned.suits_scaled_rows())) {
        return turned.compute();
      }
    }
    if (suits_dot_products()) return by_dot_products();
    if (suits_scaled_rows()) return by_scaled_rows();
    if (suits_strips_of_b()) return by_strips_of_b();
    Index width =
        round_up(even_share(columns, rows > kRowBlock ? 2 * kColumnBlock : kColumnBlock / 2),
                 kTileColumns<T>);
    for (Index j = 0; j < columns; j += width)
      block(0, rows, j, std::min(columns, j + width)).by_panels();
  }

  void fill_with_start() const {
    T zero = 0;
    if (start.data != c.data)
      copy_matrix(start.data ? start : Matrix<T>{&zero, 0, 0}, c, rows, columns);
  }

  void by_dot_products() const {
    constexpr Index kRun = 8192;  // bounds the rounding error of a long sum
    Scratch<T> space(a.column_stride == 1 ? 0 : rows * std::min(kRun, depth));
    fill_with_start();
    for (Index k = 0; k < depth; k += kRun) {
      Index run = std::min(kRun, depth - k);
      Matrix<T> left = space ? Matrix<T>{space, run, 1} : a.from(0, k);
      if (space) copy_matrix(a.from(0, k), left, rows, run);
      add_dot_products(rows, columns, run, left, [&](Index j) { return &b.at(k, j); }, c);
    }
  }

  // As for the dot products, the rows of b that are read together lie far apart.
  void by_scaled_rows() const {
    constexpr Index kRun = 1024, kAtOnce = 8, kWidth = 4096;
    Index pitch = odd_lines(std::min(kWidth, columns));
    Scratch<T> space(rows * pitch);
    Matrix<T> sums{space, pitch, 1};
    fill_with_start();
    for (Index j = 0; j < columns; j += kWidth) {
      for (Index k = 0, width = std::min(kWidth, columns - j); k < depth; k += kRun) {
        Index run = std::min(kRun, depth - k), apart = run / kAtOnce;
        std::fill_n(sums.data, rows * pitch, 0);
        for (Index n = k; n < k + apart; ++n) {
          add_scaled_rows<kAtOnce, T, S>(rows, width,
                                         {&a.at(0, n), a.row_stride, apart * a.column_stride},
                                         {&b.at(n, j), apart * b.row_stride, 1}, sums);
        }
        for (Index n = k + apart * kAtOnce; n < k + run; ++n)
          add_scaled_rows<1>(rows, width, a.from(0, n), b.from(n, j), sums);
        for (Index i = 0; i < rows; ++i) {
          for (Index n = 0; n < width; ++n) c.at(i, j + n) += sums.at(i, n);
        }
      }
    }
  }

  // A strip stays in L1 while the panels, which stay in L2, run along it.
  MINIFW_HOT void by_strips_of_b() const {
    constexpr Index kWidth = kTileColumns<T>, kPanelBytes = 256 << 10;
    constexpr bool kWidens = !std::is_same_v<T, S>;
    Index pitch = round_up(rows, kWidth), tallest = tile_rows(rows > kWidth);
    Index step = even_share(depth, std::min<Index>(1024, kPanelBytes / sizeof(T) / pitch));
    Scratch<T> packed(step * pitch), space(2 * kRowBlock * pitch),
        widened(kWidens ? kTileRows * odd_lines(step) : 0);
    Matrix<T> sums{space, pitch, 1}, turned{space + kRowBlock * pitch, kRowBlock, 1};
    for (Index k = 0; k < depth; k += step) {
      Index run = std::min(step, depth - k);
      const auto panels = Panels<T>::packed(packed, run);
      panels.pack(a.from(0, k).transposed(), run, rows);
      for (Index j = 0; j < columns; j += kRowBlock) {
        Index width = std::min(kRowBlock, columns - j), apart = ceil_div(width, tallest);
        for (Index n = 0; n < apart; ++n) {
          Index height = ceil_div(width - n, apart);
          Matrix<S> source{&b.at(k, j + n), apart * b.column_stride, 1};
          Matrix<T> strip{widened, odd_lines(step), 1};
          if constexpr (kWidens) {
            copy_matrix(source, strip, height, run);
          } else {
            strip = source;
          }
          panels.multiply(strip, height, run, pitch, kZero<T>, {&sums.at(n, 0), apart * pitch, 1});
        }
        Matrix<T> so_far = k ? c : start;
        copy_matrix(sums.transposed(), so_far.data ? turned : c.from(0, j), rows, width);
        for (Index i = 0; so_far.data && i < rows; ++i) {
          T *to = &c.at(i, j), *old = &so_far.at(i, j), *own = &turned.at(i, 0);
          for_each_vector<T>(0, width, [=](Index m, Index count) {
            store(to + m, load(old + m, count) + load(own + m, count), count);
          });
        }
      }
    }
  }

  void by_panels() const {
    // A long stride spreads a block of a transposed `a` over pages; a round one crowds cache sets.
    Index bytes = std::abs(a.column_stride) * sizeof(T);
    bool copy_a =
        a.row_stride == 1 && (bytes > 4096 || bytes % 1024 == 0) && columns > 2 * kTileColumns<T>;
    Index step = even_share(depth, kDepthBlock), pitch = odd_lines(kRowBlock);
    bool packs = !suits_b_in_place();
    Scratch<T> space(packs ? Panels<T>::size(step, columns) : 0), strips(copy_a ? step * pitch : 0);
    for (Index k = 0; k < depth; k += step) {
      Index run = std::min(step, depth - k);
      const auto panels = packs ? Panels<T>::packed(space, run)
                                : Panels<T>::in_place((T*)&b.at(k, 0), b.row_stride);
      if (packs) panels.pack(b.from(k, 0), run, columns);
      for (Index i = 0, height; i < rows; i += height) {
        height = copy_a ? std::min(kRowBlock, rows - i) : rows;
        Matrix<T> block = copy_a ? Matrix<T>{strips, 1, pitch} : a.from(i, k);
        for (Index n = 0, at_once = 8; copy_a && n < run; n += at_once) {
          Index count = std::min(at_once, run - n);
          if (n + 2 * at_once <= run)
            prefetch(a.from(i, k + n + at_once).transposed(), at_once, height);
          copy_matrix(a.from(i, k + n), block.from(0, n), height, count);
        }
        panels.multiply(block, height, run, columns, (k ? c : start).from(i, 0), c.from(i, 0));
      }
    }
  }
};

// The matrix as one of floats, each of which holds two neighbours in a row. Only if those lie apart
// does it take `space`.
inline Matrix<> in_pairs(Matrix<BFloat16> matrix, Index rows, Index pairs, float* space) {
  if (matrix.column_stride == 1) return {(float*)matrix.data, matrix.row_stride / 2, 1};
  for (Index k = 0; k < pairs; ++k) {
    for_each_vector(0, rows, [&](Index i, Index n) {
      auto words = [&](Index column) { return to_words(load_halves(&matrix.at(i, column), n)); };
      store(space + k * odd_lines(rows) + i, (Floats)(words(2 * k) | words(2 * k + 1) << 16), n);
    });
  }
  return {space, 1, odd_lines(rows)};
}

// The product by the processor's own multiplication of bfloat16. False if that does not serve.
template <class S, class Step = MultiplyAddBFloat16>
bool multiply_pairs(Matrix<S> a, Product<float, S> block) {
  if constexpr (std::is_same_v<S, BFloat16> && !std::is_void_v<Step>) {
    auto [rows, columns, depth, unused, b, start, c] = block;
    auto can_pair = [](Matrix<S> m) {
      return m.column_stride == 1 ? m.row_stride % 2 == 0 && std::uintptr_t(m.data) % 4 == 0
                                  : m.row_stride == 1;
    };
    if (rows <= kFewRows || depth % 2 || !can_pair(a) || !can_pair(b.transposed()) || !Step::pays())
      return false;
    Index pairs = depth / 2;
    Scratch<float> for_a(pairs * odd_lines(rows)), for_b(pairs * odd_lines(columns));
    Packed(in_pairs(b.transposed(), columns, pairs, for_b).transposed(), pairs, columns)
        .template multiply<Step>(in_pairs(a, rows, pairs, for_a), rows, pairs, columns, start, c);
    return true;
  }
  return false;
}

// For half types, a block of c is summed in scratch space, and a is widened a block at a time.
template <class S> void compute_widened(Product<S> whole) {
  if (whole.columns < std::min(whole.rows, kFewRows + 1)) whole = whole.transposed();
  auto [rows, columns, depth, a, b, start, c] = whole;
  bool few = rows <= kFewRows, turned = !few && a.row_stride == 1;
  Index longest = few ? 8192 : rows <= kSomeRows ? 1024 : kDepthBlock;
  Index height = even_share(rows, 4 * kRowBlock), run = round_up(even_share(depth, longest), 2);
  Index width = round_up(even_share(columns, few ? 4096 : 2 * kColumnBlock), kTileColumns<float>);
  Index pitch = odd_lines(turned ? height : run);
  Scratch<float> for_a(pitch * (turned ? run : height)), for_c(height * odd_lines(width));
  Matrix<> left{for_a, turned ? 1 : pitch, turned ? pitch : 1}, sums{for_c, odd_lines(width), 1};
  for (Index i = 0; i < rows; i += height) {
    for (Index j = 0; j < columns; j += width) {
      Index m = std::min(height, rows - i), n = std::min(width, columns - j);
      if (start.data) copy_matrix(start.from(i, j), sums, m, n);
      for (Index k = 0; k < depth; k += run) {
        Index length = std::min(run, depth - k);
        Matrix<> so_far = k || start.data ? sums : Matrix<>{};
        Product<float, S> block{m, n, length, left, b.from(k, j), so_far, sums};
        if (multiply_pairs(a.from(i, k), block)) continue;
        copy_matrix(a.from(i, k), left, m, length);
        block.compute();
      }
      copy_matrix(sums, c.from(i, j), m, n);
    }
  }
}

// Matrix number `item` of a batch, if the array's leading axes broadcast to the result's.
template <class T>
Matrix<T> matrix_in_batch(const Array<T>& array, const Array<T>& result, Index item) {
  T* data = array.data;
  for (int axis = -3; axis >= -array.ndim(); --axis) {
    if (array.shape(axis) > 1) data += item % result.shape(axis) * array.stride(axis);
    item /= result.shape(axis);
  }
  return {data, array.stride(-2), array.stride(-1)};
}

template <class T>
py::object matmul_of(const Array<T>& a, const Array<T>& b, const Array<T>& bias,
                     void (*finish)(const Matrix<T>*, Matrix<T>, Index, Index) = nullptr) {
  require(a.ndim() >= 2 && b.ndim() >= 2 && a.shape(-1) == b.shape(-2),
          "matmul: shapes do not match");
  Index rows = a.shape(-2), columns = b.shape(-1), depth = a.shape(-1);
  if (!a.size() || !b.size() || !bias.is_none_or_vector_of(columns)) return declined();

  int ndim = std::max(a.ndim(), b.ndim());
  npy_intp shape[NPY_MAXDIMS];
  for (int axis = -ndim; axis < -2; ++axis) {
    Index of_a = axis >= -a.ndim() ? a.shape(axis) : 1,
          of_b = axis >= -b.ndim() ? b.shape(axis) : 1;
    require(of_a == of_b || of_a == 1 || of_b == 1, "matmul: the batches do not broadcast");
    shape[ndim + axis] = std::max(of_a, of_b);
  }
  shape[ndim - 2] = rows, shape[ndim - 1] = columns;
  Array<T> c(new_array(a.dtype(), ndim, shape));

  // Cut the longer side until the tasks share out evenly among the threads.
  constexpr Index kWidth = kTileColumns<Widened<T>>;
  Index batch = c.size() / (rows * columns), panels = ceil_div(columns, kWidth);
  double results = double(rows) * columns * sizeof(Widened<T>) / sizeof(float);
  Index threads = threads_for(batch * (depth * (results / 16 + rows + columns) + results));
  Index row_parts = 1, column_parts = 1;
  for (Index tasks = batch; tasks % threads && tasks < 4 * threads;
       tasks = batch * row_parts * column_parts) {
    bool cut_columns = column_parts < panels && columns / column_parts >= rows / row_parts;
    if (!cut_columns && row_parts == rows) break;
    ++(cut_columns ? column_parts : row_parts);
  }
  run_tasks(batch * row_parts * column_parts, threads, [&](Index task) {
    Index item = task / (row_parts * column_parts), i = task / column_parts % row_parts,
          j = task % column_parts;
    auto matrix = [&](const Array<T>& x) { return matrix_in_batch(x, c, item); };
    Matrix<T> start{bias.data, 0, bool(bias)}, sums{c.data + item * rows * columns, columns, 1};
    Product<T> whole{rows, columns, depth, matrix(a), matrix(b), start, sums};
    auto column_at = [&](Index part) {
      return std::min(columns, panels * part / column_parts * kWidth);
    };
    Product<T> own = whole.block(rows * i / row_parts, rows * (i + 1) / row_parts, column_at(j),
                                 column_at(j + 1));
    if constexpr (std::is_enum_v<T>) {
      compute_widened(own);
    } else {
      own.compute();
    }
    if (finish) finish(&own.c, own.c, own.rows, own.columns);
  });
  return c;
}

// Unless `formula` is -1, it is applied to each task's part while that is at hand.
inline py::object matmul(py::handle a, py::handle b, py::handle bias, Index formula) {
  bool is_known = 0 <= formula && formula < Index(std::size(formula_table));
  require(is_known ? formula_table[formula].inputs == 1 : formula == -1, "matmul: invalid formula");
  const BlockFormula finish = is_known ? formula_table[formula].run : BlockFormula{};
  if (Array<float> x(a), y(b); x && y) return matmul_of(x, y, {bias}, finish.in_float);
  if (Array<double> x(a), y(b); x && y) return matmul_of(x, y, {bias}, finish.in_double);
  if (is_known) return declined();
  if (Array<BFloat16> x(a), y(b); x && y) return matmul_of(x, y, {bias});
  if (Array<Float16> x(a), y(b); x && y) return matmul_of(x, y, {bias});
  return declined();
}

}  // namespace minifw
