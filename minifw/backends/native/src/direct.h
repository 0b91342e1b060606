// Any 2-D convolution and its two gradients, as matrix products that never build the patches.
//
// The padded images of a channel are stacked into one flat *plane*, in which the element under a
// tap lies a fixed distance after the window's place. A row of the patch matrix is thus a run of
// the plane, which the tiles read where it lies. The places in the padding are computed too, and
// dropped. With a stride, a channel has one plane for each remainder (*phase*) of its positions.
//
// A task takes a *band* of rows, sized so that its planes stay in the L2 cache.
#pragma once

#include <utility>
#include <vector>

#include "memory.h"
#include "parallel.h"
#include "tile.h"
#include "window.h"

namespace minifw {

// How the places and the input lie along one axis of a plane.
struct PlaneAxis : Slide {
  Index reach;  // the furthest that a tap looks ahead
  Index pitch;  // from one row, or image, to the next

  explicit PlaneAxis(const Slide& slide) : Slide(slide), reach((taps - 1) * dilation / stride) {
    // The zeros after one row also serve as the zeros before the next.
    Index trailing = std::max<Index>(0, output + reach - ceil_div(input + before, stride));
    pitch = output + reach - std::min({reach, before / stride, trailing});
  }
};

// Which elements of the images a plane holds along one axis: at q, element q * step + offset.
struct Sampling {
  Index step, offset, first, end;  // q in [first, end) is inside the image

  Sampling(Index step, Index offset, Index size, Index pitch)
      : step(step),
        offset(offset),
        first(offset < 0 ? ceil_div(-offset, step) : 0),
        end(std::max(first, std::min(pitch, size > offset ? ceil_div(size - offset, step) : 0))) {}
};

struct Phase {
  Sampling y, x;
  std::vector<Index> taps;  // those that read this phase
};

template <class T>
MINIFW_INLINE void copy_row(const T* source, Index source_step, T* target, Index target_step,
                            Index count, T added) {
  if (source_step == 1 && target_step == 1 && count >= kLanes) {
    for (Index k = 0; k + kLanes < count; k += kLanes) store(target + k, load(source + k) + added);
    store(target + count - kLanes, load(source + count - kLanes) + added);  // overlaps the last
  } else {
    for (Index k = 0; k < count; ++k) target[k * target_step] = source[k * source_step] + added;
  }
}

// T is float, or int32 for pairs of 16-bit channels.
template <class T> class Direct {
 public:
  explicit Direct(const GeometryOf<T>& g)
      : input_(g.input), output_(g.output), weight_(g.weight), groups_(g.groups), ins_(g.ins), outs_(g.outs),
        y_(g.y), x_(g.x), taps_(y_.taps * x_.taps), halo_(y_.reach * x_.pitch + x_.reach),
        total_rows_(input_.count * y_.pitch),
        places_{{1, 0, y_.output, y_.pitch}, {1, 0, x_.output, x_.pitch}, {}} {
    find_phases();
    size_bands();
  }

  // finish(sums, count, channel) may change whole vectors of a band's sums while those are still in
  // the cache, and returns what is then to be added to them.
  template <class Finish> void forward(const Finish& finish) const {
    std::vector<Index> offsets = patch_offsets();
    for_each_band([&](Index group, Index row, Index rows) {
      Scratch<T> planes(ins_ * phases_.size() * plane_), sums(outs_ * plane_);
      pack_input(group, row, rows, planes);
      multiply(weight_ + group * outs_ * offsets.size(), outs_, offsets, planes, sums, rows);
      for (Index o = 0, channel = group * outs_; o < outs_; ++o, ++channel) {
        T added = finish(sums + o * plane_, rows * x_.pitch, channel);
        unpack(sums + o * plane_, places_, row, rows, output_, channel, added);
      }
    });
  }

  // Each phase of the input gathers from the places, looking back as far as its taps look ahead.
  void input_gradient() const {
    if (y_.stride > 1 || x_.stride > 1) {  // some elements may be under no tap
      std::fill_n(input_.data, input_.count * input_.channels * input_.height * input_.width, 0.f);
    }
    Index back_rows = ceil_div(halo_, x_.pitch), back = back_rows * x_.pitch;
    Scratch<float> flipped(groups_ * outs_ * ins_ * taps_);  // [phase][group][in][out][tap]
    std::vector<std::vector<Index>> offsets;
    float* next = flipped;
    for (const Phase& phase : phases_) {
      for (Index channel = 0; channel < groups_ * ins_; ++channel) {
        const float* filter = weight_ + (channel / ins_ * outs_ * ins_ + channel % ins_) * taps_;
        for (Index o = 0; o < outs_; ++o) {
          for (Index tap : phase.taps) *next++ = filter[o * ins_ * taps_ + tap];
        }
      }
      offsets.emplace_back();
      for (Index o = 0; o < outs_; ++o) {
        for (Index tap : phase.taps) offsets.back().push_back(o * plane_ + back - look_ahead(tap));
      }
    }
    for_each_band([&](Index group, Index row, Index rows) {
      Scratch<float> planes(outs_ * plane_), sums(ins_ * plane_);
      pack_output(group, row - back_rows, rows + back_rows, planes);
      const float* filters = flipped;
      for (std::size_t p = 0; p < phases_.size(); ++p) {
        Index depth = offsets[p].size();
        multiply(filters + group * ins_ * depth, ins_, offsets[p], planes, sums, rows);
        filters += groups_ * ins_ * depth;
        for (Index i = 0; i < ins_; ++i) {
          unpack(sums + i * plane_, phases_[p], row, rows, input_, group * ins_ + i, 0);
        }
      }
    });
  }

  // Each thread sums a fixed share of the bands by itself, and the shares are added in order.
  void weight_gradient() const {
    std::vector<Index> offsets = patch_offsets();
    Index depth = offsets.size(), size = groups_ * outs_ * depth, items = groups_ * bands_;
    Index shares = std::min(threads_, items);
    Scratch<float> others((shares - 1) * size);
    run_tasks(shares, threads_, [&](Index share) {
      float* sums = share ? others + (share - 1) * size : weight_;
      std::fill_n(sums, size, 0.f);
      Scratch<float> planes(ins_ * phases_.size() * plane_), grads(outs_ * plane_);
      for (Index item = items * share / shares; item < items * (share + 1) / shares; ++item) {
        Index group = item / bands_, row = first_row(item % bands_),
              rows = first_row(item % bands_ + 1) - row;
        pack_input(group, row, rows, planes);
        pack_output(group, row, rows, grads);
        add_dot_products<float>(outs_, depth, round_up(rows * x_.pitch, kLanes), {grads, plane_, 1},
                                [&](Index k) { return planes + offsets[k]; },
                                {sums + group * outs_ * depth, depth, 1});
      }
    });
    for (Index share = 1; share < shares; ++share) {
      for (Index k = 0; k < size; ++k) weight_[k] += others[(share - 1) * size + k];
    }
  }

 private:
  static constexpr Index kWidth = kTileColumns<T>;

  Index look_ahead(Index tap) const {
    return tap / x_.taps * y_.dilation / y_.stride * x_.pitch +
           tap % x_.taps * x_.dilation / x_.stride;
  }

  void find_phases() {
    for (Index tap = 0; tap < taps_; ++tap) {
      Index top = tap / x_.taps * y_.dilation % y_.stride - y_.before;
      Index left = tap % x_.taps * x_.dilation % x_.stride - x_.before;
      auto phase = std::find_if(phases_.begin(), phases_.end(), [&](const Phase& known) {
        return known.y.offset == top && known.x.offset == left;
      });
      if (phase == phases_.end()) {
        phase = phases_.insert(
            phase,
            {{y_.stride, top, y_.input, y_.pitch}, {x_.stride, left, x_.input, x_.pitch}, {}});
      }
      phase->taps.push_back(tap);
    }
  }

  void size_bands() {
    constexpr Index kBandElements = 64 << 10;
    Index places = std::clamp<Index>(kBandElements / (ins_ * phases_.size() + outs_), 256, 2048);
    Index rows = std::max(ceil_div(places, x_.pitch), 2 * y_.reach);
    threads_ = threads_for(double(total_rows_) * x_.pitch * groups_ *
                           (ins_ * outs_ * taps_ / 16 + ins_ + outs_));
    bands_ = ceil_div(total_rows_, rows);
    bands_ = std::min(total_rows_, groups_ >= threads_ ? bands_ : round_up(bands_, threads_));
    Index needed = (ceil_div(total_rows_, bands_) + ceil_div(halo_, x_.pitch)) * x_.pitch + kWidth;
    // An odd number of cache lines keeps the channels from competing for the same cache sets.
    plane_ = (ceil_div(needed, 16) | 1) * 16;
  }

  Index first_row(Index band) const { return total_rows_ * band / bands_; }

  template <class Body> void for_each_band(const Body& body) const {
    run_tasks(groups_ * bands_, threads_, [&](Index task) {
      Index band = task % bands_;
      body(task / bands_, first_row(band), first_row(band + 1) - first_row(band));
    });
  }

  // Where each row of the patch matrix starts in the input's planes, in the order of a filter.
  std::vector<Index> patch_offsets() const {
    std::vector<Index> offsets(ins_ * taps_);
    for (Index i = 0, plane = 0; i < ins_; ++i) {
      for (const Phase& phase : phases_) {
        for (Index tap : phase.taps) offsets[i * taps_ + tap] = plane * plane_ + look_ahead(tap);
        ++plane;
      }
    }
    return offsets;
  }

  // Calls body(position in the plane, position in the images) for each row that is in an image.
  template <class Body>
  MINIFW_INLINE void for_each_row(const Phase& phase, Index row, Index rows, const Images<T>& images,
                                  Index channel, const Body& body) const {
    if (phase.x.first == phase.x.end) return;
    Index column = (phase.x.first * phase.x.step + phase.x.offset) * images.column_stride;
    Index end = std::min(row + rows, total_rows_);
    for (Index image = std::max<Index>(row, 0) / y_.pitch, top = image * y_.pitch; top < end;
         ++image, top += y_.pitch) {
      for (Index q = std::max(phase.y.first, row - top); q < std::min(phase.y.end, end - top);
           ++q) {
        body((top + q - row) * x_.pitch + phase.x.first,
             images.row(image, channel, q * phase.y.step + phase.y.offset) + column);
      }
    }
  }

  void pack(const Images<T>& images, Index channel, const Phase& phase, Index row, Index rows,
            T* plane) const {
    std::fill_n(plane, plane_, T{});
    Index step = phase.x.step * images.column_stride, count = phase.x.end - phase.x.first;
    for_each_row(phase, row, rows, images, channel, [=](Index at, const T* source) {
      copy_row(source, step, plane + at, 1, count, T{});
    });
  }

  void unpack(const T* plane, const Phase& phase, Index row, Index rows, const Images<T>& images,
              Index channel, T added) const {
    Index step = phase.x.step * images.column_stride, count = phase.x.end - phase.x.first;
    for_each_row(phase, row, rows, images, channel, [=](Index at, T* target) {
      copy_row(plane + at, 1, target, step, count, added);
    });
  }

  void pack_input(Index group, Index row, Index rows, T* planes) const {
    for (Index i = 0; i < ins_; ++i) {
      for (const Phase& phase : phases_) {
        pack(input_, group * ins_ + i, phase, row, rows + ceil_div(halo_, x_.pitch), planes);
        planes += plane_;
      }
    }
  }

  void pack_output(Index group, Index row, Index rows, T* planes) const {
    for (Index o = 0; o < outs_; ++o)
      pack(output_, group * outs_ + o, places_, row, rows, planes + o * plane_);
  }

  // sums[n][p] = the sum over k of filters[n][k] * planes[offsets[k] + p], for the band's places p.
  void multiply(const T* filters, Index count, const std::vector<Index>& offsets,
                const T* planes, T* sums, Index rows) const {
    constexpr Index kMostDepth = 320;  // what the tiles of one place read stays in the L1 cache
    Index depth = offsets.size(), step = ceil_div(depth, ceil_div(depth, kMostDepth));
    Matrix<T> a{const_cast<T*>(filters), depth, 1}, c{sums, plane_, 1}, none{nullptr, 0, 0};
    for (Index k = 0; k < depth; k += step) {
      for (Index p = 0; p < rows * x_.pitch; p += kWidth) {
        auto b_row = [origin = planes + p, at = &offsets[k]](Index n) { return origin + at[n]; };
        for (Index n = 0, height; n < count; n += height) {
          height = next_tile_rows(count - n);
          outer_tile_of<T>(height, std::min(step, depth - k), a.from(n, k), b_row,
                               k ? c.from(n, p) : none, c.from(n, p), kWidth);
        }
      }
    }
  }

  Images<T> input_, output_;
  T* weight_;
  Index groups_, ins_, outs_;  // the channels are those of one group
  PlaneAxis y_, x_;
  Index taps_, halo_, total_rows_;
  Phase places_;  // how the output lies in a plane
  std::vector<Phase> phases_;
  Index threads_, bands_, plane_;
};

}  // namespace minifw
