// Reading the rows of a matrix that an index names, and adding into them.
#pragma once

#include "array.h"
#include "matrix.h"
#include "parallel.h"

namespace minifw {

// It has no partial vectors, since the next row may be about to read what they would store.
MINIFW_INLINE void add_scaled(float* to, const float* from, float factor, Index count) {
  Index k = 0;
  for (; k + kLanes <= count; k += kLanes) store(to + k, load(to + k) + factor * load(from + k));
  for (; k < count; ++k) to[k] += factor * from[k];
}

// The rows lie anywhere, so each is asked for some time before it is copied.
inline py::object take_rows(py::handle source, py::handle index) {
  Array<> table(source);
  Array<Index> rows(index);
  if (!table.contiguous() || !table.ndim() || !rows.contiguous() ||
      rows.ndim() + table.ndim() > NPY_MAXDIMS)
    return declined();
  Index height = table.shape(0), width = table.size_from(1), count = rows.size();
  if (!std::all_of(rows.data, rows.data + count,
                   [=](Index row) { return 0 <= row && row < height; }))
    return declined();
  npy_intp shape[NPY_MAXDIMS];
  int ndim = 0;
  for (int axis = 0; axis < rows.ndim(); ++axis) shape[ndim++] = rows.shape(axis);
  for (int axis = 1; axis < table.ndim(); ++axis) shape[ndim++] = table.shape(axis);
  auto result = Array<>::empty(ndim, shape);
  {
    py::gil_scoped_release released;
    parallel_for(count, width + 16, [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        prefetch({table.data + rows.data[std::min(k + 8, end - 1)] * width, 0, 1}, 1,
                 std::min<Index>(width, 128));
        std::memcpy(result.data + k * width, table.data + rows.data[k] * width,
                    width * sizeof(float));
      }
    });
  }
  return result.object();
}

// Each task has a range of the target's rows, and goes through the whole index for them. So no two
// meet, and a row's values are added in their order.
inline void add_rows(py::handle target, py::handle index, py::handle values) {
  Array<> sums = writable_array(target), terms(values);
  Array<Index> rows(index);
  require(sums.contiguous() && sums.ndim() == 2 && rows.contiguous() &&
              terms.is_matrix_of(rows.size(), sums.shape(1)),
          "add_rows: shapes do not match");
  Index height = sums.shape(0), width = sums.shape(1), count = rows.size();
  require(std::all_of(rows.data, rows.data + count,
                      [=](Index row) { return -height <= row && row < height; }),
          "add_rows: an index is out of range");
  Index tasks = width < kLanes ? 1 : threads_for(double(count) * width);
  py::gil_scoped_release released;
  run_tasks(tasks, tasks, [&](Index task) {
    Index first = height * task / tasks, end = height * (task + 1) / tasks;
    for (Index k = 0; k < count; ++k) {
      Index row = rows.data[k] + (rows.data[k] < 0 ? height : 0);
      if (row < first || row >= end) continue;
      add_scaled(sums.data + row * width, terms.data + k * width, 1, width);
    }
  });
}

// result[n][targets[k]] += weights[k] * x[n][sources[k]], for arrays [outer, size, inner], from
// zero.
inline py::object sparse_product(py::handle input, py::handle target_index, py::handle source_index,
                                 py::handle factors, Index size) {
  Array<> given(input), weights(factors);
  Array<Index> targets(target_index), sources(source_index);
  if (!given || given.ndim() != 3 || !weights.contiguous()) return declined();
  Index count = weights.size(), length = given.shape(1), inner = given.shape(2);
  auto within = [=](const Array<Index>& index, Index end) {
    return index.is_vector_of(count) &&
           std::all_of(index.data, index.data + count, [=](Index k) { return 0 <= k && k < end; });
  };
  require(within(targets, size) && within(sources, length),
          "sparse_product: an index is out of range");
  Array<> x = given.as_contiguous(), result = Array<>::empty({x.shape(0), size, inner});
  {
    py::gil_scoped_release released;
    parallel_for(x.shape(0), count * (2.0 + inner), [&](Index begin, Index end) {
      for (Index n = begin; n < end; ++n) {
        float *sums = result.data + n * size * inner, *values = x.data + n * length * inner;
        std::fill_n(sums, size * inner, 0.f);
        for (Index k = 0; k < count; ++k)
          add_scaled(sums + targets.data[k] * inner, values + sources.data[k] * inner,
                     weights.data[k], inner);
      }
    });
  }
  return result.object();
}

}  // namespace minifw
