// Rectangles of an image with a channel in each lane, so that each pixel is one vector.
//
// All lanes then meet the edges together, and any size, stride and layout takes the same path.
#pragma once

#include "window.h"

namespace minifw {

// The most pixels that a task turns at once, and the most places that it takes of a row.
constexpr Index kMostPixels = 1 << 16, kMostColumns = 2048;

// How many places of each of `rows` rows can be taken at once; 0 if the window is too large.
inline Index places_that_fit(const Slide& y, const Slide& x, Index rows) {
  Index room = kMostPixels / ((rows - 1) * y.stride + y.span()) - x.span();
  return room < 0 ? 0 : std::min(kMostColumns, room / x.stride + 1);
}

// Rows `top`, `top + step`, ... of the channels from `channel` on. It may reach beyond the image.
struct Region {
  Index image, channel, lanes, top, height, step, left, width;

  // The pixels under the windows of these places, in rows of that width.
  Region under(const Slide& y, Index from, Index columns) const {
    return {image, channel, lanes,  y.start(top), (height - 1) * y.stride + y.span(),
            1,     from,    columns};
  }

  // Calls body(pixels in the image, pixels of the region, count) for each row that is in both.
  template <class T, class Body>
  MINIFW_INLINE void for_each_row(const Images<T>& images, Vector<T>* pixels,
                                  const Body& body) const {
    Index first = std::max<Index>(left, 0), count = std::min(images.width, left + width) - first;
    for (Index i = 0, y = top; count > 0 && i < height; ++i, y += step) {
      if (y < 0 || y >= images.height) continue;
      Matrix<T> theirs = images.pixels(image, channel, y).from(first, 0);
      if (images.column_stride == 1 && channel + lanes + kLanes <= images.channels)
        prefetch(theirs.from(0, lanes).transposed(), kLanes, count);
      body(theirs, Matrix<T>{(T*)(pixels + i * width + first - left), kLanes, 1}, count);
    }
  }

  // What lies outside the image, and the spare lanes, get zeros.
  void read(const Images<>& images, Floats* pixels) const {
    Index before = std::clamp<Index>(-left, 0, width),
          end = std::clamp(images.width - left, before, width);
    for (Index i = 0, y = top; i < height; ++i, y += step) {
      bool whole = y < 0 || y >= images.height || lanes < kLanes;
      for (Index x = 0; x < (whole ? end : before); ++x) pixels[i * width + x] = Floats{};
      for (Index x = end; x < width; ++x) pixels[i * width + x] = Floats{};
    }
    for_each_row(images, pixels, [&](Matrix<> theirs, Matrix<> ours, Index count) MINIFW_INLINED {
      copy_matrix(theirs, ours, count, lanes);
    });
  }

  template <class T> void write(const Images<T>& images, Vector<T>* pixels) const {
    for_each_row(images, pixels, [&](Matrix<T> theirs, Matrix<T> ours, Index count) MINIFW_INLINED {
      copy_matrix(ours, theirs, count, lanes);
    });
  }
};

}  // namespace minifw
