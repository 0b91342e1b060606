// 3×3 convolution by Winograd's F(2×2, 3×3). A *tile* of 2×2 outputs takes 16 products, or 25 with
// a stride of 2, where the definition takes 36:
//
//   y = Aᵀ [(G g Gᵀ) ∘ (Bᵀ d B)] A,   and so   dg = Gᵀ [(A dy Aᵀ) ∘ (Bᵀ d B)] G.
//
// Summed over channels or over tiles, each of those *positions* is a matrix product. A task takes
// as many tiles as stay in the cache from their transform to the product and back. With few tiles,
// it takes all of them and a panel of the filters instead. With a dilation, tiles interleave, and
// a *cell* is those that together cover a run of a row.
//
// An output is made of its own window alone, by sums and halves. But a value does meet the other
// taps of a filter, in terms that cancel only to rounding. So a pass returns false, and leaves the
// work to the direct kernel, if a filter has a zero among its taps or a result is not finite.
#pragma once

#include "matmul.h"
#include "pixels.h"

namespace minifw {

// The transforms along one axis: Bᵀ, G, Aᵀ, A and Gᵀ. A tile reads kReads pixels, starting kStep
// after the tile before, and writes kWrites.
namespace winograd {

template <int Size> using Line = std::array<Floats, Size>;

struct UnitStride {
  static constexpr int kReads = 4, kStep = 2, kSide = 4, kWrites = 2;
  static Index margin(const Slide& slide) { return slide.before; }
  static Line<4> input(Line<4> d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]}; }
  static Line<4> filter(Line<3> g) {
    return {g[0], (g[0] + g[2] + g[1]) * 0.5f, (g[0] + g[2] - g[1]) * 0.5f, g[2]};
  }
  static Line<2> output(Line<4> m) { return {m[1] + m[2] + m[0], m[1] - m[2] + m[3]}; }
  static Line<4> output_gradient(Line<2> y) { return {y[0], y[0] + y[1], y[0] - y[1], y[1]}; }
  static Line<3> filter_gradient(Line<4> m) {
    Floats even = (m[1] + m[2]) * 0.5f;
    return {m[0] + even, (m[1] - m[2]) * 0.5f, m[3] + even};
  }
};

// The two windows share one pixel, and so one product.
struct DoubleStride {
  static constexpr int kReads = 5, kStep = 4, kSide = 5, kWrites = 2;
  static Index margin(const Slide& slide) { return slide.before; }
  static Line<5> input(Line<5> d) { return {d[0] - d[2], d[1], d[2], d[3], d[4] - d[2]}; }
  static Line<5> filter(Line<3> g) { return {g[0], g[1], g[0] + g[2], g[1], g[2]}; }
  static Line<2> output(Line<5> m) { return {m[0] + m[2] + m[1], m[4] + m[2] + m[3]}; }
  static Line<5> output_gradient(Line<2> y) { return {y[0], y[0], y[0] + y[1], y[1], y[1]}; }
  static Line<3> filter_gradient(Line<5> m) { return {m[0] + m[2], m[1] + m[3], m[4] + m[2]}; }
};

// The input's gradient of that, for the reversed geometry and an odd padding.
struct HalfStride {
  static constexpr int kReads = 3, kStep = 2, kSide = 5, kWrites = 4;
  static Index margin(const Slide& slide) { return (slide.before - 1) / 2; }
  static Line<5> input(Line<3> d) { return {d[0] - d[1], d[0], d[1], d[1], d[2] - d[1]}; }
  static Line<5> filter(Line<3> g) { return DoubleStride::filter(g); }
  static Line<4> output(Line<5> m) { return {m[1], m[0] + m[2], m[3], m[4] + m[2]}; }
};

// Transforms a square along both axes, and calls put(row, column, value) with the results.
template <int From, auto Transform, class Put>
MINIFW_INLINE void along_both(Matrix<Floats> square, const Put& put) {
  Line<From> line;
  decltype(Transform(line)) half[From], whole;
  constexpr int kTo = sizeof whole / sizeof(Floats);
  MINIFW_UNROLL for (int i = 0; i < From; ++i) {
    MINIFW_UNROLL for (int j = 0; j < From; ++j) line[j] = square.at(i, j);
    half[i] = Transform(line);
  }
  MINIFW_UNROLL for (int j = 0; j < kTo; ++j) {
    MINIFW_UNROLL for (int i = 0; i < From; ++i) line[i] = half[i][j];
    whole = Transform(line);
    MINIFW_UNROLL for (int i = 0; i < kTo; ++i) put(i, j, whole[i]);
  }
}

MINIFW_INLINE auto into(Matrix<Floats> square) {
  return [=](int i, int j, Floats value) { square.at(i, j) = value; };
}

}  // namespace winograd

template <class Scheme> class Winograd {
 public:
  explicit Winograd(const Geometry& geometry)
      : g_(geometry),
        down_(g_.y.dilation),
        across_(g_.x.dilation),
        rows_(ceil_div(g_.y.output, kWrites * down_)),
        columns_(ceil_div(g_.x.output, kWrites * across_)),
        cells_(g_.output.count * down_ * rows_ * columns_) {}

  bool convolve(const float* bias, float slope) const {
    bool served = is_faster(!g_.turned);
    for (Index group = 0; served && group < g_.groups; ++group) {
      served = cells_ * across_ <= g_.outs ? by_filters(group, bias, slope)
                                           : by_tiles(group, bias, slope);
    }
    return served;
  }

  // A task has a block of the channels and a share of the tiles. The shares are added in order.
  bool weight_gradient() const {
    if (!is_faster(false)) return false;
    auto block_size = [](Index count) {
      return round_up(ceil_div(count, ceil_div(count, kBlock)), kWidth);
    };
    Index in_step = block_size(g_.ins), out_step = block_size(g_.outs), size = g_.weight_size();
    Index in_blocks = ceil_div(g_.ins, in_step), blocks = in_blocks * ceil_div(g_.outs, out_step);
    Index threads = threads_for(g_.groups * cycles()), parts = g_.groups * blocks;
    Index shares = std::min(cells_, parts >= 4 * threads ? 1 : threads / std::gcd(parts, threads));
    Scratch<float> others((shares - 1) * size);
    run_tasks(shares * parts, threads, [&](Index task) {
      Index share = task / parts, group = task % parts / blocks;
      Index in = task % in_blocks * in_step, out = task % blocks / in_blocks * out_step;
      Index ins = std::min(in_step, g_.ins - in), outs = std::min(out_step, g_.outs - out);
      Index begin = cells_ * share / shares, stop = cells_ * (share + 1) / shares;
      Index step = ceil_div(kTiles, across_), tiles = step * across_;
      const Spectra inputs(tiles, ins), grads(tiles, outs, outs % kWidth), sums(ins, outs);
      for (Index first = begin; first < stop; first += step) {
        Index end = std::min(stop, first + step);
        transform_inputs(first, end, group * g_.ins + in, ins, inputs, 0);
        transform<kWrites, kWrites, Scheme::output_gradient>(
            g_.output, 0, 0, first, end, group * g_.outs + out, outs,
            [&](Index tile, Index c) { return grads.square_in_panels(tile, c); });
        for (Index position = 0; position < kPositions; ++position) {
          Matrix<> sum = sums.matrix(position);
          grads.panels(position).multiply(inputs.matrix(position).transposed(), ins,
                                          (end - first) * across_, round_up(outs, kWidth),
                                          first > begin ? sum : kZero<>, sum);
        }
      }
      float* total = share ? others + (share - 1) * size : g_.weight;
      write_filters(sums, ins, outs, total + ((group * g_.outs + out) * g_.ins + in) * 9);
    });
    return all_parts(size / 9, 16 + 2 * shares, [&](Index begin, Index end) {
      for (Index share = 0; share < shares - 1; ++share)
        add_to(g_.weight + 9 * begin, others + share * size + 9 * begin, 9 * (end - begin));
      return mend_small_taps(begin, end);
    });
  }

 private:
  static constexpr int kSide = Scheme::kSide, kPositions = kSide * kSide, kWrites = Scheme::kWrites;
  static constexpr Index kWidth = Panels<>::kWidth;
  // What a task takes at once: tiles, channels of each side of the weight's gradient, and outputs.
  static constexpr Index kTiles = 48, kBlock = 128, kOutsAtOnce = 64;

  // A matrix for each position, held either plainly or in panels.
  class Spectra {
   public:
    Spectra(Index rows, Index columns, bool zeroed = false)
        : rows_(rows),
          width_(round_up(columns, kWidth) + (columns % 128 ? 0 : 16)),  // spread over cache sets
          pitch_(odd_lines(rows * width_)),
          data_(kPositions * pitch_, zeroed) {}

    Matrix<> matrix(Index position) const { return {data_ + position * pitch_, width_, 1}; }
    Panels<> panels(Index position) const { return Panels<>::packed(matrix(position).data, rows_); }

    // The vectors that start at one place, in all positions.
    Matrix<Floats> square(Index row, Index column) const { return at(row * width_ + column); }
    Matrix<Floats> square_in_panels(Index row, Index column) const {
      return at((column / kWidth * rows_ + row) * kWidth + column % kWidth);
    }

   private:
    Matrix<Floats> at(Index offset) const {
      return {reinterpret_cast<Floats*>(data_ + offset), kSide * pitch_ / kLanes, pitch_ / kLanes};
    }

    Index rows_, width_, pitch_;
    Scratch<float> data_;
  };

  // Roughly, for one group on one core: the products, and the transforms of tiles and of filters.
  double cycles() const {
    double ins = round_up(g_.ins, kLanes), outs = round_up(g_.outs, kWidth);
    double tile = g_.ins * outs / 2 + 3 * (ins + outs);
    return kPositions * (cells_ * across_ * tile + 3 * g_.ins * outs) / kLanes;
  }

  // Than `Patches`, whose forward pass alone fills its outputs up to whole panels.
  bool is_faster(bool is_forward) const {
    const Images<>& places = kWrites == 4 ? g_.input : g_.output;
    double outs = is_forward ? round_up(g_.outs, kWidth) : g_.outs;
    double place = 9 * g_.ins * (outs / 2 + 1) + 3 * outs;
    return cycles() < 0.95 * places.count * places.height * places.width * place / kLanes;
  }

  // Whether body(begin, end) holds for all parts of [0, count). It stops at the first that fails.
  template <class Body> static bool all_parts(Index count, double cost_each, const Body& body) {
    std::atomic<bool> holds{true};
    parallel_for(count, cost_each, [&](Index begin, Index end) {
      if (holds && !body(begin, end)) holds = false;
    });
    return holds;
  }

  bool by_tiles(Index group, const float* bias, float slope) const {
    const Spectra filters(g_.ins, g_.outs);
    auto transform_panels = [&](Index begin, Index end) {
      bool unmasked = true;
      for (Index out = begin * kWidth; unmasked && out < end * kWidth; out += kWidth)
        unmasked = transform_filters(group, 0, g_.ins, out, filters, out);
      return unmasked;
    };
    if (!all_parts(ceil_div(g_.outs, kWidth), 8.0 * kPositions * g_.ins, transform_panels))
      return false;
    Index threads = threads_for(cycles()), step = ceil_div(kTiles, across_);
    if (cells_ < 4 * threads * step)
      step = ceil_div(cells_, round_up(ceil_div(cells_, step), threads));
    return all_parts(ceil_div(cells_, step), cycles() * step / cells_, [&](Index run, Index stop) {
      const Spectra inputs(step * across_, g_.ins), sums(step * across_, kOutsAtOnce);
      for (; run < stop; ++run) {
        Index first = run * step, end = std::min(cells_, first + step);
        transform_inputs(first, end, group * g_.ins, g_.ins, inputs, 0);
        for (Index out = 0; out < g_.outs; out += kOutsAtOnce) {
          Index outs = std::min(kOutsAtOnce, g_.outs - out);
          for (Index position = 0; position < kPositions; ++position) {
            filters.panels(position).from(out).multiply(
                inputs.matrix(position), (end - first) * across_, g_.ins, round_up(outs, kWidth),
                kZero<>, sums.matrix(position));
          }
          if (!write_outputs(first, end, group * g_.outs + out, outs, sums, bias, slope))
            return false;
        }
      }
      return true;
    });
  }

  // Filters are transformed just before their one use, and so never leave the cache.
  bool by_filters(Index group, const float* bias, float slope) const {
    constexpr Index kInsAtOnce = 64;
    Index tiles = cells_ * across_, panels = ceil_div(g_.outs, kWidth);
    const Spectra inputs(tiles, g_.ins);
    parallel_for(ceil_div(g_.ins, kLanes), 8.0 * kPositions * tiles, [&](Index begin, Index end) {
      Index in = begin * kLanes, ins = std::min(g_.ins, end * kLanes) - in;
      transform_inputs(0, cells_, group * g_.ins + in, ins, inputs, in);
    });
    return all_parts(panels, cycles() / panels, [&](Index begin, Index end) {
      const Spectra filters(kInsAtOnce, kWidth), sums(tiles, kWidth);
      for (Index out = begin * kWidth; out < end * kWidth; out += kWidth) {
        for (Index in = 0; in < g_.ins; in += kInsAtOnce) {
          Index ins = std::min(kInsAtOnce, g_.ins - in), next = in + ins;
          if (!transform_filters(group, in, ins, out, filters, 0)) return false;
          for (Index position = 0; position < kPositions; ++position) {
            // The next filters come from memory meanwhile, an output's at a time.
            for (Index o = position; o < kWidth && !g_.turned; o += kPositions) {
              Index row = std::min(out + o + next / g_.ins * kWidth, g_.outs - 1);
              prefetch(filters_of(group).from(row, next % g_.ins), 1,
                       9 * std::min(kInsAtOnce, g_.ins - next % g_.ins));
            }
            Matrix<> sum = sums.matrix(position);
            filters.panels(position).multiply(inputs.matrix(position).from(0, in), tiles, ins,
                                              kWidth, in ? sum : kZero<>, sum);
          }
        }
        Index outs = std::min(kWidth, g_.outs - out);
        if (!write_outputs(0, cells_, group * g_.outs + out, outs, sums, bias, slope)) return false;
      }
      return true;
    });
  }

  // Cuts the cells [first, end) into rectangles. Calls body(region, for_each_tile) for each, where
  // for_each_tile(visit) calls visit(tile, its square in the region's pixels).
  template <int Size, int Step, class Body>
  MINIFW_INLINE void for_each_rectangle(Index first, Index end, Index channel, Index lanes,
                                        Floats* pixels, const Body& body) const {
    for (Index cell = first, rows, count; cell < end; cell += rows * count) {
      Index column = cell % columns_, row = cell / columns_ % rows_,
            phase = cell / columns_ / rows_;
      count = std::min(end - cell, columns_ - column);
      rows = count < columns_ ? 1 : std::min((end - cell) / columns_, rows_ - row);
      const Index across = across_, width = ((count - 1) * Step + Size) * across;
      Index top = row * Step * down_ + phase % down_, height = (rows - 1) * Step + Size;
      Region region{phase / down_,          channel, lanes, top, height, down_,
                    column * Step * across, width};
      body(region, [&](const auto& visit) {
        for (Index i = 0, tile = (cell - first) * across; i < rows; ++i) {
          for (Index x = 0; x < across; ++x) {
            Floats* corner = pixels + i * Step * width + x;
            for (Index j = 0; j < count; ++j, corner += Step * across)
              visit(tile++, Matrix<Floats>{corner, width, across});
          }
        }
      });
    }
  }

  // Transforms tiles of images, which have those margins, into square_for(tile, channel).
  template <int Size, int Step, auto Transform, class Target>
  MINIFW_HOT void transform(const Images<>& images, Index above, Index left, Index first, Index end,
                            Index channel, Index channels, const Target& square_for) const {
    Scratch<Floats> pixels((end - first) * across_ * Size * Size);
    for (Index c = 0; c < channels; c += kLanes) {
      auto read = [&](Region region, const auto& for_each_tile) {
        region.top -= above, region.left -= left;
        region.read(images, pixels);
        for_each_tile([&](Index tile, Matrix<Floats> square) {
          winograd::along_both<Size, Transform>(square, winograd::into(square_for(tile, c)));
        });
      };
      Index lanes = std::min<Index>(kLanes, channels - c);
      for_each_rectangle<Size, Step>(first, end, channel + c, lanes, pixels, read);
    }
  }

  void transform_inputs(Index first, Index end, Index channel, Index channels,
                        const Spectra& inputs, Index column) const {
    transform<Scheme::kReads, Scheme::kStep, Scheme::input>(
        g_.input, Scheme::margin(g_.y), Scheme::margin(g_.x), first, end, channel, channels,
        [&](Index tile, Index c) { return inputs.square(tile, column + c); });
  }

  // The first taps, as [output][input].
  Matrix<> filters_of(Index group) const {
    float* first = g_.weight + group * g_.ins * g_.outs * 9;
    return g_.turned ? Matrix<>{first, 9, 9 * g_.outs} : Matrix<>{first, 9 * g_.ins, 9};
  }

  // A panel of outputs from `out` on. False if a filter has some taps that are zero, but not all.
  MINIFW_HOT bool transform_filters(Index group, Index in, Index ins, Index out,
                                    const Spectra& target, Index column) const {
    constexpr Index kRun = 8;  // inputs
    const Matrix<> filters = filters_of(group).from(out, in);
    Floats taps[kRun * 9 * 2] = {};
    Ints masked{};
    for (Index i = 0; i < ins; i += kRun) {
      Index run = std::min(kRun, ins - i), together = g_.turned ? 1 : run;
      for (Index k = 0; k < run; k += together) {
        if (g_.turned && i + k + kRun < ins) prefetch(filters.from(0, i + k + kRun), 1, 9 * kWidth);
        copy_matrix<float>({&filters.at(0, i + k), 1, filters.row_stride},
                           {reinterpret_cast<float*>(taps + 18 * k), kWidth, 1}, 9 * together,
                           std::min(kWidth, g_.outs - out));
      }
      for (Index k = 0; k < 2 * run; ++k) {
        Floats* own = taps + k / 2 * 18 + k % 2;
        Ints zeros{};
        MINIFW_UNROLL for (int tap = 0; tap < 9; ++tap) zeros -= own[2 * tap] == 0.f;
        masked |= zeros < 9 ? zeros : Ints{};
        winograd::along_both<3, Scheme::filter>(
            g_.turned ? Matrix<Floats>{own + 16, -6, -2} : Matrix<Floats>{own, 6, 2},
            winograd::into(target.square_in_panels(i + k / 2, column + k % 2 * kLanes)));
      }
    }
    return sum_lanes<std::int32_t>(masked) == 0;
  }

  // False if a sum is not finite.
  MINIFW_HOT bool write_outputs(Index first, Index end, Index channel, Index channels,
                                const Spectra& sums, const float* bias, float slope) const {
    Scratch<Floats> pixels((end - first) * across_ * kWrites * kWrites);
    Ints poison{};
    for (Index c = 0; c < channels; c += kLanes) {
      Index lanes = std::min<Index>(kLanes, channels - c);
      Floats added = bias ? load(bias + channel + c, lanes) : Floats{};
      auto write = [&](const Region& region, const auto& for_each_tile) {
        for_each_tile([&](Index tile, Matrix<Floats> square) {
          winograd::along_both<kSide, Scheme::output>(
              sums.square(tile, c), [&](int i, int j, Floats sum) {
                poison |= (Ints)(sum - sum), square.at(i, j) = sum + added;
              });
        });
        for (Index k = 0; slope != 1 && k < region.height * region.width; ++k)
          pixels[k] = rectified(pixels[k], slope);
        region.write(g_.output, +pixels);
      };
      for_each_rectangle<kWrites, kWrites>(first, end, channel + c, lanes, pixels, write);
    }
    return sum_lanes<float>((Floats)poison) == 0;
  }

  MINIFW_FLAT void write_filters(const Spectra& sums, Index ins, Index outs, float* target) const {
    Scratch<Floats> taps(9 * ins);
    for (Index o = 0; o < outs; o += kLanes) {
      for (Index i = 0; i < ins; ++i) {
        winograd::along_both<kSide, Scheme::filter_gradient>(sums.square(i, o),
                                                             winograd::into({taps + 9 * i, 3, 1}));
      }
      copy_matrix<float>({reinterpret_cast<float*>(+taps), 1, kLanes},
                         {target + o * g_.ins * 9, g_.ins * 9, 1},
                         std::min<Index>(kLanes, outs - o), 9 * ins);
    }
  }

  // The taps of a filter's gradient share their rounding errors, so one that is far below the
  // largest is summed again by its definition. False if many are, or if one is not finite.
  bool mend_small_taps(Index begin, Index end) const {
    for (Index filter = begin, allowed = 4 + (end - begin) / 16; filter < end; ++filter) {
      float *taps = g_.weight + 9 * filter, least = HUGE_VALF, total = 0;
      MINIFW_UNROLL for (int tap = 0; tap < 9; ++tap) least = std::min(least, std::abs(taps[tap])),
                                                      total += std::abs(taps[tap]);
      if (!std::isfinite(total)) return false;
      float small = total / 16384;
      for (int tap = 0; least < small && tap < 9; ++tap) {
        if (std::abs(taps[tap]) >= small) continue;
        if (--allowed < 0) return false;
        taps[tap] = tap_gradient(filter / g_.ins, filter % g_.ins, tap / 3, tap % 3);
      }
    }
    return true;
  }

  float tap_gradient(Index out, Index in, Index down, Index across) const {
    const Images<>&input = g_.input, &grads = g_.output;
    Index left = g_.x.start(0) + across * across_, stride = g_.x.stride;
    Index first = ceil_div(std::max<Index>(-left, 0), stride),
          end = std::min(grads.width, ceil_div(input.width - left, stride));
    double total = 0;
    for (Index image = 0; image < grads.count; ++image) {
      for (Index row = 0; row < grads.height; ++row) {
        Index y = g_.y.start(row) + down * down_;
        if (y < 0 || y >= input.height) continue;
        const float *pixels = input.row(image, out / g_.outs * g_.ins + in, y),
                    *grad = grads.row(image, out, row);
        float sum = 0;
        for (Index x = first; x < end; ++x)
          sum += grad[x * grads.column_stride] * pixels[(left + x * stride) * input.column_stride];
        total += sum;
      }
    }
    return total;
  }

  const Geometry& g_;
  Index down_, across_;           // the dilation
  Index rows_, columns_, cells_;  // an image has `down_` interleaved grids of rows × columns cells
};

}  // namespace minifw
