// Reading the rows of a matrix that an index names, and adding into them.
#pragma once

#include "array.h"
#include "matrix.h"
#include "parallel.h"

namespace minifw {

// The rows lie anywhere, so each is asked for some time before it is copied.
inline py::object take_rows(py::handle source, py::handle index) {
  Array<> table(source);
  Array<Index> rows(index);
  if (!table.contiguous() || !table.ndim() || !rows.contiguous() || rows.ndim() + table.ndim() > NPY_MAXDIMS) return declined();
  Index height = table.shape(0), width = table.size_from(1), count = rows.size();
  if (!std::all_of(rows.data, rows.data + count, [=](Index row) { return 0 <= row && row < height; })) return declined();
  npy_intp shape[NPY_MAXDIMS];
  int ndim = 0;
  for (int axis = 0; axis < rows.ndim(); ++axis) shape[ndim++] = rows.shape(axis);
  for (int axis = 1; axis < table.ndim(); ++axis) shape[ndim++] = table.shape(axis);
  auto result = Array<>::empty(ndim, shape);
  {
    py::gil_scoped_release released;
    parallel_for(count, width + 16, [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        prefetch({table.data + rows.data[std::min(k + 8, end - 1)] * width, 0, 1}, 1, std::min<Index>(width, 128));
        std::memcpy(result.data + k * width, table.data + rows.data[k] * width, width * sizeof(float));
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
              terms.is_matrix_of(rows.size(), sums.shape(1)), "add_rows: shapes do not match");
  Index height = sums.shape(0), width = sums.shape(1), count = rows.size();
  require(std::all_of(rows.data, rows.data + count, [=](Index row) { return -height <= row && row < height; }),
          "add_rows: an index is out of range");
  Index tasks = width < kLanes ? 1 : threads_for(double(count) * width);
  py::gil_scoped_release released;
  run_tasks(tasks, tasks, [&](Index task) {
    Index first = height * task / tasks, end = height * (task + 1) / tasks;
    for (Index k = 0; k < count; ++k) {
      Index row = rows.data[k] + (rows.data[k] < 0 ? height : 0);
      if (row < first || row >= end) continue;
      float *to = sums.data + row * width, *from = terms.data + k * width;
      Index j = 0;
      for (; j + kLanes <= width; j += kLanes) store(to + j, load(to + j) + load(from + j));
      for (; j < width; ++j) to[j] += from[j];
    }
  });
}

}  // namespace minifw
