// Reading the rows or the elements that an index names, and adding into rows.
#pragma once

#include "matrix.h"
#include "parallel.h"

namespace minifw {

// The rows lie anywhere, so each is asked for some time before it is copied.
inline py::object take_rows(Array<> table, Array<Index> rows) {
  if (!table.contiguous() || !table.ndim() || !rows.is_within(0, table.shape(0)) ||
      rows.ndim() + table.ndim() > NPY_MAXDIMS)
    return declined();
  Index width = table.size_from(1), count = rows.size();
  npy_intp shape[NPY_MAXDIMS];
  npy_intp* rest = std::copy_n(PyArray_DIMS(rows.raw()), rows.ndim(), shape);
  std::copy_n(PyArray_DIMS(table.raw()) + 1, table.ndim() - 1, rest);
  auto result = Array<>::empty(rows.ndim() + table.ndim() - 1, shape);
  parallel_for(count, width + 16, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      prefetch({table.data + rows.data[std::min(k + 8, end - 1)] * width, 0, 1}, 1,
               std::min<Index>(width, 128));
      std::memcpy(result.data + k * width, table.data + rows.data[k] * width,
                  width * sizeof(float));
    }
  });
  return result;
}

// One of the arrays that index an axis each, with its strides over the result's axes.
struct Positions {
  const Index* data;
  Index size, stride, strides[NPY_MAXDIMS];  // the first two are the indexed axis's, in bytes
};

// Elements [begin, end) of the result, row by row. False if a position is out of range.
template <class T>
bool take_run(const char* source, const std::vector<Positions>& index, int ndim,
              const npy_intp* shape, T* result, Index begin, Index end) {
  constexpr Index kRun = 512;
  for (Index count, offsets[kRun]; begin < end; begin += count) {
    Index place[NPY_MAXDIMS], base = 0, rest = begin;
    for (int axis = ndim - 1; axis >= 0; rest /= shape[axis--]) place[axis] = rest % shape[axis];
    count = std::min({kRun, end - begin, shape[ndim - 1] - place[ndim - 1]});
    // Calls use(k, offset) for the first `n` of the run's positions along one axis.
    auto for_each_offset = [&](const Positions& positions, Index n, auto use) MINIFW_INLINED {
      const Index* at = positions.data;
      for (int axis = 0; axis < ndim; ++axis) at += place[axis] * positions.strides[axis];
      Index size = positions.size, stride = positions.stride, step = positions.strides[ndim - 1];
#pragma GCC unroll 4
      for (Index k = 0; k < n; ++k, at += step) {
        Index position = *at;
        if (__builtin_expect(std::uint64_t(position) >= std::uint64_t(size), false)) {
          if (position >= 0 || (position += size) < 0) return false;
        }
        use(k, position * stride);
      }
      return true;
    };
    const Positions* last = nullptr;  // of those that vary along the run, which is mostly one
    bool fits = true, has_offsets = false;
    for (const Positions& positions : index) {
      if (!positions.strides[ndim - 1] && (last || &positions != &index.back())) {
        fits &= for_each_offset(positions, 1, [&](Index, Index offset) { base += offset; });
      } else if (const Positions* earlier = std::exchange(last, &positions)) {
        if (!std::exchange(has_offsets, true)) std::fill_n(offsets, count, 0);
        fits &= for_each_offset(*earlier, count, [&](Index k, Index own) { offsets[k] += own; });
      }
    }
    auto copy = [from = source + base, to = result + begin](Index k, Index offset) {
      std::memcpy(to + k, from + offset, sizeof(T));
    };
    auto copy_further = [&](Index k, Index offset) { copy(k, offset + offsets[k]); };
    if (!fits || !(has_offsets ? for_each_offset(*last, count, copy_further)
                               : for_each_offset(*last, count, copy))) {
      return false;
    }
  }
  return true;
}

// x[index] for numbers of any type, where the index has an array of positions for every axis.
inline py::object take_at(py::handle input, const py::tuple& given) {
  PyArrayObject* x = as_array(input);
  if (!x || PyArray_NDIM(x) != int(given.size()) || !PyArray_SIZE(x) || !PyArray_NDIM(x) ||
      PyDataType_REFCHK(PyArray_DESCR(x))) {
    return declined();
  }
  std::vector<Positions> index(given.size());
  npy_intp shape[NPY_MAXDIMS];
  int ndim = 0;
  for (std::size_t k = 0; k < given.size(); ++k) {
    Array<Index> array(given[k]);
    if (!array || !array.ndim() || (k && array.ndim() != ndim)) return declined();
    if (!k) std::fill_n(shape, ndim = array.ndim(), 1);
    index[k].data = array.data;
    index[k].size = PyArray_DIM(x, k), index[k].stride = PyArray_STRIDE(x, k);
    for (int axis = 0; axis < ndim; ++axis) {
      if (array.shape(axis) == 1) continue;
      if (shape[axis] != 1 && shape[axis] != array.shape(axis)) return declined();
      shape[axis] = array.shape(axis), index[k].strides[axis] = array.stride(axis);
    }
  }
  Index bytes = PyArray_ITEMSIZE(x);
  bool has_short_rows = shape[ndim - 1] < 8 && PyArray_MultiplyList(shape, ndim) > 512;
  if ((bytes != 2 && bytes != 4 && bytes != 8) || has_short_rows) return declined();
  py::object result = new_array(PyArray_DESCR(x), ndim, shape);
  PyArrayObject* taken = as_array(result);
  std::atomic<bool> fits = true;
  parallel_for(PyArray_SIZE(taken), 4, [&](Index begin, Index end) {
    auto take = [&](auto word) {
      auto* words = static_cast<decltype(word)*>(PyArray_DATA(taken));
      if (!take_run(PyArray_BYTES(x), index, ndim, shape, words, begin, end)) fits = false;
    };
    bytes == 2 ? take(std::int16_t{}) : bytes == 4 ? take(std::int32_t{}) : take(Index{});
  });
  return fits ? result : declined();
}

// The reference kernel finds the words for a position that is out of range.
inline py::object checked_index(Array<Index> positions, Index low, Index size, py::handle) {
  return positions.is_within(low, size) ? positions : declined();
}

// Each position is written whether or not it is true, as a branch on the mask would be a toss-up.
inline py::object true_positions(Array<bool> mask) {
  if (!mask.contiguous() || !mask.ndim() || !mask.size()) return declined();
  auto* bytes = reinterpret_cast<const std::uint8_t*>(mask.data);
  Index count = PyArray_CountNonzero(mask.raw());
  Index ndim = mask.ndim(), width = mask.shape(-1), found = 0;
  if (16 * count < mask.size() || width < 16) return declined();  // NumPy skips runs of zeros
  const npy_intp shape[] = {count, ndim}, strides[] = {sizeof(Index), count * Index{sizeof(Index)}};
  auto result = Array<Index>::empty(2, shape, strides);
  Index* columns = result.data + (ndim - 1) * count;
  for (Index row = 0, rows = mask.size() / width; row < rows; ++row, bytes += width) {
    Index first = found, rest = row;
    for (Index j = 0; j < width && found < count; ++j) columns[found] = j, found += bytes[j] != 0;
    for (int axis = ndim - 2; axis >= 0; rest /= mask.shape(axis--)) {
      std::fill_n(result.data + axis * count + first, found - first, rest % mask.shape(axis));
    }
  }
  return result;
}

// Each task has a range of the target's rows, and goes through the whole index for them. So no two
// meet, and a row's values are added in their order. `sources`, if given, picks each one's term.
inline void add_rows(Result<> sums, Array<Index> rows, Array<> terms, Array<Index> sources) {
  require(sums.contiguous() && sums.ndim() == 2 && rows.contiguous() && terms && terms.ndim() &&
              sources.is_none_or_vector_of(rows.size()) &&
              terms.is_matrix_of(sources ? terms.shape(0) : rows.size(), sums.shape(1)),
          "add_rows: shapes do not match");
  Index height = sums.shape(0), width = sums.shape(1), count = rows.size(), length = terms.shape(0);
  require(rows.is_within(-height, height) && (!sources || sources.is_within(-length, length)),
          "add_rows: an index is out of range");
  Index tasks = width < kLanes ? 1 : threads_for(double(count) * width);
  run_tasks(tasks, tasks, [&](Index task) {
    Index first = height * task / tasks, end = height * (task + 1) / tasks;
    constexpr Index kRun = 256;  // rows are found in runs, so that they can be asked for ahead
    float *to[kRun], *from[kRun];
    for (Index k = 0, found; k < count;) {
      for (found = 0; k < count && found < kRun; ++k) {  // a branch on the row would be a toss-up
        Index row = rows.data[k] + (rows.data[k] < 0 ? height : 0);
        Index source = sources ? sources.data[k] + (sources.data[k] < 0 ? length : 0) : k;
        to[found] = sums.data + row * width, from[found] = terms.data + source * width;
        found += (row >= first) & (row < end);
      }
      for (Index n = 0, start = width < kLanes ? 0 : std::min<Index>(width, 128); n < found; ++n) {
        for (auto run : {to, from}) prefetch({run[std::min(n + 8, found - 1)], 0, 1}, 1, start);
        add_to(to[n], from[n], width);
      }
    }
  });
}

// result[n][targets[k]] += weights[k] * x[n][sources[k]], from zero, for [outer, size, inner].
inline py::object sparse_product(Array<> given, Array<Index> targets, Array<Index> sources,
                                 Array<> weights, Index size) {
  if (!given || given.ndim() != 3 || !weights.contiguous()) return declined();
  Index count = weights.size(), length = given.shape(1), inner = given.shape(2);
  require(targets.is_vector_of(count) && targets.is_within(0, size) &&
              sources.is_vector_of(count) && sources.is_within(0, length),
          "sparse_product: an index is out of range");
  Array<> x = given.as_contiguous(), result = Array<>::empty({x.shape(0), size, inner});
  parallel_for(x.shape(0), count * (2.0 + inner), [&](Index begin, Index end) {
    for (Index n = begin; n < end; ++n) {
      float *sums = result.data + n * size * inner, *values = x.data + n * length * inner;
      std::fill_n(sums, size * inner, 0.f);
      for (Index k = 0; k < count; ++k)
        add_to(sums + targets.data[k] * inner, values + sources.data[k] * inner, inner,
               weights.data[k]);
    }
  });
  return result;
}

}  // namespace minifw
