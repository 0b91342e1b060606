// Convolution in which each channel has one filter of its own, and its two gradients.
//
// There is no sum over channels to make a matrix product of, so the lanes take the channels (see
// pixels.h). A task takes a band of rows of one image, sized to stay in the L1 cache.
#pragma once

#include "parallel.h"
#include "pixels.h"

namespace minifw {

class Depthwise {
 public:
  explicit Depthwise(const Geometry& geometry)
      : g_(geometry),
        taps_(g_.y.taps * g_.x.taps),
        blocks_(ceil_div(g_.groups, kLanes)),
        places_(round_up(g_.x.output, kAtOnce)),
        width_((places_ - 1) * g_.x.stride + g_.x.span()),
        band_(std::clamp<Index>(16384 / kVectorBytes / (width_ * g_.y.stride),
                                std::min(kLeastRows, g_.y.output), g_.y.output)),
        cost_(double(g_.y.output) * places_ * (4 + taps_)) {
    for (Index tap = 0; tap < taps_; ++tap) {
      offsets_.push_back(tap / g_.x.taps * g_.y.dilation * width_ +
                         tap % g_.x.taps * g_.x.dilation);
    }
    if (g_.turned) std::reverse(offsets_.begin(), offsets_.end());
  }

  // The places in a segment of a row, or 0 if this kernel's scratch space would be too large.
  static Index segment(const Geometry& g) {
    return places_that_fit(g.y, g.x, std::min(kLeastRows, g.y.output)) / kAtOnce * kAtOnce;
  }

  void forward(const float* bias, float slope) const {
    auto convolve = [&](Region band, const Floats* weights, Floats* pixels, Floats* sums) {
      input_of(band).read(g_.input, pixels);
      Floats added = bias ? load(bias + band.channel, band.lanes) : Floats{};
      const Index* offsets = offsets_.data();
      for (Index i = 0, step = g_.x.stride, taps = taps_; i < band.height; ++i) {
        for (Index x = 0; x < places_; x += kAtOnce) {
          const Floats* corner = pixels + i * g_.y.stride * width_ + x * step;
          Floats own[kAtOnce] = {};
          for (Index tap = 0; tap < taps; ++tap) {
            MINIFW_UNROLL for (Index k = 0; k < kAtOnce; ++k) own[k] +=
                weights[tap] * corner[offsets[tap] + k * step];
          }
          MINIFW_UNROLL for (Index k = 0; k < kAtOnce; ++k) {
            sums[i * places_ + x + k] =
                slope == 1 ? own[k] + added : rectified(own[k] + added, slope);
          }
        }
      }
      band.write(g_.output, sums);
    };
    for_each_band(g_.y.output, band_, convolve);
  }

  // Each row of the input collects from the rows of places whose windows meet it.
  void input_gradient() const {
    const Slide &y = g_.y, &x = g_.x;
    auto collect = [&](Region band, const Floats* weights, Floats* pixels, Floats* grads) {
      Region places = band;
      places.top = ceil_div(std::max<Index>(band.top + y.before - y.span() + 1, 0), y.stride);
      places.height =
          std::min(y.output, (band.top + band.height - 1 + y.before) / y.stride + 1) - places.top;
      places.read(g_.output, grads);
      band.left = -x.before, band.width = std::max(width_, x.before + x.input);
      std::fill_n(pixels, band.height * band.width, Floats{});
      for (Index i = 0; i < places.height; ++i) {
        for (Index down = 0; down < y.taps; ++down) {
          Index row = (places.top + i) * y.stride + down * y.dilation - y.before - band.top;
          for (Index across = 0; 0 <= row && row < band.height && across < x.taps; ++across) {
            Floats *to = pixels + row * band.width + across * x.dilation,
                   weight = weights[down * x.taps + across];
            const Floats* from = grads + i * places_;
            for (Index k = 0, step = x.stride, count = x.output; k < count; ++k)
              to[k * step] += weight * from[k];
          }
        }
      }
      band.write(g_.input, pixels);
    };
    for_each_band(y.input, band_ * y.stride, collect);
  }

  // Each thread sums a fixed share of the images' blocks, and the shares are added in order.
  void weight_gradient() const {
    Index items = g_.input.count * blocks_, shares = std::min(items, threads_for(items * cost_));
    Scratch<Floats> totals(shares * blocks_ * taps_, true);
    run_tasks(shares, shares, [&](Index share) {
      Scratch<Floats> pixels(pixel_count()), grads(pixel_count());
      for (Index item = items * share / shares; item < items * (share + 1) / shares; ++item) {
        Floats* sums = totals + (share * blocks_ + item % blocks_) * taps_;
        for (Index top = 0; top < g_.y.output; top += band_) {
          Region band =
              band_at(item / blocks_, item % blocks_, top, std::min(band_, g_.y.output - top));
          input_of(band).read(g_.input, pixels), band.read(g_.output, grads);
          for (Index tap = 0; tap < taps_; ++tap)
            sums[tap] += correlation(pixels + offsets_[tap], grads, band.height);
        }
      }
    });
    for (Index block = 0; block < blocks_; ++block) {
      Floats* sums = totals + block * taps_;
      for (Index k = taps_; k < shares * taps_; ++k)
        sums[k % taps_] += sums[k / taps_ * blocks_ * taps_ + k % taps_];
      Region band = band_at(0, block, 0, 0);
      copy_matrix({reinterpret_cast<float*>(sums), kLanes, 1}, filters_of(band), taps_, band.lanes);
    }
  }

 private:
  static constexpr Index kAtOnce = 8;  // places, whose sums do not wait for each other
  static constexpr Index kLeastRows = 4;

  Region band_at(Index image, Index block, Index top, Index height) const {
    Index lanes = std::min<Index>(kLanes, g_.groups - block * kLanes);
    return {image, block * kLanes, lanes, top, height, 1, 0, places_};
  }
  Region input_of(const Region& band) const { return band.under(g_.y, -g_.x.before, width_); }
  Matrix<> filters_of(const Region& band) const {
    return {g_.weight + band.channel * taps_, 1, taps_};
  }
  Index pixel_count() const {
    return (band_ * g_.y.stride + g_.y.span()) * std::max(width_, g_.x.before + g_.x.input);
  }

  // Calls body(band, weights, two buffers) for each band of `step` rows.
  template <class Body> void for_each_band(Index rows, Index step, const Body& body) const {
    Index bands = ceil_div(rows, step);
    parallel_for(g_.input.count * blocks_ * bands, cost_ / bands, [&](Index begin, Index end) {
      Scratch<Floats> weights(taps_, true), pixels(pixel_count()), others(pixel_count());
      for (Index k = begin; k < end; ++k) {
        Index top = k % bands * step;
        Region band =
            band_at(k / bands / blocks_, k / bands % blocks_, top, std::min(step, rows - top));
        copy_matrix(filters_of(band), {reinterpret_cast<float*>(+weights), kLanes, 1}, taps_,
                    band.lanes);
        body(band, weights, pixels, others);
      }
    });
  }

  Floats correlation(const Floats* pixels, const Floats* grads, Index rows) const {
    Floats sums[4] = {};
    Index step = g_.x.stride, count = g_.x.output;
    for (Index i = 0, x; i < rows; ++i, pixels += g_.y.stride * width_, grads += places_) {
      for (x = 0; x + 4 <= count; x += 4) {
        MINIFW_UNROLL for (Index k = 0; k < 4; ++k) sums[k] +=
            grads[x + k] * pixels[(x + k) * step];
      }
      for (; x < count; ++x) sums[0] += grads[x] * pixels[x * step];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  const Geometry& g_;
  Index taps_, blocks_;
  Index places_, width_, band_;  // a band's columns of places and of input, and its rows of places
  double cost_;                  // of one block of channels of one image
  std::vector<Index> offsets_;   // of each tap, in a band's input
};

}  // namespace minifw
