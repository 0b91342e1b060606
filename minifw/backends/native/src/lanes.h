// Scanning, ranking and searching the lanes along one axis.
//
// An array is taken as [outer, size, inner]. Where `inner` is 1 a lane lies together; else
// neighbouring lanes are worked on side by side.
#pragma once

#include "parallel.h"

namespace minifw {

template <class T> struct Lanes {
  Array<T> x;
  int axis;
  Index outer = 0, size = 0, inner = 0;

  Lanes(py::handle input, int axis) : x(input), axis(axis) {
    if (!x || axis < 0 || axis >= x.ndim() || !x.size() || x.shape(axis) > INT32_MAX) return;
    x = x.as_contiguous();
    size = x.shape(axis), inner = x.size_from(axis + 1), outer = x.size() / size / inner;
  }

  // A new array whose lanes have that length.
  template <class R> Array<R> result(Index length) const {
    npy_intp shape[NPY_MAXDIMS];
    for (int k = 0; k < x.ndim(); ++k) shape[k] = k == axis ? length : x.shape(k);
    return Array<R>::empty(x.ndim(), shape);
  }

  // Calls body(n, first, count) for the lanes [n, :, first : first + count].
  template <class Body> void side_by_side(Index most, const Body& body) const {
    Index groups = ceil_div(inner, most);
    parallel_for(outer * groups, double(size) * inner / groups, [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        body(k / groups, k % groups * most, std::min(most, inner - k % groups * most));
      }
    });
  }
};

// Running sums or products, kept in double.
template <class T, class Combine> py::object scan(const Lanes<T>& lanes, double start, Combine op) {
  auto result = lanes.template result<T>(lanes.size);
  Index size = lanes.size, inner = lanes.inner;
  if (inner == 1) {
    // Four lanes at a time, since one would wait for each addition.
    parallel_for(ceil_div(lanes.outer, 4), 4.0 * size, [&](Index begin, Index end) {
      for (Index n = 4 * begin; n < 4 * end; n += 4) {
        double carried[] = {start, start, start, start};
        for (Index i = 0, count = lanes.outer - n; i < size; ++i) {
          MINIFW_UNROLL for (Index k = 0; k < 4; ++k) {
            Index at = (n + k) * size + i;
            if (k < count) result.data[at] = carried[k] = op(carried[k], lanes.x.data[at]);
          }
        }
      }
    });
  } else {
    lanes.side_by_side(512, [&](Index n, Index first, Index count) {
      double carried[512];
      std::fill_n(carried, count, start);
      for (Index at = n * size * inner + first; at < (n + 1) * size * inner; at += inner) {
        for (Index k = 0; k < count; ++k) {
          result.data[at + k] = carried[k] = op(carried[k], lanes.x.data[at + k]);
        }
      }
    });
  }
  return result;
}

inline py::object running(py::handle input, const std::string& method, int axis) {
  if (Lanes<float> lanes(input, axis); lanes.size) {
    return method == "cumsum" ? scan(lanes, -0.0, std::plus<double>())
                              : scan(lanes, 1, std::multiplies<double>());
  }
  Lanes<double> lanes(input, axis);
  return lanes.size && method == "cumsum" ? scan(lanes, -0.0, std::plus<double>()) : declined();
}

// Integers in the order of the values, or with `flip` all ones in the reverse order. Both zeros
// have one key, and so has every NaN.
MINIFW_INLINE Ints sort_keys(Floats x, int flip, int key_of_nan) {
  Ints sign = (Ints)x >> 31, key = (((Ints)x & INT32_MAX) ^ sign) - sign;
  return x != x ? splat(key_of_nan) : key ^ flip;
}

// A key above a position, so that ties stay in their order.
MINIFW_INLINE Index entry(std::int32_t key, Index position) {
  return key * (Index{1} << 32) + position;
}

// Leaves the first `count` entries of a lane in order. `entries` has room for twice the lane.
inline void rank_lane(const std::int32_t* keys, Index size, Index count, Index* entries) {
  bool selects = 24 * count < size;
  for (Index i = 0; i < (selects ? count : size); ++i) entries[i] = entry(keys[i], i);
  if (selects) {  // a heap of the best so far, which few vectors have anything to add to
    std::make_heap(entries, entries + count);
    for_each_vector(count, size, [&](Index start, Index n) {
      if (!any_lane(load(keys + start, n) < std::int32_t(entries[0] >> 32))) return;
      for (Index i = start; i < start + n; ++i) {
        if (entry(keys[i], i) > entries[0]) continue;
        std::pop_heap(entries, entries + count);
        entries[count - 1] = entry(keys[i], i);
        std::push_heap(entries, entries + count);
      }
    });
    return std::sort_heap(entries, entries + count);
  }
  if (size <= 96) {  // an entry's rank is the number of those before it
    for (Index i = 0; i < size; ++i) {
      Ints before{};
      for_each_vector(0, size, [&](Index k, Index n) {
        Ints others = load(keys + k, n);
        before -=
            ((others < keys[i]) | ((others == keys[i]) & lanes_below(i - k))) & lanes_below(n);
      });
      entries[sum_lanes<std::int32_t>(before)] = entry(keys[i], i);
    }
    return;
  }
  auto digit = [](Index entry, int k) { return (entry >> (32 + 8 * k) & 255) ^ (k == 3) << 7; };
  std::uint32_t starts[4][256] = {};  // a radix sort, from the key's lowest byte
  for (Index i = 0; i < size; ++i) {
    MINIFW_UNROLL for (int k = 0; k < 4; ++k)++ starts[k][digit(entries[i], k)];
  }
  MINIFW_UNROLL for (int k = 0; k < 4; ++k) {
    Index *from = entries + k % 2 * size, *to = entries + (k + 1) % 2 * size;
    std::uint32_t sum = 0;
    for (std::uint32_t& start : starts[k]) sum += std::exchange(start, sum);
    for (Index i = 0; i < size; ++i) to[starts[k][digit(from[i], k)]++] = from[i];
  }
}

inline py::object first_in_order(py::handle input, int axis, bool descending, Index count) {
  Lanes<float> lanes(input, axis);
  Index size = lanes.size, inner = lanes.inner;
  if (count < 1 || count > size) return declined();
  auto result = lanes.result<Index>(count);
  parallel_for(lanes.outer * inner, 4.0 * size, [&](Index begin, Index end) {
    Scratch<float> gathered(inner > 1 ? size : 0);
    Scratch<std::int32_t> keys(size);
    Scratch<Index> entries(24 * count < size ? count : 2 * size);
    for (Index lane = begin; lane < end; ++lane) {
      Index n = lane / inner, column = lane % inner;
      const float* values = lanes.x.data + n * size * inner + column;
      for (Index i = 0; inner > 1 && i < size; ++i) gathered[i] = values[i * inner];
      if (inner > 1) values = gathered;
      for_each_vector(0, size, [=, to = +keys, flip = -int(descending)](Index k, Index n) {
        store(to + k, sort_keys(load(values + k, n), flip, INT32_MAX ^ flip), n);
      });
      rank_lane(keys, size, count, entries);
      for (Index i = 0; i < count; ++i) {
        result.data[(n * count + i) * inner + column] = entries[i] & INT32_MAX;
      }
    }
  });
  return result;
}

// The position of each lane's first extreme, or of its first NaN. NumPy is as fast for long lanes
// that lie together.
inline py::object extreme_positions(Array<> input, int axis, bool largest) {
  if (!input.contiguous()) return declined();
  Lanes<float> lanes(input, axis);
  Index size = lanes.size, inner = lanes.inner;
  if (inner <= 1) return declined();
  auto result = lanes.result<Index>(1);
  lanes.side_by_side(1024, [&](Index n, Index first, Index count) {
    std::int32_t best[1024], positions[1024];
    std::fill_n(best, round_up(count, kLanes), INT32_MAX);
    std::fill_n(positions, round_up(count, kLanes), 0);
    for (std::int32_t i = 0, flip = -int(largest); i < size; ++i) {
      const float* row = lanes.x.data + (n * size + i) * inner + first;
      for_each_vector(0, count, [&](Index k, Index width) MINIFW_INLINED {
        Ints keys = sort_keys(load(row + k, width), flip, INT32_MIN), known = load(best + k);
        store(positions + k, keys < known ? splat(i) : load(positions + k));
        store(best + k, keys < known ? keys : known);
      });
    }
    std::copy_n(positions, count, result.data + n * inner + first);
  });
  return result;
}

}  // namespace minifw
