// Pooling to a given size, for volumes [batch, channel, depth, height, width] of any layout.
//
// Bins may overlap and differ in width (see ops/nn/adaptive_pooling.py), so this goes bin by bin.
#pragma once

#include <vector>

#include "array.h"
#include "parallel.h"

namespace minifw {

class Bins {
 public:
  Bins(const Array<>& input, const Array<>& output) : input_(input), output_(output) {
    require(std::equal(input_.size, input_.size + 2, output_.size), "bins: shapes do not match");
    for (int axis = 0; axis < 3; ++axis) {
      for (Index k = 0, length = input_.size[2 + axis], count = output_.size[2 + axis]; k < count;
           ++k) {
        runs_[axis].push_back({k * length / count, ceil_div((k + 1) * length, count)});
      }
    }
    cost_ = 4.0 * (input.size_from(2) + 4 * output.size_from(2));
  }

  void means() const {
    for_each_bin([&](const Bin& bin) {
      double sum = 0;
      for_each_element(bin, [&](float& value, Index) { sum += value; });
      *bin.result = sum / bin.size();
    });
  }

  // The gradient of `means`, into zeros.
  void spread() const {
    for_each_bin([&](const Bin& bin) {
      float share = *bin.result / bin.size();
      for_each_element(bin, [=](float& value, Index) { value += share; });
    });
  }

  // The flat positions are those of the first maximum, or of a NaN.
  void maxima(Index* positions) const {
    for_each_bin([&](const Bin& bin) {
      float best = -__builtin_inff();
      Index place = -1;
      for_each_element(bin, [&](float& value, Index position) {
        if (value > best || value != value || place < 0) best = value, place = position;
      });
      *bin.result = best, positions[bin.number] = place;
    });
  }

 private:
  struct Volumes {
    float* data;
    Index size[5], stride[5];

    explicit Volumes(const Array<>& array) : data(array.data) {
      require(array && array.ndim() == 5 && array.size(), "expected volumes of float32");
      for (int axis = 0; axis < 5; ++axis)
        size[axis] = array.shape(axis), stride[axis] = array.stride(axis);
    }
    float* plane(Index k) const { return data + k / size[1] * stride[0] + k % size[1] * stride[1]; }
    Index offset(Index z, Index y, Index x) const {
      return z * stride[2] + y * stride[3] + x * stride[4];
    }
  };
  struct Run {
    Index first, end;
  };
  struct Bin {
    float *plane, *result;
    Index number;  // in row-major order
    Run z, y, x;
    Index size() const { return (z.end - z.first) * (y.end - y.first) * (x.end - x.first); }
  };

  template <class Body> void for_each_bin(const Body& body) const {
    const Index *counts = output_.size + 2, each = counts[0] * counts[1] * counts[2];
    py::gil_scoped_release released;
    parallel_for(input_.size[0] * input_.size[1], cost_, [&](Index begin, Index end) {
      for (Index k = begin, number = begin * each; k < end; ++k) {
        float *plane = input_.plane(k), *results = output_.plane(k);
        for (Index z = 0; z < counts[0]; ++z) {
          for (Index y = 0; y < counts[1]; ++y) {
            for (Index x = 0; x < counts[2]; ++x) {
              body(Bin{plane, results + output_.offset(z, y, x), number++, runs_[0][z], runs_[1][y],
                       runs_[2][x]});
            }
          }
        }
      }
    });
  }

  // Calls body(element, its flat position in the channel).
  template <class Body> void for_each_element(const Bin& bin, const Body& body) const {
    for (Index z = bin.z.first; z < bin.z.end; ++z) {
      for (Index y = bin.y.first; y < bin.y.end; ++y) {
        float* row = bin.plane + input_.offset(z, y, 0);
        Index start = (z * input_.size[3] + y) * input_.size[4];
        for (Index x = bin.x.first; x < bin.x.end; ++x) body(row[x * input_.stride[4]], start + x);
      }
    }
  }

  Volumes input_, output_;
  std::vector<Run> runs_[3];  // of each axis's bins
  double cost_;               // of one channel
};

inline void bin_means(py::handle x, py::handle result) {
  Bins(Array<>(x), writable_array(result)).means();
}

inline void spread_over_bins(py::handle zeros, py::handle grad) {
  Bins(writable_array(zeros), Array<>(grad)).spread();
}

inline void bin_maxima(py::handle x, py::handle result, py::handle positions) {
  Array<> maxima = writable_array(result);
  Array<Index> chosen = writable_array<Index>(positions);
  require(chosen.contiguous() && chosen.size() == maxima.size(), "bins: shapes do not match");
  Bins(Array<>(x), maxima).maxima(chosen.data);
}

}  // namespace minifw
