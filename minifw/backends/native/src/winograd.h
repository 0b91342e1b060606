// 3×3 convolution with stride 1 by Winograd's F(4×4, 3×3), which takes 36 products for a tile of
// 4×4 outputs where the definition takes 144:
//
//   y = Aᵀ [(G g Gᵀ) ∘ (Bᵀ d B)] A,   and so   dg = Gᵀ [(A dy Aᵀ) ∘ (Bᵀ d B)] G.
//
// Summed over channels or over tiles, each of the 36 *positions* is a matrix product. A task takes
// as many tiles as stay in the cache from their transform to the product and back. The input's
// gradient is the same convolution, with the filters turned.
//
// With a dilation, tiles interleave. A *cell* is the tiles that together cover a run of a row.
#pragma once

#include <atomic>
#include <numeric>

#include "matmul.h"
#include "pixels.h"

namespace minifw {

// The transforms along one axis, for the points 0, ±a, ±b and infinity. These a and b are exact in
// binary, and round about a third as much as the usual 1 and 2.
namespace transforms {

constexpr float a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;
constexpr float k0 = 1 / (aa * bb), ka = 1 / (2 * aa * (aa - bb)), kb = 1 / (2 * bb * (bb - aa));

struct Input {  // Bᵀ
  static constexpr int kFrom = 6, kTo = 6;
  static MINIFW_INLINE void apply(const Floats* d, Floats* r) {
    Floats even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1];
    Floats even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
    r[0] = d[4] + aa * bb * d[0] - (aa + bb) * d[2];
    r[1] = even_a + a * odd_a, r[2] = even_a - a * odd_a;
    r[3] = even_b + b * odd_b, r[4] = even_b - b * odd_b;
    r[5] = d[5] + aa * bb * d[1] - (aa + bb) * d[3];
  }
};

struct Filter {  // G
  static constexpr int kFrom = 3, kTo = 6;
  static MINIFW_INLINE void apply(const Floats* g, Floats* r) {
    Floats even_a = ka * (g[0] + aa * g[2]), even_b = kb * (g[0] + bb * g[2]);
    r[0] = k0 * g[0], r[5] = g[2];
    r[1] = even_a + ka * a * g[1], r[2] = even_a - ka * a * g[1];
    r[3] = even_b + kb * b * g[1], r[4] = even_b - kb * b * g[1];
  }
};

struct Output {  // Aᵀ
  static constexpr int kFrom = 6, kTo = 4;
  static MINIFW_INLINE void apply(const Floats* m, Floats* y) {
    Floats even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b, y[1] = a * odd_a + b * odd_b;
    y[2] = aa * even_a + bb * even_b, y[3] = m[5] + a * aa * odd_a + b * bb * odd_b;
  }
};

struct OutputGradient {  // A
  static constexpr int kFrom = 4, kTo = 6;
  static MINIFW_INLINE void apply(const Floats* y, Floats* m) {
    Floats even_a = y[0] + aa * y[2], odd_a = y[1] + aa * y[3];
    Floats even_b = y[0] + bb * y[2], odd_b = y[1] + bb * y[3];
    m[0] = y[0], m[5] = y[3];
    m[1] = even_a + a * odd_a, m[2] = even_a - a * odd_a;
    m[3] = even_b + b * odd_b, m[4] = even_b - b * odd_b;
  }
};

struct FilterGradient {  // Gᵀ
  static constexpr int kFrom = 6, kTo = 3;
  static MINIFW_INLINE void apply(const Floats* r, Floats* g) {
    Floats even_a = ka * (r[1] + r[2]), even_b = kb * (r[3] + r[4]);
    g[0] = k0 * r[0] + even_a + even_b, g[2] = r[5] + aa * even_a + bb * even_b;
    g[1] = ka * a * (r[1] - r[2]) + kb * b * (r[3] - r[4]);
  }
};

// Transforms a square along both axes. `finish` sees each value before it is stored.
template <class Transform, class Finish>
MINIFW_INLINE void square(Matrix<Floats> source, Matrix<Floats> target, const Finish& finish) {
  constexpr int kFrom = Transform::kFrom, kTo = Transform::kTo;
  Floats half[kFrom][kTo], from[kFrom], to[kTo];
  MINIFW_UNROLL for (int i = 0; i < kFrom; ++i) {
    MINIFW_UNROLL for (int j = 0; j < kFrom; ++j) from[j] = source.at(i, j);
    Transform::apply(from, half[i]);
  }
  MINIFW_UNROLL for (int j = 0; j < kTo; ++j) {
    MINIFW_UNROLL for (int i = 0; i < kFrom; ++i) from[i] = half[i][j];
    Transform::apply(from, to);
    MINIFW_UNROLL for (int i = 0; i < kTo; ++i) target.at(i, j) = finish(to[i]);
  }
}

template <class Transform> MINIFW_INLINE void square(Matrix<Floats> source, Matrix<Floats> target) {
  square<Transform>(source, target, [](Floats value) MINIFW_INLINED { return value; });
}

}  // namespace transforms

// For each of the 36 positions, a matrix of panels.
class Spectra {
 public:
  Spectra(Index rows, Index columns, bool zeroed = false)
      : rows_(rows), pitch_(odd_lines(Panels<>::size(rows, columns))), data_(36 * pitch_, zeroed) {}

  Panels<> panels(Index position) const {
    return Panels<>::packed(data_ + position * pitch_, rows_);
  }
  // The memory of a position, as a plain matrix with rows of that width instead.
  Matrix<> matrix(Index position, Index width) const {
    return {data_ + position * pitch_, width, 1};
  }

  // The 6×6 vectors that start at an offset in each position.
  Matrix<Floats> square_at(Index offset) const {
    return {reinterpret_cast<Floats*>(data_ + offset), 6 * pitch_ / kLanes, pitch_ / kLanes};
  }
  Matrix<Floats> square_in_panels(Index row, Index column) const {
    constexpr Index kWidth = Panels<>::kWidth;
    return square_at(column / kWidth * kWidth * rows_ + row * kWidth + column % kWidth);
  }

 private:
  Index rows_, pitch_;
  Scratch<float> data_;
};

class Winograd {
 public:
  explicit Winograd(const Geometry& g)
      : g_(g),
        ins_(g.ins),
        outs_(g.outs),
        down_(g.y.dilation),
        across_(g.x.dilation),
        rows_(ceil_div(g.y.output, 4 * down_) * down_),
        columns_(ceil_div(g.x.output, 4 * across_)),
        cells_(g.output.count * rows_ * columns_),
        threads_(threads_for(cost())) {}

  // In cycles of one core, roughly.
  double cost() const {
    double ins = round_up(ins_, kLanes), outs = round_up(outs_, kWidth);
    return g_.groups *
           (cells_ * across_ * (36 * ins_ * outs / 2 + 220 * (ins + outs)) + 150 * ins_ * outs) /
           kLanes;
  }

  // False if a result is not finite: the transforms would have spread that over its whole tile.
  bool convolve(const float* bias, float slope) const {
    // Enough tiles to pay for fetching the filters, and else as many as fit in the L2 cache.
    Index tiles = std::clamp<Index>(kCachedFloats / (36 * (ins_ + kOutsAtOnce)),
                                    ins_ * outs_ > 32768 ? 96 : 24, 96);
    Index parts = ceil_div(cells_, std::max<Index>(1, tiles / kTileRows * kTileRows / across_));
    // Where the filters outweigh the tiles, each task has all the tiles and some of the filters.
    // It transforms those just before their one use, and they never leave the cache.
    bool by_filters =
        2 * cells_ * across_ <= outs_ || (parts == 1 && outs_ >= threads_ * kOutsAtOnce);
    Index chunks = ceil_div(outs_, kOutsAtOnce),
          splits = by_filters ? std::min(chunks, threads_) : 1;
    Index per_task = ceil_div(cells_, by_filters             ? 1
                                      : parts < 4 * threads_ ? round_up(parts, threads_)
                                                             : parts);
    parts = ceil_div(cells_, per_task);
    const Spectra shared(ins_, by_filters ? 0 : outs_);
    std::atomic<bool> finite{true};
    for (Index group = 0; group < g_.groups; ++group) {
      parallel_for(by_filters ? 0 : ceil_div(outs_, kWidth), 20.0 * kWidth * ins_,
                   [&](Index begin, Index end) {
                     transform_filters(group, begin * kWidth, end * kWidth, shared, 0);
                   });
      run_tasks(parts * splits, threads_, [&](Index task) {
        Index first = task / splits * per_task, end = std::min(cells_, first + per_task);
        Index count = (end - first) * across_, width = round_up(ins_, kLanes),
              split = task % splits;
        const Spectra inputs(per_task * across_, width), sums(per_task * across_, kOutsAtOnce);
        const Spectra own(ins_, by_filters ? kOutsAtOnce : 0);
        Scratch<Floats> pixels(pixel_count(per_task));
        transform<transforms::Input>(
            first, end, group * ins_, ins_, pixels,
            [&](Index tile, Index c) { return inputs.square_at(tile * width + c); });
        for (Index chunk = chunks * split / splits; chunk < chunks * (split + 1) / splits;
             ++chunk) {
          Index out = chunk * kOutsAtOnce, outs = std::min(kOutsAtOnce, outs_ - out);
          if (by_filters) transform_filters(group, out, out + outs, own, out);
          for (Index position = 0; position < 36; ++position) {
            (by_filters ? own.panels(position) : shared.panels(position).from(out))
                .multiply(inputs.matrix(position, width), count, ins_, round_up(outs, kWidth),
                          {nullptr, 0, 0}, sums.matrix(position, kOutsAtOnce));
          }
          if (!write_outputs(first, end, group * outs_ + out, outs, sums, bias, slope, pixels))
            finite = false;
        }
      });
    }
    return finite;
  }

  // A task has a block of the channels and a share of the tiles. The shares are added in order.
  bool weight_gradient() const {
    float* result = g_.weight;
    constexpr Index kMostChannels = 64, kTiles = 96;
    auto block_size = [](Index count) {
      return round_up(ceil_div(count, ceil_div(count, kMostChannels)), kWidth);
    };
    Index in_step = block_size(ins_), out_step = block_size(outs_);
    Index in_blocks = ceil_div(ins_, in_step), blocks = in_blocks * ceil_div(outs_, out_step);
    Index shares =
        g_.groups * blocks >= 4 * threads_ ? 1 : threads_ / std::gcd(g_.groups * blocks, threads_);
    shares = std::min(shares, cells_);
    Index size = g_.groups * outs_ * ins_ * 9;
    Scratch<float> others((shares - 1) * size);
    run_tasks(shares * g_.groups * blocks, threads_, [&](Index task) {
      Index share = task / (g_.groups * blocks), group = task / blocks % g_.groups;
      Index in = task % in_blocks * in_step, out = task % blocks / in_blocks * out_step;
      Index ins = std::min(in_step, ins_ - in), outs = std::min(out_step, outs_ - out);
      Index begin = cells_ * share / shares, stop = cells_ * (share + 1) / shares;
      Index at_once = ceil_div(stop - begin, ceil_div((stop - begin) * across_, kTiles));
      const Spectra inputs(at_once * across_, in_step),
          grads(at_once * across_, out_step, outs % kWidth), sums(ins, out_step);
      Scratch<Floats> pixels(pixel_count(at_once));
      for (Index first = begin; first < stop; first += at_once) {
        Index end = std::min(stop, first + at_once);
        transform<transforms::Input>(
            first, end, group * ins_ + in, ins, pixels,
            [&](Index tile, Index c) { return inputs.square_at(tile * in_step + c); });
        transform<transforms::OutputGradient>(
            first, end, group * outs_ + out, outs, pixels,
            [&](Index tile, Index c) { return grads.square_in_panels(tile, c); });
        for (Index position = 0; position < 36; ++position) {
          Matrix<> sum = sums.matrix(position, out_step);
          grads.panels(position).multiply(inputs.matrix(position, in_step).transposed(), ins,
                                          (end - first) * across_, round_up(outs, kWidth),
                                          first > begin ? sum : Matrix<>{nullptr, 0, 0}, sum);
        }
      }
      float* filters =
          (share ? others + (share - 1) * size : result) + ((group * outs_ + out) * ins_ + in) * 9;
      for (Index o = 0; o < outs; o += kLanes) {
        for (Index i = 0; i < ins; ++i) {
          transforms::square<transforms::FilterGradient>(sums.square_at(i * out_step + o),
                                                         {pixels + 9 * i, 3, 1});
        }
        copy_matrix<float>({reinterpret_cast<float*>(+pixels), 1, kLanes},
                           {filters + o * ins_ * 9, ins_ * 9, 1}, std::min<Index>(kLanes, outs - o),
                           9 * ins);
      }
    });
    Floats poison{};
    for_each_vector(0, size, [&](Index k, Index n) MINIFW_INLINED {
      Floats sum = load(result + k, n);
      for (Index share = 1; share < shares; ++share)
        sum += load(others + (share - 1) * size + k, n);
      if (shares > 1) store(result + k, sum, n);
      poison = (Floats)((Ints)poison | (Ints)(sum * 0.f));
    });
    return sum_lanes<float>(poison) == 0;
  }

 private:
  static constexpr Index kWidth = Panels<>::kWidth, kOutsAtOnce = 32, kCachedFloats = 64 << 10;

  // Room for six rows of that many cells, or for the taps of a block of filters.
  Index pixel_count(Index cells) const {
    return std::max<Index>(6 * (4 * std::min(cells, columns_) + 2) * across_, 9 * 64);
  }

  // Calls body(region of the output, first tile, cells) for each run of cells that lie in one row.
  template <class Body>
  void for_each_run(Index first, Index end, Index channel, Index lanes, const Body& body) const {
    for (Index cell = first, count; cell < end; cell += count) {
      Index column = cell % columns_, row = cell / columns_ % rows_;
      count = std::min(end - cell, columns_ - column);
      body(Region{cell / columns_ / rows_, channel, lanes, row / down_ * 4 * down_ + row % down_, 4,
                  down_, 4 * across_ * column, 4 * across_ * count},
           (cell - first) * across_, count);
    }
  }

  // Calls body(tile, its pixels) for each tile of a run.
  template <class Body>
  MINIFW_INLINE void for_each_tile(const Region& region, Index cells, Floats* pixels,
                                   const Body& body) const {
    for (Index cell = 0, tile = 0; cell < cells; ++cell) {
      for (Index x = 0; x < across_; ++x)
        body(tile++, Matrix<Floats>{pixels + 4 * across_ * cell + x, region.width, across_});
    }
  }

  // Transforms tiles of the input, or of the output's gradient, into square_for(tile, channel).
  template <class Transform, class Target>
  void transform(Index first, Index end, Index channel, Index channels, Floats* pixels,
                 const Target& square_for) const {
    constexpr bool kIsInput = Transform::kFrom == 6;
    for (Index c = 0; c < channels; c += kLanes) {
      for_each_run(first, end, channel + c, std::min<Index>(kLanes, channels - c),
                   [&](Region region, Index start, Index cells) {
                     if (kIsInput)
                       region.top -= g_.y.before, region.height += 2, region.left -= g_.x.before,
                           region.width += 2 * across_;
                     region.read(kIsInput ? g_.input : g_.output, pixels);
                     for_each_tile(region, cells, pixels, [&](Index tile, Matrix<Floats> square) {
                       transforms::square<Transform>(square, square_for(start + tile, c));
                     });
                   });
    }
  }

  // Those for the outputs [begin, end), into `weights`, whose first column is for output `origin`.
  void transform_filters(Index group, Index begin, Index end, const Spectra& weights,
                         Index origin) const {
    float* first = g_.weight + group * ins_ * outs_ * 9;
    const Matrix<> filters =
        g_.turned ? Matrix<>{first, 9, 9 * outs_} : Matrix<>{first, 9 * ins_, 9};
    constexpr Index kRun = 8;  // inputs
    for (Index o = begin; o < end; o += kWidth) {
      Floats taps[kRun * 9][2] = {};
      for (Index i = 0; i < ins_; i += kRun) {
        Index run = std::min(kRun, ins_ - i), together = g_.turned ? 1 : run;
        for (Index k = 0; k < run; k += together) {
          if (g_.turned)
            prefetch({&filters.at(o, std::min(i + k + kRun, ins_ - 1)), 0, 1}, 1, 9 * kWidth);
          copy_matrix<float>({&filters.at(o, i + k), 1, filters.row_stride},
                             {reinterpret_cast<float*>(taps[9 * k]), kWidth, 1}, 9 * together,
                             std::min(kWidth, outs_ - o));
        }
        for (Index k = 0; k < 2 * run; ++k) {
          Floats* corner = &taps[k / 2 * 9 + 8 * g_.turned][k % 2];
          transforms::square<transforms::Filter>(
              g_.turned ? Matrix<Floats>{corner, -6, -2} : Matrix<Floats>{corner, 6, 2},
              weights.square_in_panels(i + k / 2, o - origin + k % 2 * kLanes));
        }
      }
    }
  }

  bool write_outputs(Index first, Index end, Index channel, Index channels, const Spectra& sums,
                     const float* bias, float slope, Floats* pixels) const {
    Ints poison{};
    for (Index c = 0; c < channels; c += kLanes) {
      Index lanes = std::min<Index>(kLanes, channels - c);
      Floats added = bias ? load(bias + channel + c, lanes) : Floats{};
      for_each_run(first, end, channel + c, lanes,
                   [&](const Region& region, Index start, Index cells) {
                     for_each_tile(region, cells, pixels, [&](Index tile, Matrix<Floats> square) {
                       Ints own{};
                       transforms::square<transforms::Output>(
                           sums.square_at((start + tile) * kOutsAtOnce + c), square,
                           [&](Floats sum) MINIFW_INLINED {
                             own |= (Ints)(sum * 0.f);
                             return sum + added;
                           });
                       poison |= own;
                     });
                     for (Index k = 0; slope != 1 && k < 4 * region.width; ++k)
                       pixels[k] = rectified(pixels[k], slope);
                     region.write(g_.output, pixels);
                   });
    }
    return sum_lanes<float>((Floats)poison) == 0;
  }

  const Geometry& g_;
  Index ins_, outs_;              // the channels of one group
  Index down_, across_;           // the dilation
  Index rows_, columns_, cells_;  // the rows and columns of cells are those of one image
  Index threads_;
};

}  // namespace minifw
