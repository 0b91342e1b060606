// Depthwise convolution with windows too large for depthwise.h, as in pooling to a few bins.
//
// It goes place by place and reads the images where they lie. The lanes take a row's taps.
#pragma once

#include "parallel.h"
#include "window.h"

namespace minifw {

class LargeWindows {
 public:
  explicit LargeWindows(const Geometry& geometry)
      : g_(geometry),
        taps_(g_.y.taps * g_.x.taps),
        places_(g_.y.output * g_.x.output),
        step_(g_.x.dilation * g_.input.column_stride) {}

  void forward(const float* bias, float slope) const {
    parallel_for(g_.input.count * g_.groups * places_, taps_, [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        Index plane = k / places_, channel = plane % g_.groups;
        double sum = bias ? bias[channel] : 0;
        for_each_row(plane, k % places_, [&](const float* pixels, Index tap, Index count) {
          const float* weights = g_.weight + channel * taps_ + tap;
          sum += sum_of(count, [=](Index at, Index n) MINIFW_INLINED {
            return load(weights + at, n) * load_spaced(pixels + at * step_, step_, n);
          });
        });
        output(plane, k % places_) = rectified(splat(float(sum)), slope)[0];
      }
    });
  }

  void input_gradient() const {
    const Images<>& input = g_.input;
    parallel_for(input.count * g_.groups, double(places_) * taps_, [&](Index begin, Index end) {
      for (Index plane = begin; plane < end; ++plane) {
        float zero = 0;
        copy_matrix({&zero, 0, 0}, input.plane(plane / g_.groups, plane % g_.groups), input.height,
                    input.width);
        const float* weights = g_.weight + plane % g_.groups * taps_;
        for (Index place = 0; place < places_; ++place) {
          for_each_row(plane, place, [&](float* pixels, Index tap, Index count) {
            add_multiple(pixels, step_, weights + tap, 1, output(plane, place), count);
          });
        }
      }
    });
  }

  // Short runs of places are added in float and the runs in double, so that sums do not drift.
  void weight_gradient() const {
    constexpr Index kRun = 256;
    Index terms = g_.input.count * places_;
    parallel_for(g_.groups, double(terms) * taps_, [&](Index begin, Index end) {
      for (Index channel = begin; channel < end; ++channel) {
        float* sums = g_.weight + channel * taps_;
        Scratch<double> totals(taps_, true);
        for (Index run = 0; run < terms; run += kRun) {
          std::fill_n(sums, taps_, 0.f);
          for (Index k = run; k < std::min(terms, run + kRun); ++k) {
            Index plane = k / places_ * g_.groups + channel;
            for_each_row(plane, k % places_, [&](const float* pixels, Index tap, Index count) {
              add_multiple(sums + tap, 1, pixels, step_, output(plane, k % places_), count);
            });
          }
          for (Index tap = 0; tap < taps_; ++tap) totals[tap] += sums[tap];
        }
        std::copy_n(+totals, taps_, sums);
      }
    });
  }

 private:
  static MINIFW_INLINE Floats load_spaced(const float* source, Index step, Index count) {
    if (step == 1) return load(source, count);
    Floats vector{};
    for (Index lane = 0; lane < count; ++lane) vector[lane] = source[lane * step];
    return vector;
  }

  static void add_multiple(float* to, Index to_step, const float* from, Index from_step,
                           float factor, Index count) {
    if (to_step == 1 && from_step == 1) return add_to(to, from, count, factor);
    for (Index k = 0; k < count; ++k) to[k * to_step] += factor * from[k * from_step];
  }

  float& output(Index plane, Index place) const {
    Matrix<> sums = g_.output.plane(plane / g_.groups, plane % g_.groups);
    return sums.at(place / g_.x.output, place % g_.x.output);
  }

  // Calls body(pixels, first tap, count) for what is inside the input of each row of a window.
  template <class Body> void for_each_row(Index plane, Index place, const Body& body) const {
    const Slide &y = g_.y, &x = g_.x;
    auto [upper, lower] = y.covered(place / x.output);
    auto [left, right] = x.covered(place % x.output);
    Index tap = (upper - y.start(place / x.output)) / y.dilation * x.taps +
                (left - x.start(place % x.output)) / x.dilation;
    for (Index down = upper; down < lower && left < right; down += y.dilation, tap += x.taps) {
      float* row = g_.input.row(plane / g_.groups, plane % g_.groups, down);
      body(row + left * g_.input.column_stride, tap, ceil_div(right - left, x.dilation));
    }
  }

  const Geometry& g_;
  Index taps_, places_;  // of one channel
  Index step_;           // from one tap's pixel to the next one's
};

}  // namespace minifw
