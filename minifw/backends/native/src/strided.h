// The one loop over operands that broadcast and have any strides, and the one reduction.
//
// The axes are put in the order of memory and merged where every operand allows it. Two of them
// are then cut into *blocks*, on which a formula runs with whole vectors. It reads an operand where
// it lies if that is contiguous or constant along a row; any other is copied to a buffer first.
#pragma once

#include <cstdlib>

#include "array.h"
#include "matrix.h"
#include "memory.h"
#include "parallel.h"

namespace minifw {

// out = formula(in...) on a block. Each column stride is 1, or for an input perhaps 0.
using BlockFormula = void (*)(const Matrix<>* in, Matrix<> out, Index rows, Index columns);

class StridedLoop {
 public:
  static constexpr int kMostInputs = 4, kMostAxes = 12;

  // False for anything but float32 and bool arrays and Python's numbers, or if they do not
  // broadcast or are empty.
  bool add_input(py::handle object) {
    Operand& input = operands_[inputs_++];
    if (PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr())) {
      input.number = PyFloat_AsDouble(object.ptr());
      if (input.number == -1 && PyErr_Occurred()) throw py::error_already_set();
      input.data = &input.number;
      return true;
    }
    if (Array<bool> mask(object); mask) return input.mask = mask.data, broadcast(mask, input);
    Array<> array(object);
    input.data = array.data;
    has_floats_ = true;
    return array && broadcast(array, input);
  }

  bool has_floats() const { return has_floats_; }

  // The formula's values, with their axes in the order of the first operand of their full size.
  py::object map(BlockFormula formula) {
    const Operand* end = operands_ + inputs_;
    auto is_full = [&](const Operand& input) {
      for (int axis = 0; axis < ndim_; ++axis) {
        if (sizes_[axis] > 1 && !input.strides[axis]) return false;
      }
      return true;
    };
    const Operand* leader = std::find_if(std::as_const(operands_) + 0, end, is_full);
    sort_axes(leader == end ? nullptr : leader);
    npy_intp shape[kMostAxes], strides[kMostAxes];
    for (Index k = 0, run = 1; k < ndim_; run *= sizes_[order_[k++]]) {
      int axis = order_[k];
      result_.strides[axis] = run;
      shape[ndim_ - 1 - axis] = sizes_[axis], strides[ndim_ - 1 - axis] = run * sizeof(float);
    }
    auto result = Array<>::empty(ndim_, shape, strides);
    result_.data = result.data;
    run(formula, nullptr, 0);
    return result.object();
  }

  // Writes the values into `target`. False unless the inputs broadcast to it, and each either lies
  // apart from it or is the same elements.
  bool map_into(BlockFormula formula, const Array<>& target) {
    if (!target.writable() || !broadcast(target, result_) || target.ndim() < ndim_) return false;
    for (int axis = 0; axis < ndim_; ++axis) {
      if (sizes_[axis] > 1 && !result_.strides[axis]) return false;
    }
    result_.data = target.data;
    for (const Operand* input = operands_; input < operands_ + inputs_; ++input) {
      bool same = input->data == target.data &&
                  std::equal(input->strides, input->strides + ndim_, result_.strides);
      if (!same && input->low < result_.high && result_.low < input->high) return false;
    }
    sort_axes(&result_);
    run(formula, nullptr, 0);
    return true;
  }

  // The values, summed to a shape that broadcasts to theirs; a null formula gives the one input.
  // With `dropped`, the result lacks the axes whose bits are set there, counted from the last.
  py::object reduce(BlockFormula formula, int ndim, const npy_intp* shape, unsigned dropped = 0) {
    if (ndim > ndim_) return declined();
    Index size = 1, whole = 1;
    npy_intp kept_shape[kMostAxes], *first_kept = kept_shape + kMostAxes;
    for (int axis = 0; axis < ndim_; ++axis) {
      Index length = axis < ndim ? shape[ndim - 1 - axis] : 1;
      if (length != 1 && length != sizes_[axis]) return declined();
      if (axis < ndim && !(dropped >> axis & 1)) *--first_kept = length;
      result_.strides[axis] = length > 1 ? size : 0;
      size *= length, whole *= sizes_[axis];
    }
    if (size == whole && !formula) return declined();
    if (size == whole && ndim == ndim_) return map(formula);
    auto result = Array<>::empty(kept_shape + kMostAxes - first_kept, first_kept);
    sort_axes(std::max_element(operands_, operands_ + inputs_,
                               [](auto& a, auto& b) { return a.count < b.count; }));
    result_.data = result.data;
    run(formula, size < whole ? result.data : nullptr, size);
    return result.object();
  }

 private:
  static constexpr Index kBlock = 4096;  // elements

  // Axes are counted from the last.
  struct Operand {
    float* data = nullptr;
    const bool* mask = nullptr;
    float number = 0;
    std::uintptr_t low = 0, high = 0;  // the addresses that an array lies between
    Index count = 1, strides[kMostAxes] = {};
  };
  struct Axis {
    Index size, step,
        strides[kMostInputs + 1];  // `step` elements go in a block; the result is last
    Index blocks() const { return ceil_div(size, step); }
  };

  template <class T> bool broadcast(const Array<T>& array, Operand& operand) {
    if (array.ndim() > kMostAxes) return false;
    for (; ndim_ < array.ndim(); ++ndim_) sizes_[ndim_] = 1;
    for (int axis = 0; axis < array.ndim(); ++axis) {
      Index size = array.shape(-1 - axis);
      if (size == 1) continue;
      if (!size || (sizes_[axis] != 1 && sizes_[axis] != size)) return false;
      sizes_[axis] = size;
      if ((operand.strides[axis] = array.stride(-1 - axis))) operand.count *= size;
    }
    auto [low, high] = array.bounds();
    operand.low = std::uintptr_t(low), operand.high = std::uintptr_t(high);
    return true;
  }

  // Innermost first. An axis along which the leader does not move keeps its place.
  void sort_axes(const Operand* leader) {
    for (int axis = 0; axis < ndim_; ++axis) order_[axis] = axis;
    for (int k = 0; leader && k < ndim_; ++k) {
      for (int later = k + 1; later < ndim_; ++later) {
        Index stride = std::abs(leader->strides[order_[later]]);
        if (stride && stride < std::abs(leader->strides[order_[k]]))
          std::swap(order_[k], order_[later]);
      }
    }
  }

  // Leaves a block's columns in axes_[0] and its rows in axes_[1]. Of the others, the summed ones
  // come first, so that the blocks that add to one part of the result follow each other.
  void plan_blocks(bool reducing, bool has_formula) {
    for (int k = 0; k < ndim_; ++k) {
      Axis next{sizes_[order_[k]], 1, {}};
      if (next.size == 1) continue;
      bool merges = rank_ > 0;
      for (int n = 0; n <= inputs_; ++n) {
        next.strides[n] = (n < inputs_ ? operands_[n] : result_).strides[order_[k]];
        merges = merges && next.strides[n] == axes_[rank_ - 1].strides[n] * axes_[rank_ - 1].size;
      }
      merges ? void(axes_[rank_ - 1].size *= next.size) : void(axes_[rank_++] = next);
    }
    while (rank_ < 2) axes_[rank_++] = {1, 1, {}};
    Axis *columns = axes_, *rows = axes_ + 1, *end = axes_ + rank_, *best = end;
    Index widest = kBlock;
    for (int n = 0; n < inputs_; ++n) {
      if (operands_[n].mask || std::abs(columns->strides[n]) > 1 || columns->strides[n] < 0) {
        is_buffered_[n] = needs_buffers_ = true;
        if (best == end) best = std::find_if(rows, end, [=](Axis& a) { return a.strides[n] == 1; });
        if (best != end) widest = 64;  // a square, for transposing
      }
    }
    auto is_summed = [&](const Axis& axis) { return !axis.strides[inputs_]; };
    bool in_place = reducing && !has_formula && !needs_buffers_;  // so a block may have any size
    if (reducing && !is_summed(*columns))
      best = std::find_if(rows, end, is_summed), widest = in_place ? kBlock : 256;
    if (best != end) std::rotate(rows, best, best + 1);
    if (reducing) std::stable_partition(rows + 1, end, is_summed);
    columns->step = std::min(columns->size, widest);
    rows->step = in_place && !is_summed(*columns) ? 64 : kBlock / columns->step;
    rows->step = std::min({rows->size, rows->step, reducing ? Index{64} : kBlock});
    is_buffered_[inputs_] =
        reducing ? has_formula : columns->strides[inputs_] != 1 && columns->size > 1;
    needs_buffers_ |= is_buffered_[inputs_];
  }

  // With `sums`, adds the values up in that array of `size` elements.
  void run(BlockFormula formula, float* sums, Index size) {
    plan_blocks(sums, formula);
    Index elements = 1, summed = 1, kept = 1;
    for (int k = 0; k < rank_; ++k) {
      elements *= axes_[k].size;
      (sums && !axes_[k].strides[inputs_] ? summed : kept) *= axes_[k].blocks();
    }
    if (elements <= kBlock && !sums) return run_blocks(formula, 0, kept, nullptr);
    py::gil_scoped_release released;
    if (!sums) {
      return parallel_for(kept, double(elements) / kept, [&](Index begin, Index end) {
        run_blocks(formula, begin, end, nullptr);
      });
    }
    // Threads share out the result if it has enough parts; else each has sums of its own.
    Index threads = threads_for(elements), copies = kept < 4 * threads ? threads : 1;
    Index tasks = copies > 1 ? copies : std::min(kept, 4 * threads), pitch = round_up(size, 16);
    Scratch<double> totals(copies * pitch, true);
    run_tasks(tasks, threads, [&](Index task) {
      auto start = [&](Index k) {
        return copies > 1 ? kept * summed * k / tasks : kept * k / tasks * summed;
      };
      run_blocks(formula, start(task), start(task + 1), totals + task % copies * pitch);
    });
    for (Index k = 0; k < size; ++k) {
      for (Index copy = 1; copy < copies; ++copy) totals[k] += totals[copy * pitch + k];
      sums[k] = totals[k];
    }
  }

  void run_blocks(BlockFormula formula, Index begin, Index end, double* totals) const {
    Scratch<float> buffers(needs_buffers_ ? (inputs_ + 1) * kBlock : 0);
    for (Index block = begin; block < end; ++block) {
      Index offsets[kMostInputs + 1] = {}, extent[2] = {}, rest = block;
      for (int summed = totals != nullptr; summed >= 0; --summed) {
        for (int k = 0; k < rank_; ++k) {
          const Axis& axis = axes_[k];
          if (totals && summed == bool(axis.strides[inputs_])) continue;
          Index start = rest ? rest % axis.blocks() * axis.step : 0;
          if (rest) rest /= axis.blocks();
          for (int n = 0; n <= inputs_; ++n) offsets[n] += start * axis.strides[n];
          if (k < 2) extent[k] = std::min(axis.step, axis.size - start);
        }
      }
      auto [columns, rows] = extent;
      Matrix<> in[kMostInputs + 1];
      for (int n = 0; n <= inputs_; ++n) {
        if (n == inputs_ && !formula) break;
        in[n] =
            is_buffered_[n] ? Matrix<>{buffers + n * kBlock, columns, 1} : block_of(n, offsets[n]);
        if (n < inputs_ && is_buffered_[n]) fetch(n, offsets[n], in[n], rows, columns);
      }
      Matrix<> out = in[formula ? inputs_ : 0];
      if (formula) formula(in, out, rows, columns);
      if (totals) {
        Matrix<double> target{totals + offsets[inputs_], axes_[1].strides[inputs_],
                              axes_[0].strides[inputs_]};
        add_up(out, target, rows, columns);
      } else if (is_buffered_[inputs_]) {
        copy_matrix(out, block_of(inputs_, offsets[inputs_]), rows, columns);
      }
    }
  }

  Matrix<> block_of(int n, Index offset) const {
    float* data = (n < inputs_ ? operands_[n] : result_).data;
    return {data + offset, axes_[1].strides[n], axes_[0].strides[n]};
  }

  void fetch(int n, Index offset, Matrix<> buffer, Index rows, Index columns) const {
    if (!operands_[n].mask) return copy_matrix(block_of(n, offset), buffer, rows, columns);
    using Bytes = Vector<std::int8_t, kLanes>;
    for (Index i = 0, step = axes_[0].strides[n]; i < rows; ++i) {
      auto* row = reinterpret_cast<const std::int8_t*>(operands_[n].mask) + offset +
                  i * axes_[1].strides[n];
      Index j = 0;
      for (Bytes bytes; step == 1 && j + kLanes <= columns; j += kLanes) {
        std::memcpy(&bytes, row + j, kLanes);
        // In one step, GCC would widen them one by one.
        auto halves = __builtin_convertvector(bytes, Vector<std::int16_t, 2 * kLanes>);
        store(&buffer.at(i, j), __builtin_convertvector(halves, Ints) ? splat(1.f) : Floats{});
      }
      for (; j < columns; ++j) buffer.at(i, j) = row[j * step] != 0;
    }
  }

  // Short runs are added in float and the runs in double, so that a long sum does not drift.
  static void add_up(Matrix<> values, Matrix<double> totals, Index rows, Index columns) {
    if (!values.column_stride) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) totals.at(i, j) += values.at(i, 0);
      }
    } else if (!totals.column_stride) {
      for (Index i = 0; i < rows; ++i) {
        const float* row = &values.at(i, 0);
        totals.at(i, 0) += sum_of(columns, [=](Index k, Index n) { return load(row + k, n); });
      }
    } else {
      Floats sums[kBlock / kLanes];
      std::fill_n(sums, ceil_div(columns, kLanes), Floats{});
      for (Index i = 0; i < rows;
           i += 4) {  // a few rows at a time, which the prefetcher can follow
        const float* first = &values.at(i, 0);
        for_each_vector(0, columns,
                        [&, count = std::min<Index>(4, rows - i)](Index j, Index n) MINIFW_INLINED {
                          Floats sum = load(first + j, n);
                          MINIFW_UNROLL for (Index k = 1; k < 4; ++k) sum +=
                              k < count ? load(first + k * values.row_stride + j, n) : Floats{};
                          sums[std::size_t(j) / kLanes] += sum;
                        });
      }
      for (Index j = 0; j < columns; ++j) totals.at(0, j) += reinterpret_cast<float*>(sums)[j];
    }
  }

  Operand operands_[kMostInputs], result_;
  int inputs_ = 0, ndim_ = 0, rank_ = 0, order_[kMostAxes];
  Index sizes_[kMostAxes];
  Axis axes_[kMostAxes];
  bool has_floats_ = false, needs_buffers_ = false, is_buffered_[kMostInputs + 1] = {};
};

}  // namespace minifw
