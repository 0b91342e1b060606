// 2-D max pooling and its gradient, in which the lanes take the channels (see pixels.h), so that
// there is no branch on a value. And pooling to a given size, for volumes of any layout.
#pragma once

#include "parallel.h"
#include "pixels.h"

namespace minifw {

// The maximum under the window at a place, and its flat position: the first, or a NaN's. Value and
// Position are both vectors, or both numbers. The pixels start at (top, left) of the image.
template <class Value, class Position>
MINIFW_INLINE void find_maximum(const Slide& down, const Slide& across, Index row, Index column,
                                Matrix<Value> pixels, Index top, Index left, Value& maximum,
                                Position& position) {
  auto [upper, lower] = down.covered(row);
  auto [first, end] = across.covered(column);
  Value best = -__builtin_inff() - Value{};
  Position place =
      std::int32_t(upper < lower && first < end ? upper * across.input + first : 0) - Position{};
  for (Index y = upper; y < lower; y += down.dilation) {
    Index offset = (y - top) * pixels.row_stride + (first - left) * pixels.column_stride;
    for (Index start = y * across.input, at = start + first; at < start + end;
         at += across.dilation, offset += across.dilation * pixels.column_stride) {
      Value value = pixels.data[offset];
      auto wins = (value > best) | (value != value);
      best = wins ? value : best, place = wins ? std::int32_t(at) - Position{} : place;
    }
  }
  maximum = best, position = place;
}

// A task takes a band of rows, sized to stay in the L1 cache, or a segment of one row.
inline void max_pool_in_bands(Images<> input, Images<> output, Images<std::int32_t> chosen,
                              Slide down, Slide across) {
  Index columns = std::min(output.width, places_that_fit(down, across, 1));
  Index width = std::min(input.width, (columns - 1) * across.stride + across.span());
  Index band = std::clamp<Index>(16384 / kVectorBytes / (width * down.stride), 1, output.height);
  Index blocks = ceil_div(input.channels, kLanes), segments = ceil_div(output.width, columns),
        parts = ceil_div(output.height, band) * segments;
  double cost = 8.0 * band * columns * down.taps * across.taps;
  parallel_for(input.count * blocks * parts, cost, [=](Index begin, Index end) {
    Scratch<Floats> pixels(((band - 1) * down.stride + down.span()) * width), bests(band * columns);
    Scratch<Ints> places(band * columns);
    for (Index task = begin; task < end; ++task) {
      Index image = task / parts / blocks, channel = task / parts % blocks * kLanes,
            lanes = std::min<Index>(kLanes, input.channels - channel);
      Index top = task % parts / segments * band, rows = std::min(band, output.height - top);
      Index left = task % segments * columns, count = std::min(columns, output.width - left);
      const Region ours{image, channel, lanes, top, rows, 1, left, count};
      const Region theirs = ours.under(down, std::max<Index>(across.start(left), 0), width);
      theirs.read(input, pixels);
      for (Index row = top, k = 0; row < top + rows; ++row) {
        for (Index column = left; column < left + count; ++column, ++k) {
          find_maximum(down, across, row, column, Matrix<Floats>{pixels, width, 1}, theirs.top,
                       theirs.left, bests[k], places[k]);
        }
      }
      ours.write(output, +bests), ours.write(chosen, +places);
    }
  });
}

// For windows too large to be turned: it reads the images where they lie, element by element.
inline void max_pool_by_places(Images<> input, Images<> output, Images<std::int32_t> chosen,
                               Slide down, Slide across) {
  Index places = output.height * output.width, cost = 8 * down.taps * across.taps;
  parallel_for(input.count * input.channels * places, cost, [=](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      Index image = k / places / input.channels, channel = k / places % input.channels;
      Index row = k % places / output.width, column = k % output.width;
      find_maximum(down, across, row, column, input.plane(image, channel), 0, 0,
                   output.plane(image, channel).at(row, column),
                   chosen.plane(image, channel).at(row, column));
    }
  });
}

inline void max_pool(Array<> x, Result<> maxima, Result<std::int32_t> positions,
                     const WindowFields& window) {
  const Images<> input(x), output(maxima);
  const Images<std::int32_t> chosen(positions);
  const Slide down(window, 0, input.height, output.height),
      across(window, 1, input.width, output.width);
  require(output.shape() == Shape{input.count, input.channels, down.output, across.output} &&
              chosen.shape() == output.shape() && input.height * input.width <= INT32_MAX,
          "max_pool: shapes do not match");
  auto pool = places_that_fit(down, across, 1) ? max_pool_in_bands : max_pool_by_places;
  pool(input, output, chosen, down, across);
}

inline void unpool(Array<> source, Array<std::int32_t> chosen, Result<> target) {
  require(source.contiguous() && chosen.contiguous() && target.contiguous() && source.ndim() > 2 &&
              target.ndim() > 2 && source.shape(0) == target.shape(0) &&
              source.shape(1) == target.shape(1) && chosen.size() == source.size(),
          "unpool: shapes do not match");
  Index places = source.size_from(2), size = target.size_from(2);
  parallel_for(source.shape(0) * source.shape(1), size + places, [&](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      float* sums = target.data + plane * size;
      std::fill_n(sums, size, 0.f);
      for (Index k = plane * places; k < (plane + 1) * places; ++k) {
        require(chosen.data[k] >= 0 && chosen.data[k] < size, "unpool: a position is out of range");
        sums[chosen.data[k]] += source.data[k];
      }
    }
  });
}

// Bins may overlap and differ in width (see ops/nn/adaptive_pooling.py), so this goes bin by bin.
class Bins {
 public:
  Bins(const Array<>& input, const Array<>& output) : input_(input), output_(output) {
    require(std::equal(input_.size, input_.size + 2, output_.size), "bins: shapes do not match");
    for (int axis = 0; axis < 3; ++axis) {
      Index length = input_.size[2 + axis], count = output_.size[2 + axis];
      for (Index k = 0; k < count; ++k)
        runs_[axis].push_back({k * length / count, ceil_div((k + 1) * length, count)});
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

inline void bin_means(Array<> x, Result<> means) { Bins(x, means).means(); }
inline void spread_over_bins(Result<> zeros, Array<> grad) { Bins(zeros, grad).spread(); }
inline void bin_maxima(Array<> x, Result<> maxima, Result<Index> chosen) {
  require(chosen.contiguous() && chosen.size() == maxima.size(), "bins: shapes do not match");
  Bins(x, maxima).maxima(chosen.data);
}

}  // namespace minifw
