// The one loop over operands that broadcast and have any strides, and the one reduction.
//
// The axes are put in the order of memory and merged where every operand allows it. Two of them
// are then cut into *blocks*, on which a formula runs with whole vectors. It reads an operand where
// it lies if that is contiguous or constant along a row; any other is copied to a buffer first.
//
// Formulas run in float32, or in float64 if every array has that. Elements of another type are
// widened on their way into a buffer, and rounded on their way out.
#pragma once

#include <cmath>
#include <cstdlib>

#include "elements.h"
#include "memory.h"
#include "parallel.h"

namespace minifw {

// out = formula(in...) on a block. Each column stride is 1, or for an input perhaps 0.
struct BlockFormula {
  template <class T> using In = void (*)(const Matrix<T>* in, Matrix<T> out, Index, Index columns);
  In<float> in_float = nullptr;
  In<double> in_double = nullptr;
};

constexpr Index kBlock = 4096;  // elements

// totals += values, for a block. Short runs are added in float and the runs in double, so that a
// long sum does not drift.
inline void add_up(Matrix<> values, Matrix<double> totals, Index rows, Index columns) {
  if (!values.column_stride) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) totals.at(i, j) += values.at(i, 0);
    }
  } else if (!totals.column_stride) {
    for (Index i = 0; i < rows; ++i) {
      const float* row = &values.at(i, 0);
      // A long row's halves go side by side, which keeps more loads in flight.
      Index half = columns / (4 * kLanes) * 2 * kLanes;
      double sum =
          sum_of(half, [=](Index k, Index) { return load(row + k) + load(row + half + k); });
      row += 2 * half;
      totals.at(i, 0) +=
          sum + sum_of(columns - 2 * half, [=](Index k, Index n) { return load(row + k, n); });
    }
  } else {
    Floats sums[kBlock / kLanes];
    std::fill_n(sums, ceil_div(columns, kLanes), Floats{});
    for (Index i = 0; i < rows; i += 4) {  // a few rows at a time, which the prefetcher can follow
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

class StridedLoop {
 public:
  static constexpr int kMostInputs = 4, kMostAxes = 12;

  // False for anything but float and bool arrays and Python's numbers, or if they do not broadcast
  // or are empty.
  bool add_input(py::handle object) {
    Operand& input = operands_[inputs_++];
    if (PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr())) {
      input.rounded = input.number = PyFloat_AsDouble(object.ptr());
      if (input.number == -1 && PyErr_Occurred()) throw py::error_already_set();
      return true;
    }
    return broadcast(object, input);
  }

  // The dtype of the formula's values: that of the float arrays, or float32 if they differ. It is
  // null if there are none, or if the formula is not served in float64 when that is called for.
  PyArray_Descr* dtype_of(BlockFormula formula) const {
    static PyArray_Descr* const float32 = PyArray_DescrFromType(NPY_FLOAT32);
    if (elements_ & 1 << kFloat64) return in_double() && formula.in_double ? dtype_ : nullptr;
    unsigned floats = elements_ & ~(1 << kBool);
    return floats & (floats - 1) ? float32 : dtype_;
  }

  // The formula's values, with their axes in the order of the first operand of their full size.
  py::object map(BlockFormula formula) {
    PyArray_Descr* dtype = dtype_of(formula);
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
      shape[ndim_ - 1 - axis] = sizes_[axis];
      strides[ndim_ - 1 - axis] = run * PyDataType_ELSIZE(dtype);
    }
    py::object result = new_result(dtype, ndim_, shape, strides);
    run(formula, 0);
    return result;
  }

  // Writes the values into `target`; without a formula, the one input. False unless the inputs
  // broadcast to it, and each either lies apart from it or is the same elements.
  bool map_into(BlockFormula formula, py::handle target) {
    auto* array = reinterpret_cast<PyArrayObject*>(target.ptr());
    if (!broadcast(target, result_) || !PyArray_ISWRITEABLE(array) || result_.element == kBool ||
        PyArray_NDIM(array) < ndim_ || (formula.in_float && !dtype_of(formula))) {
      return false;
    }
    for (int axis = 0; axis < ndim_; ++axis) {
      if (sizes_[axis] > 1 && !result_.strides[axis]) return false;
    }
    for (const Operand* input = operands_; input < operands_ + inputs_; ++input) {
      bool same = input->data == result_.data && input->element == result_.element &&
                  std::equal(input->strides, input->strides + ndim_, result_.strides);
      if (!same && input->low < result_.high && result_.low < input->high) return false;
    }
    if (Element& from = operands_[0].element; !formula.in_float) {
      if (from == kFloat64 && result_.element == kFloat16) return false;  // it would round twice
      if (from == result_.element && from < kFloat32) from = result_.element = kBits;
    }
    sort_axes(&result_);
    run(formula, 0);
    return true;
  }

  // The values, summed to a shape that broadcasts to theirs; without a formula, the one input.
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
    if (size == whole && !formula.in_float) return declined();
    if (size == whole && ndim == ndim_) return map(formula);
    if (size < whole && elements_ & 1 << kFloat64) return declined();  // NumPy adds those pairwise
    py::object result =
        new_result(dtype_of(formula), kept_shape + kMostAxes - first_kept, first_kept, nullptr);
    sort_axes(std::max_element(operands_, operands_ + inputs_,
                               [](auto& a, auto& b) { return a.count < b.count; }));
    run(formula, size < whole ? size : 0);
    return result;
  }

 private:
  // Axes are counted from the last. A number has no `data`.
  struct Operand {
    char* data = nullptr;
    Element element = kOther;
    double number = 0;
    float rounded = 0;
    std::uintptr_t low = 0, high = 0;  // the addresses that an array lies between
    Index count = 1, strides[kMostAxes] = {};
  };
  struct Axis {
    Index size, step,
        strides[kMostInputs + 1];  // `step` elements go in a block; the result is last
    Index blocks() const { return ceil_div(size, step); }
  };

  bool in_double() const { return elements_ == 1 << kFloat64; }
  const Operand& operand(int n) const { return n < inputs_ ? operands_[n] : result_; }
  bool is_converted(int n) const {
    return operand(n).data && operand(n).element != kFloat32 && !in_double();
  }

  bool is_same_operand(int n, int m) const {
    const Operand &a = operands_[n], &b = operands_[m];
    return a.data == b.data && a.element == b.element &&
           std::equal(a.strides, a.strides + ndim_, b.strides);
  }

  bool broadcast(py::handle object, Operand& operand) {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    if (!PyArray_Check(object.ptr()) || !PyArray_ISALIGNED(array)) return false;
    int ndim = PyArray_NDIM(array);
    if (!(operand.element = element_of(PyArray_DESCR(array))) || ndim > kMostAxes) return false;
    elements_ |= 1 << operand.element;
    if (operand.element != kBool) dtype_ = PyArray_DESCR(array);
    operand.data = PyArray_BYTES(array);
    operand.low = std::uintptr_t(operand.data);
    operand.high = operand.low + kElementBytes[operand.element];
    for (; ndim_ < ndim; ++ndim_) sizes_[ndim_] = 1;
    for (int axis = 0; axis < ndim; ++axis) {
      Index size = PyArray_DIM(array, ndim - 1 - axis);
      Index bytes = PyArray_STRIDE(array, ndim - 1 - axis);
      if (size == 1) continue;
      if (!size || (sizes_[axis] != 1 && sizes_[axis] != size)) return false;
      sizes_[axis] = size;
      operand.strides[axis] = bytes >> __builtin_ctz(kElementBytes[operand.element]);
      if (bytes) operand.count *= size;
      (bytes < 0 ? operand.low : operand.high) += (size - 1) * bytes;
    }
    return true;
  }

  py::object new_result(PyArray_Descr* dtype, int ndim, npy_intp* shape, npy_intp* strides) {
    Py_INCREF(dtype);
    PyObject* result =
        PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, nullptr, 0, nullptr);
    if (!result) throw py::error_already_set();
    result_.data = PyArray_BYTES(reinterpret_cast<PyArrayObject*>(result));
    result_.element = element_of(dtype);
    return py::reinterpret_steal<py::object>(result);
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
        next.strides[n] = operand(n).strides[order_[k]];
        merges = merges && next.strides[n] == axes_[rank_ - 1].strides[n] * axes_[rank_ - 1].size;
      }
      merges ? void(axes_[rank_ - 1].size *= next.size) : void(axes_[rank_++] = next);
    }
    while (rank_ < 2) axes_[rank_++] = {1, 1, {}};
    Axis *columns = axes_, *rows = axes_ + 1, *end = axes_ + rank_, *best = end;
    Index widest = kBlock;
    for (int n = 0; n < inputs_; ++n) {
      bool is_scattered = columns->strides[n] > 1 || columns->strides[n] < 0;
      needs_buffers_ |= is_buffered_[n] = is_scattered || is_converted(n);
      if (is_scattered && best == end) {
        best = std::find_if(rows, end, [=](Axis& a) { return a.strides[n] == 1; });
        if (best != end) widest = 64;  // a square, for transposing
      }
    }
    bool scatters = columns->strides[inputs_] != 1 && columns->size > 1;
    is_buffered_[inputs_] = reducing ? has_formula : scatters || is_converted(inputs_);
    needs_buffers_ |= is_buffered_[inputs_];
    // All the buffers should fit in the first cache. Without any, a longer block saves overhead.
    Index room = widest < kBlock || reducing ? kBlock : needs_buffers_ ? kBlock / 2 : 4 * kBlock;
    if (widest == kBlock) widest = room;
    auto is_summed = [&](const Axis& axis) { return !axis.strides[inputs_]; };
    bool in_place = reducing && !has_formula && !needs_buffers_;  // so a block may have any size
    if (reducing && !is_summed(*columns))
      best = std::find_if(rows, end, is_summed), widest = in_place ? kBlock : 256;
    if (best != end) std::rotate(rows, best, best + 1);
    if (reducing) std::stable_partition(rows + 1, end, is_summed);
    columns->step = std::min(columns->size, widest);
    rows->step = in_place && !is_summed(*columns) ? 64 : room / columns->step;
    rows->step = std::min({rows->size, rows->step, reducing ? Index{64} : kBlock});
  }

  // Given the number of `sums`, adds the values up in a result of that size.
  void run(BlockFormula formula, Index sums) {
    plan_blocks(sums, formula.in_float);
    auto run_blocks = [&](Index begin, Index end, double* totals) {
      in_double() ? run_blocks_in(formula.in_double, begin, end, totals)
                  : run_blocks_in(formula.in_float, begin, end, totals);
    };
    Index elements = 1, summed = 1, kept = 1;
    for (int k = 0; k < rank_; ++k) {
      elements *= axes_[k].size;
      (sums && !axes_[k].strides[inputs_] ? summed : kept) *= axes_[k].blocks();
    }
    if (elements <= kBlock && !sums) return run_blocks(0, kept, nullptr);
    py::gil_scoped_release released;
    if (!sums) {
      return parallel_for(kept, double(elements) / kept,
                          [&](Index begin, Index end) { run_blocks(begin, end, nullptr); });
    }
    // Threads share out the result if it has enough parts; else each has sums of its own.
    Index threads = threads_for(elements), copies = kept < 4 * threads ? threads : 1;
    Index tasks = copies > 1 ? copies : std::min(kept, 4 * threads), pitch = round_up(sums, 16);
    Scratch<double> totals(copies * pitch, true);
    run_tasks(tasks, threads, [&](Index task) {
      auto start = [&](Index k) {
        return copies > 1 ? kept * summed * k / tasks : kept * k / tasks * summed;
      };
      run_blocks(start(task), start(task + 1), totals + task % copies * pitch);
    });
    Scratch<float> unrounded(is_converted(inputs_) ? sums : 0);
    float* floats = unrounded ? unrounded : reinterpret_cast<float*>(result_.data);
    for (Index k = 0; k < sums; ++k) {
      for (Index copy = 1; copy < copies; ++copy) totals[k] += totals[copy * pitch + k];
      floats[k] = totals[k];
    }
    if (unrounded) kWriters[result_.element]({result_.data, 0, 1}, {floats, 0, 1}, 1, sums);
  }

  template <class T>
  void run_blocks_in(BlockFormula::In<T> formula, Index begin, Index end, double* totals) const {
    Index pitch = round_up(axes_[0].step * axes_[1].step, 16) + 16;
    Scratch<T> buffers(needs_buffers_ ? (inputs_ + 1) * pitch : 0);
    // A copy may be fetched straight into the result, or be put there from where it lies.
    bool copies_in_one_step = !formula && !totals && needs_buffers_ && axes_[0].strides[0] &&
                              (axes_[1].strides[0] || axes_[1].size == 1);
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
      if (!formula && !totals && move_bytes(offsets, rows, columns)) continue;
      Matrix<T> in[kMostInputs + 1];
      for (int n = inputs_ - (totals && !formula); n >= 0; --n) {
        if (!is_buffered_[n]) {
          in[n] = block_of<T>(n, offsets[n]);
        } else if (n + 1 < inputs_ && is_same_operand(n, n + 1)) {
          in[n] = in[n + 1];
        } else if (in[n] = {buffers + n * pitch, columns, 1}; n < inputs_) {
          bool to_result = copies_in_one_step && !is_buffered_[1];
          in[n] = fetch(n, offsets[n], to_result ? in[1] : in[n], rows, columns);
        }
      }
      Matrix<T> out = in[formula ? inputs_ : 0];
      if (formula) {
        formula(in, out, rows, columns);
      } else if (!totals && !copies_in_one_step) {
        spread(out, in[1], rows, columns), out = in[1];
      }
      if constexpr (std::is_same_v<T, float>) {
        if (totals) {
          Matrix<double> target{totals + offsets[inputs_], axes_[1].strides[inputs_],
                                axes_[0].strides[inputs_]};
          add_up(out, target, rows, columns);
          continue;
        }
        if (is_converted(inputs_)) {
          kWriters[result_.element](block_of<char>(inputs_, offsets[inputs_]), out, rows, columns);
          continue;
        }
      }
      if (is_buffered_[inputs_])
        copy_matrix(out, block_of<T>(inputs_, offsets[inputs_]), rows, columns);
    }
  }

  template <class T> Matrix<T> block_of(int n, Index offset) const {
    const Operand& of = operand(n);
    const void* number = sizeof(T) == sizeof(double) ? (const void*)&of.number : &of.rounded;
    const void* data = of.data ? of.data + offset * kElementBytes[of.element] : number;
    return {(T*)data, axes_[1].strides[n], axes_[0].strides[n]};
  }

  // What is the same along an axis is converted only once.
  template <class T>
  Matrix<T> fetch(int n, Index offset, Matrix<T> buffer, Index rows, Index columns) const {
    if constexpr (std::is_same_v<T, float>) {
      if (Matrix<char> block = block_of<char>(n, offset); is_converted(n)) {
        if (!block.row_stride) rows = 1, buffer.row_stride = 0;
        if (!block.column_stride) columns = 1, buffer.column_stride = 0;
        return kReaders[operands_[n].element](block, buffer, rows, columns), buffer;
      }
    }
    return copy_matrix(block_of<T>(n, offset), buffer, rows, columns), buffer;
  }

  // The C library is the fastest at copying and zeroing long rows.
  bool move_bytes(const Index* offsets, Index rows, Index columns) const {
    const Operand& input = operands_[0];
    Matrix<char> from = block_of<char>(0, offsets[0]), to = block_of<char>(1, offsets[1]);
    bool zeros = !input.data && input.number == 0 && !std::signbit(input.number);
    bool alike = input.element == result_.element && from.column_stride == 1;
    if (columns < 64 || to.column_stride != 1 || !(zeros || alike)) return false;
    for (Index i = 0, bytes = kElementBytes[result_.element]; i < rows; ++i) {
      char* row = to.data + i * to.row_stride * bytes;
      zeros ? std::memset(row, 0, columns * bytes)
            : std::memmove(row, from.data + i * from.row_stride * bytes, columns * bytes);
    }
    return true;
  }

  template <class T> static void spread(Matrix<T> from, Matrix<T> to, Index rows, Index columns) {
    for (Index i = 0; i < rows; ++i) {
      const T *source = &from.at(i, 0), first = *source;
      for_each_vector<T>(0, columns, [=, row = &to.at(i, 0)](Index k, Index n) {
        store(row + k, from.column_stride ? load(source + k, n) : splat(first), n);
      });
    }
  }

  Operand operands_[kMostInputs], result_;
  int inputs_ = 0, ndim_ = 0, rank_ = 0, order_[kMostAxes];
  Index sizes_[kMostAxes];
  Axis axes_[kMostAxes];
  unsigned elements_ = 0;  // a bit for each Element that an array has
  PyArray_Descr* dtype_ = nullptr;
  bool needs_buffers_ = false, is_buffered_[kMostInputs + 1] = {};
};

}  // namespace minifw
