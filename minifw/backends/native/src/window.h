// A window that slides over batches of images, for convolution and pooling.
#pragma once

#include <pybind11/stl.h>

#include <array>

#include "array.h"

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
};

// An array [batch, channel, height, width] with any strides.
template <class T = float> struct Images {
  T* data;
  Index count, channels, height, width, image_stride, channel_stride, row_stride, column_stride;

  explicit Images(const Array<T>& array) : data(array.data) {
    require(array && array.ndim() == 4, "expected a 4-D array of the kernel's dtype");
    count = array.shape(0), channels = array.shape(1), height = array.shape(2),
    width = array.shape(3);
    image_stride = array.stride(0), channel_stride = array.stride(1);
    row_stride = array.stride(2), column_stride = array.stride(3);
  }

  T* row(Index image, Index channel, Index y) const {
    return data + image * image_stride + channel * channel_stride + y * row_stride;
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
                output.channels == outs * groups && filters.count == output.channels &&
                filters.height == y.taps && filters.width == x.taps,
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
  bool has_unit_stride() const { return y.stride == 1 && x.stride == 1; }
};
using Geometry = GeometryOf<float>;

// The leaky ReLU that a convolution may end in. A slope of zero gives zero for -inf too.
MINIFW_INLINE Floats rectified(Floats sum, float slope) {
  return sum < 0.f ? (slope == 0 ? Floats{} : sum * slope) : sum;
}

}  // namespace minifw
