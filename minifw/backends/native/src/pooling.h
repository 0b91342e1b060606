// 2-D max pooling and its gradient.
//
// The lanes take the channels (see pixels.h), so there is no branch on a value.
#pragma once

#include "memory.h"
#include "parallel.h"
#include "pixels.h"

namespace minifw {

// The first input position under the window at a place, and the end of those inside the input.
inline std::pair<Index, Index> covered(const Slide& slide, Index place) {
  Index first = slide.start(place), end = std::min(slide.input, first + slide.span());
  return {first < 0 ? first + round_up(-first, slide.dilation) : first, end};
}

// The maximum under the window at a place, and its flat position: the first, or a NaN's. Value and
// Position are both vectors, or both numbers. The pixels start at (top, left) of the image.
template <class Value, class Position>
MINIFW_INLINE void find_maximum(const Slide& down, const Slide& across, Index row, Index column,
                                Matrix<Value> pixels, Index top, Index left, Value& maximum,
                                Position& position) {
  auto [upper, lower] = covered(down, row);
  auto [first, end] = covered(across, column);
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
      const Region theirs{image,
                          channel,
                          lanes,
                          down.start(top),
                          (rows - 1) * down.stride + down.span(),
                          1,
                          std::max<Index>(across.start(left), 0),
                          width};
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
      const Matrix<> plane{input.row(image, channel, 0), input.row_stride, input.column_stride};
      find_maximum(down, across, row, column, plane, 0, 0,
                   output.row(image, channel, row)[column * output.column_stride],
                   chosen.row(image, channel, row)[column * chosen.column_stride]);
    }
  });
}

inline void max_pool(py::handle x, py::handle maxima, py::handle positions,
                     const WindowFields& window) {
  const Images<> input{Array<>(x)}, output(writable_array(maxima));
  const Images<std::int32_t> chosen(writable_array<std::int32_t>(positions));
  const Slide down(window, 0, input.height, output.height),
      across(window, 1, input.width, output.width);
  require(output.count == input.count && output.channels == input.channels &&
              chosen.count == input.count && chosen.channels == input.channels &&
              chosen.height == output.height && chosen.width == output.width &&
              input.height * input.width <= INT32_MAX,
          "max_pool: shapes do not match");
  py::gil_scoped_release released;
  auto pool = places_that_fit(down, across, 1) ? max_pool_in_bands : max_pool_by_places;
  pool(input, output, chosen, down, across);
}

inline void unpool(py::handle values, py::handle positions, py::handle result) {
  Array<> source(values), target = writable_array(result);
  Array<std::int32_t> chosen(positions);
  require(source.contiguous() && chosen.contiguous() && target.contiguous() && source.ndim() > 2 &&
              target.ndim() > 2 && source.shape(0) == target.shape(0) &&
              source.shape(1) == target.shape(1) && chosen.size() == source.size(),
          "unpool: shapes do not match");
  Index places = source.size_from(2), size = target.size_from(2);

  py::gil_scoped_release released;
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

}  // namespace minifw
