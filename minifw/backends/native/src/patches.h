// Any 2-D convolution and its two gradients, as products with the matrix of patches:
//
//   output = patches @ filtersᵀ,   dpatches = doutput @ filters,   dfilters = doutputᵀ @ patches.
//
// A task takes a *band*: some images, or some rows of one. It turns the band's input so that the
// channels of a pixel lie together, which makes a patch a few long runs. Patches exist only for a
// hundred places at a time. But where the filters outweigh all the patches, as for one small image,
// those are made first, and a task takes a panel of the filters.
#pragma once

#include "matmul.h"
#include "window.h"

namespace minifw {

// T is float, or int32 for pairs of 16-bit channels.
template <class T> class Patches {
 public:
  explicit Patches(const GeometryOf<T>& geometry)
      : g_(geometry),
        taps_(g_.y.taps * g_.x.taps),
        depth_(taps_ * g_.ins),
        patch_pitch_(odd_lines(round_up(depth_, kWidth) + kLanes)),
        out_pitch_(odd_lines(g_.outs)),
        width_(std::max((g_.x.output - 1) * g_.x.stride + g_.x.span(), g_.x.before + g_.x.input)) {
    Index images = g_.input.count, rows = g_.y.output, places = rows * g_.x.output;
    threads_ =
        threads_for(double(images) * places * g_.groups * (depth_ + 8) * (g_.outs + 16) / 16);
    Index wanted = std::clamp<Index>(kBandElements / (g_.ins * g_.y.stride * g_.x.stride + g_.outs),
                                     kPlaces, 1024);
    Index least = ceil_div(threads_, g_.groups),
          bands = round_up(ceil_div(images * places, wanted), least);
    batches_ = std::min(images, bands);
    // Thin strips would share much of their input. With few images, there must be some for
    // everyone.
    Index even = images < 4 * least ? least / std::gcd(images, least) : 1;
    strips_ =
        std::min(rows, round_up(std::clamp<Index>(bands / images, 1, ceil_div(rows, 8)), even));
  }

  // finish(sums, places, channel, lanes) turns the sums of a vector of channels into results.
  template <class Finish> void forward(const Finish& finish) const {
    Index places = g_.input.count * g_.y.output * g_.x.output;
    if (g_.groups == 1 && places < g_.outs && g_.ins >= 32) return by_filters(places, finish);
    const Filters filters(*this, true);
    for_each_band([&](const Band& band) {
      Scratch<T> pixels(pixel_count(band)), patches(kPlaces * patch_pitch_),
          sums(band.places() * out_pitch_);
      read_input(band, pixels);
      for_each_run(band, [&](Index first, Index count) {
        for_each_piece(band, first, count, pixels, patches, copy_piece);
        Matrix<T> own{sums + first * out_pitch_, out_pitch_, 1};
        filters.of(band.group)
            .multiply({patches, patch_pitch_, 1}, count, depth_, round_up(g_.outs, kLanes),
                      kZero<T>, own);
        for (Index o = 0; o < g_.outs; o += kLanes) {
          finish(own.from(0, o), count, band.group * g_.outs + o,
                 std::min<Index>(kLanes, g_.outs - o));
        }
      });
      copy_output<kOut>(band, sums);
    });
  }

  // A band also takes the rows of places above it whose windows reach into its rows of the input.
  void input_gradient() const {
    const Filters filters(*this, false);
    const Slide& y = g_.y;
    for_each_band([&](Band band) {
      Index top = band.top * y.stride - y.before;
      Index end = band.top + band.rows < y.output ? top + band.rows * y.stride : y.input;
      Index above = std::min(band.top, (y.span() - 1) / y.stride);
      band.top -= above, band.rows += above;
      Scratch<T> pixels(pixel_count(band), true), patches(kPlaces * patch_pitch_),
          grads(band.places() * out_pitch_);
      copy_output<kIn>(band, grads);
      for_each_run(band, [&](Index first, Index count) {
        filters.of(band.group)
            .multiply({grads + first * out_pitch_, out_pitch_, 1}, count, g_.outs,
                      round_up(depth_, kWidth), kZero<T>, {patches, patch_pitch_, 1});
        auto add = [](T* to, T* from, Index length) MINIFW_INLINED { add_to(to, from, length); };
        for_each_piece(band, first, count, pixels, patches, add);
      });
      copy_input<kOut>(band, top, end, pixels);
    });
  }

  // Each thread sums a fixed share of a group's bands by itself, and the shares are added in order.
  void weight_gradient() const {
    Index bands = batches_ * strips_,
          shares = std::min(bands, threads_ / std::gcd(g_.groups, threads_));
    Index size = g_.outs * patch_pitch_;
    Scratch<T> totals(g_.groups * shares * size);
    run_tasks(g_.groups * shares, threads_, [&](Index task) {
      Matrix<T> sums{totals + task * size, patch_pitch_, 1}, start = kZero<T>;
      Scratch<T> patches(kPlaces * patch_pitch_);
      for (Index k = bands * task / shares; k < bands * (task + 1) / shares; ++k) {
        const Band band = band_at(k);
        Scratch<T> pixels(pixel_count(band)), grads(band.places() * out_pitch_);
        read_input(band, pixels);
        copy_output<kIn>(band, grads);
        for_each_run(band, [&](Index first, Index count) {
          for_each_piece(band, first, count, pixels, patches, copy_piece);
          // Stray bits could be slow subnormals.
          for (Index p = 0; p < count && depth_ % kWidth; ++p) {
            for (Index j = depth_; j < round_up(depth_, kWidth); j += kLanes)
              store(patches + p * patch_pitch_ + j, Vector<T>{});
          }
          Panels<T>::in_place(patches, patch_pitch_)
              .multiply({grads + first * out_pitch_, 1, out_pitch_}, g_.outs, count,
                        round_up(depth_, kWidth), start, sums);
          start = sums;
        });
      }
    });
    parallel_for(g_.groups * g_.outs, shares * depth_, [&](Index begin, Index end) {
      for (Index o = begin; o < end; ++o) {
        T* sum = totals + o / g_.outs * shares * size + o % g_.outs * patch_pitch_;
        for (Index share = 1; share < shares; ++share) add_to(sum, sum + share * size, depth_);
        copy_matrix<T>({sum, g_.ins, 1}, {g_.weight + o * depth_, 1, taps_}, taps_, g_.ins);
      }
    });
  }

 private:
  static constexpr Index kWidth = Panels<T>::kWidth, kPlaces = 96, kBandElements = 16 << 10;

  enum Way { kIn, kOut };  // of a task's scratch space
  struct Band {
    Index group, image, images, top, rows, columns;  // the rows and columns are those of places
    Index places() const { return images * rows * columns; }
  };

  // The filters of each group in panels, as [tap and input][output] or else the other way round.
  struct Filters {
    Index rows, columns;
    Scratch<T> data;

    Filters(const Patches& p, bool by_output)
        : rows(by_output ? p.depth_ : p.g_.outs),
          columns(by_output ? p.g_.outs : p.depth_),
          data(p.g_.groups * Panels<T>::size(rows, columns)) {
      Index outs = p.g_.outs, blocks = ceil_div(outs, kWidth);
      parallel_for(p.g_.groups * blocks, 2.0 * kWidth * p.depth_, [&](Index begin, Index end) {
        Scratch<T> turned(kWidth * p.patch_pitch_, true);
        for (Index k = begin; k < end; ++k) {
          Index group = k / blocks, first = k % blocks * kWidth,
                count = std::min(kWidth, outs - first);
          for (Index o = 0; o < count; ++o) {
            copy_matrix<T>({p.g_.weight + (group * outs + first + o) * p.depth_, 1, p.taps_},
                           {turned + o * p.patch_pitch_, p.g_.ins, 1}, p.taps_, p.g_.ins);
          }
          if (by_output) of(group).from(first).pack({turned, 1, p.patch_pitch_}, rows, count);
          for (Index j = 0; !by_output && j < columns; j += kWidth) {
            copy_matrix<T>({turned + j, p.patch_pitch_, 1},
                           {of(group).from(j).data + first * kWidth, kWidth, 1}, count, kWidth);
          }
        }
      });
    }

    Panels<T> of(Index group) const {
      return Panels<T>::packed(data + group * Panels<T>::size(rows, columns), rows);
    }
  };

  // A panel is packed just before its one use, in the weight's own order of [input][tap]. So each
  // tap has a product of its own.
  template <class Finish> void by_filters(Index places, const Finish& finish) const {
    Scratch<T> patches(places * patch_pitch_), sums(places * out_pitch_);
    auto for_each_strip = [&](const auto& body) {
      run_tasks(g_.input.count * strips_, threads_, [&](Index k) {
        Band band = band_at(k % strips_);
        band.image = k / strips_, band.images = 1;
        body(band, (band.image * g_.y.output + band.top) * band.columns);
      });
    };
    for_each_strip([&](const Band& band, Index first) {
      Scratch<T> pixels(pixel_count(band));
      read_input(band, pixels);
      for_each_piece(band, 0, band.places(), pixels, patches + first * patch_pitch_, copy_piece);
    });
    Index step = std::min(g_.ins, kDepthBlock / 2);
    parallel_for(ceil_div(g_.outs, kWidth), (places + 8) * depth_, [&](Index begin, Index end) {
      Scratch<T> panel(step * taps_ * kWidth);
      for (Index out = begin * kWidth; out < end * kWidth; out += kWidth) {
        Index outs = std::min(kWidth, g_.outs - out);
        Matrix<T> own{sums + out, out_pitch_, 1}, start = kZero<T>;
        for (Index in = 0; in < g_.ins; in += step) {
          Index ins = std::min(step, g_.ins - in);
          Matrix<T> filters{g_.weight + out * depth_ + in * taps_, 1, depth_};
          Panels<T>::packed(panel, ins * taps_).pack(filters, ins * taps_, outs);
          for (Index tap = 0; tap < taps_; ++tap, start = own) {
            Panels<T>::in_place(panel + tap * kWidth, taps_ * kWidth)
                .multiply({patches + tap * g_.ins + in, patch_pitch_, 1}, places, ins,
                          round_up(outs, kLanes), start, own);
          }
        }
        for (Index o = 0; o < outs; o += kLanes)
          finish(own.from(0, o), places, out + o, std::min<Index>(kLanes, outs - o));
      }
    });
    for_each_strip(
        [&](const Band& band, Index first) { copy_output<kOut>(band, sums + first * out_pitch_); });
  }

  Band band_at(Index k) const {
    Index strip = k % strips_, batch = k / strips_ % batches_;
    Index image = g_.input.count * batch / batches_, top = g_.y.output * strip / strips_;
    Index images = g_.input.count * (batch + 1) / batches_ - image;
    Index rows = g_.y.output * (strip + 1) / strips_ - top;
    return {k / strips_ / batches_, image, images, top, rows, g_.x.output};
  }

  template <class Body> void for_each_band(const Body& body) const {
    run_tasks(g_.groups * batches_ * strips_, threads_, [&](Index k) { body(band_at(k)); });
  }

  template <class Body> static void for_each_run(const Band& band, const Body& body) {
    Index step = round_up(ceil_div(band.places(), ceil_div(band.places(), kPlaces)), kTileRows);
    for (Index first = 0; first < band.places(); first += step)
      body(first, std::min(step, band.places() - first));
  }

  // The rows of pixels for one image. The last few may be under no window.
  Index height(const Band& band) const { return band.rows * g_.y.stride + g_.y.span() - 1; }
  Index pixel_count(const Band& band) const {
    return band.images * height(band) * width_ * g_.ins + kLanes;
  }

  // The rows [top, end) of the band's images.
  template <Way way> void copy_input(const Band& band, Index top, Index end, T* pixels) const {
    const Images<T>& input = g_.input;
    constexpr Index kAtOnce = 16;  // channels, so that few streams run through memory at a time
    for (Index n = 0, origin = band.top * g_.y.stride - g_.y.before; n < band.images; ++n) {
      for (Index c = 0, step = input.channel_stride == 1 ? g_.ins : kAtOnce; c < g_.ins;
           c += step) {
        for (Index y = std::max<Index>(top, 0); y < std::min(end, input.height); ++y) {
          T* ours = pixels + ((n * height(band) + y - origin) * width_ + g_.x.before) * g_.ins + c;
          copy<way>(input.pixels(band.image + n, band.group * g_.ins + c, y),
                    Matrix<T>{ours, g_.ins, 1}, input.width, std::min(step, g_.ins - c));
        }
      }
    }
  }

  void read_input(const Band& band, T* pixels) const {
    const Slide &y = g_.y, &x = g_.x;
    Index top = band.top * y.stride - y.before, rows = (band.rows - 1) * y.stride + y.span();
    for (Index k = 0; k < band.images * rows; ++k) {
      T* row = pixels + (k / rows * height(band) + k % rows) * width_ * g_.ins;
      Index inside = 0 <= top + k % rows && top + k % rows < y.input ? x.input : 0;
      std::fill(row, row + x.before * g_.ins, 0);
      std::fill(row + (x.before + inside) * g_.ins, row + width_ * g_.ins, 0);
    }
    copy_input<kIn>(band, top, top + rows, pixels);
  }

  template <Way way> void copy_output(const Band& band, T* ours) const {
    const Images<T>& output = g_.output;
    Index rows = output.row_stride == output.width * output.column_stride ? band.rows : 1;
    for (Index k = 0; k < band.images * band.rows; k += rows) {
      Index image = band.image + k / band.rows, y = band.top + k % band.rows;
      copy<way>(output.pixels(image, band.group * g_.outs, y),
                Matrix<T>{ours + k * band.columns * out_pitch_, out_pitch_, 1}, rows * band.columns,
                g_.outs);
    }
  }

  template <Way way>
  static MINIFW_INLINE void copy(Matrix<T> theirs, Matrix<T> ours, Index count, Index channels) {
    copy_matrix(way == kIn ? theirs : ours, way == kIn ? ours : theirs, count, channels);
  }
  // It copies whole vectors, so it spills into the next piece, which is copied after it.
  static constexpr auto copy_piece = [](T* pixels, T* patch, Index length) MINIFW_INLINED {
    for (Index k = 0; k < length; k += kLanes) store(patch + k, load(pixels + k));
  };

  // Calls body(in the pixels, in a patch, length) for each contiguous piece of a run of patches.
  template <class Body>
  void for_each_piece(const Band& band, Index first, Index count, T* pixels, T* patches,
                      Body body) const {
    const Slide y = g_.y, x = g_.x;
    const Index ins = g_.ins, pitch = patch_pitch_, pieces = x.dilation == 1 ? 1 : x.taps,
                length = x.taps / pieces * ins;
    for (Index place = first, run; place < first + count; place += run) {
      Index row = place / band.columns, column = place % band.columns;
      run = std::min(first + count - place, band.columns - column);
      Index top = row / band.rows * height(band) + row % band.rows * y.stride;
      T* corner = pixels + (top * width_ + column * x.stride) * ins;
      for (Index down = 0; down < y.taps; ++down) {
        for (Index across = 0; across < pieces; ++across) {
          T* from = corner + (down * y.dilation * width_ + across * x.dilation) * ins;
          T* patch = patches + (place - first) * pitch + (down * pieces + across) * length;
          for (Index k = 0; k < run; ++k)
            body(from + k * x.stride * ins, patch + k * pitch, length);
        }
      }
    }
  }

  const GeometryOf<T>& g_;
  Index taps_, depth_;  // a patch has `depth_` elements
  Index patch_pitch_, out_pitch_;
  Index width_;                       // of a padded row of pixels
  Index threads_, batches_, strips_;  // the images and their rows are cut into so many parts
};

}  // namespace minifw
