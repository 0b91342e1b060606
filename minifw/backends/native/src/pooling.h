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
  Index first = place * slide.stride - slide.before;
  Index end = std::min(slide.input, first + (slide.taps - 1) * slide.dilation + 1);
  return {first < 0 ? first + round_up(-first, slide.dilation) : first, end};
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
  // A task takes a band of rows, sized to stay in the L1 cache.
  Index band =
      std::clamp<Index>(16384 / kVectorBytes / (input.width * down.stride), 1, output.height);
  Index blocks = ceil_div(input.channels, kLanes), bands = ceil_div(output.height, band);

  py::gil_scoped_release released;
  parallel_for(
      input.count * blocks * bands, 8.0 * band * output.width * down.taps * across.taps,
      [=](Index begin, Index end) {
        Scratch<Floats> pixels((band * down.stride + down.span()) * input.width),
            bests(band * output.width);
        Scratch<Ints> places(band * output.width);
        for (Index task = begin; task < end; ++task) {
          Index channel = task / bands % blocks * kLanes, top = task % bands * band;
          const Region ours{task / bands / blocks,
                            channel,
                            std::min<Index>(kLanes, input.channels - channel),
                            top,
                            std::min(band, output.height - top),
                            1,
                            0,
                            output.width};
          const Region theirs{ours.image,
                              channel,
                              ours.lanes,
                              top * down.stride - down.before,
                              (ours.height - 1) * down.stride + down.span(),
                              1,
                              0,
                              input.width};
          theirs.read(input, pixels);
          for (Index row = 0, k = 0, origin = theirs.top * input.width; row < ours.height; ++row) {
            auto [upper, lower] = covered(down, top + row);
            for (Index column = 0; column < output.width; ++column, ++k) {
              auto [left, right] = covered(across, column);
              Floats best = splat(-__builtin_inff());
              Ints place = splat<std::int32_t>(
                  upper < lower && left < right ? upper * input.width + left : 0);
              for (Index y = upper * input.width; y < lower * input.width;
                   y += down.dilation * input.width) {
                for (Index at = y + left; at < y + right; at += across.dilation) {
                  Floats value = pixels[at - origin];
                  Ints wins = (value > best) | (value != value);
                  best = wins ? value : best, place = wins ? splat<std::int32_t>(at) : place;
                }
              }
              bests[k] = best, places[k] = place;
            }
          }
          ours.write(output, +bests), ours.write(chosen, +places);
        }
      });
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
