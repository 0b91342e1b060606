// A window that slides over batches of images, for convolution and pooling.
#pragma once

#include "array.h"
#include "matrix.h"

namespace minifw {

// The fields of Python's Window (size, stride, dilation, before, after), each as (height, width).
using WindowFields = std::array<std::array<Index, 2>, 5>;

// The window along one axis. At place p, tap t meets the input at p * stride + t * dilation -
// before.
struct Slide {
  Index input, output, taps, stride, dilation, before;

  Slide(const WindowFields& window, int axis, Index input_size, Index output_size)
      : input(input_size),
        output(output_size),
        taps(window[0][axis]),
        stride(window[1][axis]),
        dilation(window[2][axis]),
        before(window[3][axis]) {
    Index after = window[4][axis];
    require(taps > 0 && stride > 0 && dilation > 0 && before >= 0 && after >= 0, "invalid window");
    Index room = input + before + after - dilation * (taps - 1);
    require(room > 0 && output == ceil_div(room, stride), "the output does not fit the window");
  }

  Index span() const { return dilation * (taps - 1) + 1; }
  Index start(Index place) const { return place * stride - before; }

  // The first input position under the window at a place, and the end of those inside the input.
  std::pair<Index, Index> covered(Index place) const {
    Index first = start(place), end = std::min(input, first + span());
    return {first < 0 ? first + round_up(-first, dilation) : first, end};
  }
};

using Shape = std::array<Index, 4>;

// An array [batch, channel, height, width] with any strides.
template <class T = float> struct Images {
  T* data;
  Index count, channels, height, width, image_stride, channel_stride, row_stride, column_stride;

  Images(const Array<T>& array) : data(array.data) {
    require(array && array.ndim() == 4, "expected a 4-D array of the kernel's dtype");
    count = array.shape(0), channels = array.shape(1);
    height = array.shape(2), width = array.shape(3);
    image_stride = array.stride(0), channel_stride = array.stride(1);
    row_stride = array.stride(2), column_stride = array.stride(3);
  }

  Shape shape() const { return {count, channels, height, width}; }
  T* row(Index image, Index channel, Index y) const {
    return data + image * image_stride + channel * channel_stride + y * row_stride;
  }
  Matrix<T> plane(Index image, Index channel) const {
    return {row(image, channel, 0), row_stride, column_stride};
  }
  // That row as [column][channel], from that channel on.
  Matrix<T> pixels(Index image, Index channel, Index y) const {
    return {row(image, channel, y), column_stride, channel_stride};
  }
};

// The three arrays of a convolution, checked against each other.
template <class T> struct GeometryOf {
  Images<T> input, output;
  T* weight;
  Index groups, ins, outs;  // the channels are those of one group
  Slide y, x;
  bool turned = false;

  GeometryOf(const Array<T>& images, const Array<T>& weights, const Array<T>& results,
             const WindowFields& window, Index groups)
      : input(images),
        output(results),
        weight(weights.data),
        groups(groups),
        y(window, 0, input.height, output.height),
        x(window, 1, input.width, output.width) {
    Images<T> filters(weights);
    ins = filters.channels, outs = groups > 0 ? filters.count / groups : 0;
    require(weights.contiguous() && weights.size() && images.size() &&
                input.count == output.count && input.channels == ins * groups &&
                output.channels == outs * groups &&
                filters.shape() == Shape{output.channels, ins, y.taps, x.taps},
            "convolution: shapes do not match");
  }

  // With a stride of 1, the input's gradient is this convolution of the output's, by turned
  // filters.
  GeometryOf reversed() const {
    GeometryOf other = *this;
    std::swap(other.input, other.output), std::swap(other.ins, other.outs);
    for (Slide* slide : {&other.y, &other.x}) {
      std::swap(slide->input, slide->output);
      slide->before = slide->span() - 1 - slide->before;
    }
    other.turned = true;
    return other;
  }
  Index weight_size() const { return groups * outs * ins * y.taps * x.taps; }
  bool has_unit_stride() const { return y.stride == 1 && x.stride == 1; }

  // Calls body(part, is the first) for each *segment* of `step` columns of places, with the input
  // under them. A kernel's scratch space holds whole rows, so a long one has to be cut up.
  template <class Body> void for_each_segment(Index step, const Body& body) const {
    for (Index first = 0; first < x.output; first += step) {
      Index end = std::min(first + step, x.output);
      body(columns(first, end, x.start(first), x.start(end - 1) + x.span()), first == 0);
    }
  }

  // Like that, for segments of the input that do not overlap, with all the places that meet them.
  template <class Body> void for_each_input_segment(Index step, const Body& body) const {
    for (Index first = 0; first < x.output; first += step) {
      Index end = std::min(first + step, x.output), earlier = (x.span() - 1) / x.stride;
      GeometryOf part = columns(std::max<Index>(first - earlier, 0), end, x.start(first),
                                end < x.output ? x.start(end) : x.input);
      if (part.x.input) body(part);
    }
  }

 private:
  // The places [first, end) of each row, and what there is of the input's columns [left, right).
  GeometryOf columns(Index first, Index end, Index left, Index right) const {
    GeometryOf part = *this;
    left = std::clamp<Index>(left, 0, x.input), right = std::clamp(right, left, x.input);
    part.input.data += left * input.column_stride, part.output.data += first * output.column_stride;
    part.x.input = part.input.width = right - left;
    part.x.output = part.output.width = end - first;
    part.x.before = right > left ? left - x.start(first) : 0;
    return part;
  }
};
using Geometry = GeometryOf<float>;

// The leaky ReLU that a convolution may end in. A slope of zero gives zero for -inf too.
MINIFW_INLINE Floats rectified(Floats sum, float slope) {
  return sum < 0.f ? (slope == 0 ? Floats{} : sum * slope) : sum;
}

}  // namespace minifw
