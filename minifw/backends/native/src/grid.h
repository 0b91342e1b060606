// The elements that operands of any strides broadcast to, cut into *blocks*.
//
// The axes are put in the order of memory and merged where every operand allows it. A block is a
// matrix from two of them, on which a formula runs with whole vectors. It reads an operand where it
// lies if that is contiguous or constant along a row; any other is fetched into a buffer first.
#pragma once

#include "elements.h"

namespace minifw {

constexpr Index kBlock = 4096;  // elements
constexpr int kMostAxes = 12;

class Grid {
 protected:
  // Axes are numbered from the last. The number kMostAxes stands in for one that is not there.
  struct Operand {
    PyArrayObject* array = nullptr;
    void* data = nullptr;
    Element element = kOther;
    Index count = 1, strides[kMostAxes + 1] = {};
  };
  struct Axis {
    Index number, size, step;  // `step` elements go in a block
    Index blocks() const { return ceil_div(size, step); }
  };
  struct Block {
    Index starts[kMostAxes + 1], rows, columns;
  };

  // False for anything but float and bool arrays, or if they do not broadcast or are empty.
  bool broadcast(py::handle object, Operand& operand) {
    PyArrayObject* array = operand.array = as_array(object);
    if (!array || !PyArray_ISALIGNED(array)) return false;
    int ndim = PyArray_NDIM(array);
    if (!(operand.element = element_of(PyArray_DESCR(array))) || ndim > kMostAxes) return false;
    operand.data = PyArray_DATA(array);
    for (; ndim_ < ndim; ++ndim_) sizes_[ndim_] = 1;
    for (int axis = 0; axis < ndim; ++axis) {
      Index size = PyArray_DIM(array, ndim - 1 - axis),
            bytes = PyArray_STRIDE(array, ndim - 1 - axis);
      if (size == 1) continue;
      if (!size || (sizes_[axis] != 1 && sizes_[axis] != size)) return false;
      sizes_[axis] = size;
      operand.strides[axis] = bytes >> __builtin_ctz(PyArray_ITEMSIZE(array));
      if (bytes) operand.count *= size;
    }
    return true;
  }

  Index size() const {
    return std::accumulate(sizes_, sizes_ + ndim_, Index{1}, std::multiplies());
  }

  // Innermost first. An axis along which the leader does not move keeps its place.
  void sort_axes(const Operand* leader) {
    for (int k = 0; k < ndim_; ++k) axes_[k] = {k, sizes_[k], 1};
    auto stride = [&](int k) { return std::abs(leader->strides[axes_[k].number]); };
    for (int k = 0; leader && k < ndim_; ++k) {
      for (int later = k + 1; later < ndim_; ++later) {
        if (stride(later) && stride(later) < stride(k)) std::swap(axes_[k], axes_[later]);
      }
    }
  }

  // A merged axis has the number, and so the strides, of its innermost part. At least two are left.
  void merge_axes(const Operand* first, const Operand* end) {
    for (const Axis* next = axes_; next < axes_ + ndim_; ++next) {
      if (next->size == 1) continue;
      Axis& last = axes_[std::max(rank_ - 1, 0)];
      bool merges = rank_ && std::all_of(first, end, [&](const Operand& x) {
                      return x.strides[next->number] == x.strides[last.number] * last.size;
                    });
      merges ? void(last.size *= next->size) : void(axes_[rank_++] = *next);
    }
    while (rank_ < 2) axes_[rank_++] = {kMostAxes, 1, 1};
  }

  // The first two axes become the columns and the rows of blocks that have at most `room` elements.
  void cut(Index most_columns, Index most_rows, Index room) {
    axes_[0].step = std::min(axes_[0].size, most_columns);
    axes_[1].step = std::min({axes_[1].size, most_rows, room / axes_[0].step});
    columns_ = axes_[0], rows_ = axes_[1];
  }

  Index buffer_size() const { return round_up(columns_.step * rows_.step, 16) + 16; }
  bool is_scattered(const Operand& x) const { return std::size_t(x.strides[axes_[0].number]) > 1; }

  Block block_at(Index number) const {
    Block block{};
    for (const Axis* axis = axes_; number; number /= axis++->blocks())
      block.starts[axis->number] = number % axis->blocks() * axis->step;
    block.rows = std::min(rows_.step, rows_.size - block.starts[rows_.number]);
    block.columns = std::min(columns_.step, columns_.size - block.starts[columns_.number]);
    return block;
  }

  // An operand's part of a block, if its elements start at `data`.
  template <class T> Matrix<T> part(const Operand& x, const Block& block, T* data) const {
    return {std::inner_product(block.starts, block.starts + ndim_, x.strides, Index{0}) + data,
            x.strides[rows_.number], x.strides[columns_.number]};
  }

  // Calls body(the elements, in their own type). In float64, all operands have that.
  template <class T, class Body> static void with_elements(const Operand& x, const Body& body) {
    if constexpr (std::is_same_v<T, float>) {
      if (x.element == kBits) return body(static_cast<Bits*>(x.data));
      if (x.element == kFloat16) return body(static_cast<Float16*>(x.data));
      if (x.element == kBfloat16) return body(static_cast<BFloat16*>(x.data));
      if (x.element == kFloat64) return body(static_cast<double*>(x.data));
    }
    body(static_cast<T*>(x.data));
  }

  // What is the same along an axis is copied only once.
  template <class T> Matrix<T> fetch(const Operand& x, const Block& block, Matrix<T> buffer) const {
    Index rows = block.rows, columns = block.columns;
    if (!x.strides[rows_.number]) rows = 1, buffer.row_stride = 0;
    if (!x.strides[columns_.number]) columns = 1, buffer.column_stride = 0;
    auto copy = [&](auto* data) { copy_matrix(part(x, block, data), buffer, rows, columns); };
    if constexpr (std::is_same_v<T, float>) {
      if (x.element == kBool) return copy(static_cast<bool*>(x.data)), buffer;
    }
    return with_elements<T>(x, copy), buffer;
  }

  // Adds up the threads' copies of some sums, which lie `pitch` apart, into a dense result.
  static void finish_sums(const Operand& result, double* totals, Index count, Index copies,
                          Index pitch) {
    for (Index start = pitch; start < copies * pitch; start += pitch) {
      for (Index k = 0; k < count; ++k) totals[k] += totals[start + k];
    }
    with_elements<float>(result, [&](auto* data) {
      copy_matrix(Matrix<double>{totals, 0, 1}, Matrix<std::decay_t<decltype(*data)>>{data, 0, 1},
                  1, count);
    });
  }

  int ndim_ = 0, rank_ = 0;  // before and after merging
  Index sizes_[kMostAxes];
  Axis axes_[kMostAxes], columns_, rows_;  // blocks are numbered along `axes_`, the first fastest
};

}  // namespace minifw
