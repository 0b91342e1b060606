// Adding rows of values into the rows of a matrix that an index names.
#pragma once

#include "array.h"
#include "parallel.h"

namespace minifw {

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
