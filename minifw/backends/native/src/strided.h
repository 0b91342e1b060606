// The one loop for a formula on operands that broadcast, and the one reduction.
//
// Formulas run in float32, or in float64 if every array has that. Elements of another type are
// widened on their way into a buffer, and rounded on their way out.
#pragma once

#include "grid.h"
#include "parallel.h"

namespace minifw {

// out = formula(in...) on a block. Each column stride is 1, or for an input perhaps 0.
struct BlockFormula {
  template <class T> using In = void (*)(const Matrix<T>* in, Matrix<T> out, Index, Index columns);
  In<float> in_float = nullptr;
  In<double> in_double = nullptr;

  template <class T> In<T> in() const { return std::get<In<T>>(std::pair(in_float, in_double)); }
};

template <class V, class... Parameters> constexpr std::size_t arity(V (*)(Parameters...)) {
  return sizeof...(Parameters);
}

// `kAtOnce` vectors go in one turn of the loop. The rest go one by one, the last partly.
template <auto formula, int kAtOnce, class T, std::size_t... K>
MINIFW_INLINE void run_rows(const Matrix<T>* in, Matrix<T> out, Index rows, Index columns,
                            std::index_sequence<K...>) {
  constexpr Index kWidth = kLanesOf<T>;
  const Index steps[] = {in[K].column_stride * kWidth...};
  Vector<T> constants[sizeof...(K)][kAtOnce];
  for (Index i = 0; i < rows; ++i) {
    ((steps[K] || std::fill_n(constants[K], kAtOnce, splat(in[K].at(i, 0)))), ...);
    const T* from[] = {steps[K] ? &in[K].at(i, 0) : (const T*)constants[K]...};
    T *to = &out.at(i, 0), *end = to + columns;
    for (; kAtOnce > 1 && end - to >= kAtOnce * kWidth; to += kAtOnce * kWidth) {
      MINIFW_UNROLL for (Index k = 0; k < kAtOnce * kWidth; k += kWidth)
          store(to + k, formula(load(from[K] + k)...));
      ((from[K] += kAtOnce * steps[K]), ...);
    }
    for (Index n; (n = std::min(kWidth, end - to)); to += n, ((from[K] += steps[K]), ...))
      store(to, formula(load(from[K], n)...), n);
  }
}

template <auto formula, class T = float, int kAtOnce = 4>
MINIFW_FLAT void run_block(const Matrix<T>* in, Matrix<T> out, Index rows, Index columns) {
  run_rows<formula, kAtOnce>(in, out, rows, columns, std::make_index_sequence<arity(formula)>());
}

template <class V> V identity(V x) { return x; }

// totals += values, for a block. Short runs are added in float and the runs in double, so that a
// long sum does not drift.
inline void add_up(Matrix<> values, Matrix<double> totals, Index rows, Index columns) {
  if (!values.column_stride) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) totals.at(i, j) += values.at(i, 0);
    }
  } else if (!totals.column_stride && columns <= 4) {  // from the left, as NumPy and PyTorch do
    for (Index i = 0; i < rows; ++i)
      totals.at(i, 0) += std::accumulate(&values.at(i, 0), &values.at(i, 0) + columns, 0.f);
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

class StridedLoop : Grid {
 public:
  static constexpr int kMostInputs = 4;

  // False for anything but float and bool arrays and Python's numbers, or if they do not broadcast
  // or are empty.
  bool add_input(py::handle object) {
    int n = inputs_++;
    if (!PyFloat_CheckExact(object.ptr()) && !PyLong_CheckExact(object.ptr()))
      return add(object, operands_[n]);
    rounded_[n] = numbers_[n] = PyFloat_AsDouble(object.ptr());
    if (numbers_[n] == -1 && PyErr_Occurred()) throw py::error_already_set();
    return true;
  }

  // The dtype of the formula's values: that of the float arrays, or float32 if they differ. It is
  // null if there are none, or if float64 is called for and not served.
  PyArray_Descr* dtype_of(BlockFormula formula) const {
    static PyArray_Descr* const float32 = PyArray_DescrFromType(NPY_FLOAT32);
    if (elements_ & 1 << kFloat64) return in_double() && formula.in_double ? dtype_ : nullptr;
    unsigned floats = elements_ & ~(1 << kBool);
    return floats & (floats - 1) ? float32 : dtype_;
  }

  // The formula's values, with their axes in the order of the first operand of their full size.
  py::object map(BlockFormula formula) {
    PyArray_Descr* dtype = dtype_of(formula);
    auto is_full = [whole = size()](const Operand& input) { return input.count == whole; };
    const Operand* leader = std::find_if(operands_, &result(), is_full);
    sort_axes(leader == &result() ? nullptr : leader);
    npy_intp shape[kMostAxes], strides[kMostAxes];
    for (Index k = 0, run = 1; k < ndim_; run *= axes_[k++].size) {
      Index axis = axes_[k].number;
      result().strides[axis] = run;
      shape[ndim_ - 1 - axis] = sizes_[axis];
      strides[ndim_ - 1 - axis] = run * PyDataType_ELSIZE(dtype);
    }
    return run_into(new_array(dtype, ndim_, shape, strides), formula, 0);
  }

  // Writes the values into `target`; without a formula, the one input. False unless the inputs
  // broadcast to it, and each either lies apart from it or is the same elements.
  bool map_into(BlockFormula formula, py::handle target) {
    Operand& out = result();
    if (!add(target, out) || !PyArray_ISWRITEABLE(out.array) || out.element == kBool ||
        PyArray_NDIM(out.array) < ndim_ || out.count < size() ||
        (formula.in_float && !dtype_of(formula))) {
      return false;
    }
    for (const Operand* x = operands_; x < &out; ++x) {
      if (x->array && !is_same(*x, out) && Bounds::of(x->array).overlap(Bounds::of(out.array)))
        return false;
    }
    if (Element& from = operands_[0].element; !formula.in_float) {
      if (from == kFloat64 && out.element == kFloat16) return false;  // it would round twice
      if (from == out.element && from < kFloat32) from = out.element = kBits;
    }
    sort_axes(&out);
    run(formula, 0);
    return true;
  }

  // The values, summed to a shape that broadcasts to theirs; without a formula, the one input.
  // With `dropped`, the result lacks the axes whose bits are set there, counted from the last.
  py::object reduce(BlockFormula formula, int ndim, const npy_intp* shape, unsigned dropped = 0) {
    if (ndim > ndim_) return declined();
    Index sums = 1, whole = size();
    npy_intp kept_shape[kMostAxes], *first_kept = kept_shape + kMostAxes;
    for (int axis = 0; axis < ndim; ++axis) {
      Index length = shape[ndim - 1 - axis];
      if (length != 1 && length != sizes_[axis]) return declined();
      if (!(dropped >> axis & 1)) *--first_kept = length;
      result().strides[axis] = length > 1 ? sums : 0;
      sums *= length;
    }
    if (sums == whole && !formula.in_float) return declined();
    if (sums == whole && ndim == ndim_) return map(formula);
    if (sums < whole && elements_ & 1 << kFloat64) return declined();  // NumPy adds those pairwise
    sort_axes(
        std::max_element(operands_, &result(), [](auto& a, auto& b) { return a.count < b.count; }));
    int kept = kept_shape + kMostAxes - first_kept;
    return run_into(new_array(dtype_of(formula), kept, first_kept), formula,
                    sums < whole ? sums : 0);
  }

 private:
  Operand& result() { return operands_[inputs_]; }
  bool in_double() const { return elements_ == 1 << kFloat64; }
  bool is_converted(const Operand& x) const {
    return x.array && x.element != kFloat32 && !in_double();
  }
  bool is_same(const Operand& a, const Operand& b) const {
    return a.data == b.data && a.element == b.element &&
           std::equal(a.strides, a.strides + ndim_, b.strides);
  }

  bool add(py::handle object, Operand& operand) {
    if (!broadcast(object, operand)) return false;
    elements_ |= 1 << operand.element;
    if (operand.element != kBool) dtype_ = PyArray_DESCR(operand.array);
    return true;
  }

  py::object run_into(py::object made, BlockFormula formula, Index sums) {
    PyArrayObject* array = result().array = as_array(made);
    result().data = PyArray_DATA(array), result().element = element_of(PyArray_DESCR(array));
    return run(formula, sums), made;
  }

  void plan_blocks(bool reducing, bool has_formula) {
    merge_axes(operands_, &result() + 1);
    Axis *rows = axes_ + 1, *end = axes_ + rank_, *best = end;
    Index widest = kBlock;
    for (int n = 0; n < inputs_; ++n) {
      Operand& x = operands_[n];
      if (!x.array) x.data = in_double() ? (void*)&numbers_[n] : &rounded_[n];
      needs_buffers_ |= is_buffered_[n] = is_scattered(x) || is_converted(x);
      if (is_scattered(x) && best == end) {
        best = std::find_if(rows, end, [&](Axis& axis) { return x.strides[axis.number] == 1; });
        if (best != end) widest = 64;  // a square, for transposing
      }
    }
    is_buffered_[inputs_] =
        reducing ? has_formula : is_scattered(result()) || is_converted(result());
    needs_buffers_ |= is_buffered_[inputs_];
    // All the buffers should fit in the first cache. Without any, a longer block saves overhead.
    Index room = widest < kBlock || reducing ? kBlock : needs_buffers_ ? kBlock / 2 : 4 * kBlock;
    if (widest == kBlock) widest = room;
    auto is_summed = [&](const Axis& axis) { return !result().strides[axis.number]; };
    if (reducing && !is_summed(axes_[0])) {
      best = std::find_if(rows, end, is_summed);
      widest = needs_buffers_ ? 256 : kBlock, room = needs_buffers_ ? kBlock : 64 * kBlock;
    }
    if (best != end) std::rotate(rows, best, best + 1);
    cut(widest, reducing ? 64 : kBlock, room);
    // The blocks that add to one part of the result then follow each other.
    if (reducing) std::stable_partition(axes_, end, is_summed);
  }

  // Given the number of `sums`, adds the values up in a result of that size.
  void run(BlockFormula formula, Index sums) {
    plan_blocks(sums, formula.in_float);
    auto run_blocks = [&](Index begin, Index end, double* totals) {
      in_double() ? run_blocks_in(formula.in_double, begin, end, totals)
                  : run_blocks_in(formula.in_float, begin, end, totals);
    };
    Index elements = size(), summed = 1, kept = 1;
    for (int k = 0; k < rank_; ++k)
      (sums && !result().strides[axes_[k].number] ? summed : kept) *= axes_[k].blocks();
    if (elements <= kBlock && !sums) return run_blocks(0, kept, nullptr);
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
    finish_sums(result(), totals, sums, copies, pitch);
  }

  template <class T>
  void run_blocks_in(BlockFormula::In<T> formula, Index begin, Index end, double* totals) {
    Scratch<T> buffers(needs_buffers_ ? (inputs_ + 1) * buffer_size() : 0);
    // A copy may be fetched straight into the result, or be put there from where it lies.
    const Index* strides = operands_[0].strides;
    bool copies_in_one_step = !formula && !totals && needs_buffers_ && strides[columns_.number] &&
                              (strides[rows_.number] || rows_.size == 1);
    for (Index number = begin; number < end; ++number) {
      const Block block = block_at(number);
      Index rows = block.rows, columns = block.columns;
      if (!formula && !totals && move_bytes(block)) continue;
      Matrix<T> in[kMostInputs + 1];
      for (int n = inputs_ - (totals && !formula); n >= 0; --n) {
        if (const Operand& x = operands_[n]; !is_buffered_[n]) {
          in[n] = part(x, block, static_cast<T*>(x.data));
        } else if (n + 1 < inputs_ && is_same(x, operands_[n + 1])) {
          in[n] = in[n + 1];
        } else if (in[n] = {buffers + n * buffer_size(), columns, 1}; n < inputs_) {
          in[n] = fetch(x, block, copies_in_one_step && !is_buffered_[1] ? in[1] : in[n]);
        }
      }
      Matrix<T> out = in[formula ? inputs_ : 0];
      if (formula) {
        formula(in, out, rows, columns);
      } else if (!totals && !copies_in_one_step) {
        run_block<identity<Vector<T>>, T>(in, out = in[1], rows, columns);
      }
      auto put = [&](auto* data) { copy_matrix(out, part(result(), block, data), rows, columns); };
      if (!totals && is_buffered_[inputs_]) with_elements<T>(result(), put);
      if constexpr (std::is_same_v<T, float>) {
        if (totals) add_up(out, part(result(), block, totals), rows, columns);
      }
    }
  }

  // The C library is the fastest at copying and zeroing long rows.
  bool move_bytes(const Block& block) {
    const Operand &input = operands_[0], &output = result();
    bool zeros = !input.array && numbers_[0] == 0 && !std::signbit(numbers_[0]);
    bool alike = input.element == output.element && input.strides[columns_.number] == 1;
    if (block.columns < 64 || output.strides[columns_.number] != 1 || !(zeros || alike))
      return false;
    with_elements<float>(output, [&](auto* data) {
      for (Index i = 0, bytes = block.columns * sizeof *data; i < block.rows; ++i) {
        void* row = &part(output, block, data).at(i, 0);
        zeros ? std::memset(row, 0, bytes)
              : std::memmove(row, &part(input, block, decltype(data)(input.data)).at(i, 0), bytes);
      }
    });
    return true;
  }

  Operand operands_[kMostInputs + 1];  // the result follows the inputs; a number has no `array`
  double numbers_[kMostInputs];
  float rounded_[kMostInputs];
  int inputs_ = 0;
  unsigned elements_ = 0;  // a bit for each Element that an array has
  PyArray_Descr* dtype_ = nullptr;
  bool needs_buffers_ = false, is_buffered_[kMostInputs + 1] = {};
};

}  // namespace minifw
