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

template <class T = float> Array<T> writable_array(py::handle object) {
  Array<T> array(object);
  require(array.writable() && array.dense(), "the result must be a dense, writable array");
  return array;
}

}  // namespace minifw
