// 2-D max pooling and its gradient.
//
// Each lane of a vector takes a channel of its own. All lanes then meet the edges together, so any
// window and any layout take the same path, with no branch on a value.
#pragma once

#include "parallel.h"
#include "window.h"

namespace minifw {

// The first input position under the window at a place, and the end of those inside the input.
inline std::pair<Index, Index> covered(const Slide& slide, Index place) {
  Index first = place * slide.stride - slide.before;
  Index end = std::min(slide.input, first + (slide.taps - 1) * slide.dilation + 1);
  return {first < 0 ? first + round_up(-first, slide.dilation) : first, end};
}

template <std::size_t... Lane>
MINIFW_INLINE Floats gather(const float* const* sources, Index at, std::index_sequence<Lane...>) {
  return Floats{sources[Lane][at]...};
}

inline void max_pool(py::handle x, py::handle maxima, py::handle positions,
                     const WindowFields& window) {
  const Images<> input{Array<>(x)}, output(writable_array(maxima));
  Array<Index> chosen = writable_array<Index>(positions);
  const Slide down(window, 0, input.height, output.height),
      across(window, 1, input.width, output.width);
  Index planes = input.count * input.channels, places = output.height * output.width;
  require(output.count == input.count && output.channels == input.channels && chosen.contiguous() &&
              chosen.size() == planes * places && input.height * input.width <= INT32_MAX,
          "max_pool: shapes do not match");

  py::gil_scoped_release released;
  parallel_for(
      ceil_div(planes, kLanes), 2.0 * kLanes * places * down.taps * across.taps,
      [=, where = chosen.data](Index begin, Index end) {
        for (Index first = begin * kLanes; first < end * kLanes; first += kLanes) {
          const float* sources[kLanes];
          float* targets[kLanes];
          Index* indices[kLanes];
          for (int lane = 0; lane < kLanes; ++lane) {
            Index plane =
                std::min(first + lane, planes - 1);  // spare lanes repeat the last channel
            sources[lane] = input.row(plane / input.channels, plane % input.channels, 0);
            targets[lane] = output.row(plane / input.channels, plane % input.channels, 0);
            indices[lane] = where + plane * places;
          }
          for (Index row = 0; row < output.height; ++row) {
            auto [top, bottom] = covered(down, row);
            for (Index column = 0; column < output.width; ++column) {
              auto [left, right] = covered(across, column);
              Floats best = Floats{} - __builtin_inff();
              Ints position =
                  Ints{} +
                  std::int32_t(top < bottom && left < right ? top * input.width + left : 0);
              for (Index y = top; y < bottom; y += down.dilation) {
                for (Index k = left; k < right; k += across.dilation) {
                  Floats value = gather(sources, y * input.row_stride + k * input.column_stride,
                                        std::make_index_sequence<kLanes>());
                  Ints wins = (value > best) | (value != value);
                  best = wins ? value : best;
                  position = wins ? Ints{} + std::int32_t(y * input.width + k) : position;
                }
              }
#pragma GCC unroll 16
              for (int lane = 0; lane < kLanes; ++lane) {
                targets[lane][row * output.row_stride + column * output.column_stride] = best[lane];
                indices[lane][row * output.width + column] = position[lane];
              }
            }
          }
        }
      });
}

inline void unpool(py::handle values, py::handle positions, py::handle result) {
  Array<> source(values), target = writable_array(result);
  Array<Index> chosen(positions);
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
