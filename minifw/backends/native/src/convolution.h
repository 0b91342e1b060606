// 2-D convolution and its two gradients: the choice between the ways to compute them.
//
// In all of them a value reaches only the windows that hold it, even through rounding. Winograd's
// F(2×2, 3×3) keeps to that, and F(4×4, 3×3) would not.
#pragma once

#include "depthwise.h"
#include "large_windows.h"
#include "patches.h"
#include "winograd.h"

namespace minifw {

inline bool is_depthwise(const Geometry& g) { return g.ins == 1 && g.outs == 1; }

// How many places of a row a kernel gets at once, or 0 for `LargeWindows`. For each segment
// `Patches` packs its filters anew and reads a window's span again, so it gets many more.
inline Index segment_of(const Geometry& g) {
  if (is_depthwise(g)) return Depthwise::segment(g);
  return std::max<Index>(std::max<Index>(8192, 16 * g.x.span()) / g.x.stride, 1024);
}

// The stride of a 3×3 window that `Winograd` has tiles for, or else 0.
inline Index winograd_stride(const Geometry& g) {
  if (g.y.taps != 3 || g.x.taps != 3 || g.y.stride != g.x.stride || is_depthwise(g)) return 0;
  if (g.x.stride == 1) return g.x.dilation <= 64;  // a task holds at least a whole cell
  return g.x.stride == 2 && g.y.dilation == 1 && g.x.dilation == 1 ? 2 : 0;
}

inline void convolve(Array<> x, Array<> weight, Array<> biases, Result<> result,
                     const WindowFields& window, Index groups, float slope, bool allows_winograd) {
  const Geometry g(x, weight, result, window, groups);
  require(biases.is_none_or_vector_of(g.output.channels), "convolution: invalid bias");
  const WithoutGil scope;
  Index stride = allows_winograd ? winograd_stride(g) : 0;
  if (stride == 1 && Winograd<winograd::UnitStride>(g).convolve(biases.data, slope)) return;
  if (stride == 2 && Winograd<winograd::DoubleStride>(g).convolve(biases.data, slope)) return;
  if (!segment_of(g)) return LargeWindows(g).forward(biases.data, slope);
  auto finish = [&](Matrix<> sums, Index places, Index channel, Index lanes) {
    Floats added = biases ? load(biases.data + channel, lanes) : Floats{};
    for (Index k = 0; (biases || slope != 1) && k < places; ++k)
      store(&sums.at(k, 0), rectified(load(&sums.at(k, 0)) + added, slope));
  };
  g.for_each_segment(segment_of(g), [&](const Geometry& part, bool) {
    if (is_depthwise(g)) return Depthwise(part).forward(biases.data, slope);
    Patches<float>(part).forward(finish);
  });
}

// For x and a weight that have a pair of 16-bit channels in each element. The sums, which must fit
// in 32 bits, get the bias and the slope, and are then clamped and truncated.
inline void convolve_pairs(Array<std::int32_t> x, Array<std::int32_t> weight,
                           Array<std::int32_t> biases, Result<std::int32_t> result,
                           const WindowFields& window, Index groups, double slope, std::int32_t low,
                           std::int32_t high) {
  const GeometryOf<std::int32_t> g(x, weight, result, window, groups);
  require(biases.is_none_or_vector_of(g.output.channels) && std::isfinite(slope),
          "convolution: invalid bias or slope");
  auto finish = [&](Matrix<std::int32_t> sums, Index places, Index channel, Index lanes) {
    Wide added =
        __builtin_convertvector(biases ? load(biases.data + channel, lanes) : Ints{}, Wide);
    for (Index k = 0; k < places; ++k) {
      Wide values = __builtin_convertvector(load(&sums.at(k, 0)), Wide) + added;
      MINIFW_UNROLL for (Index half = 0; half < kLanes; half += kLanes / 2) {
        Doubles value = load((double*)&values + half);
        store((double*)&values + half,
              formulas::clamp(value < 0 ? value * slope : value, low, high));
      }
      store(&sums.at(k, 0), __builtin_convertvector(values, Ints));
    }
  };
  const WithoutGil scope;
  Patches<std::int32_t>(g).forward(finish);
}

inline void convolve_input_gradient(Array<> grad, Array<> weight, Result<> result,
                                    const WindowFields& window, Index groups,
                                    bool allows_winograd) {
  const Geometry g(result, weight, grad, window, groups);
  const WithoutGil scope;
  const Geometry back = g.reversed();
  Index stride = allows_winograd ? winograd_stride(g) : 0;
  if (stride == 1 && Winograd<winograd::UnitStride>(back).convolve(nullptr, 1)) return;
  if (stride == 2 && g.y.before % 2 && g.x.before % 2 &&
      Winograd<winograd::HalfStride>(back).convolve(nullptr, 1)) {
    return;
  }
  if (!segment_of(g)) return LargeWindows(g).input_gradient();
  // The reversed convolution pads the gradient with zeros, which only a finite weight leaves zero.
  bool reverses = is_depthwise(g) && g.has_unit_stride() &&
                  std::all_of(g.weight, g.weight + g.weight_size(),
                              [](float weight) { return std::isfinite(weight); });
  g.for_each_input_segment(segment_of(g), [&](const Geometry& part) {
    if (reverses) return Depthwise(part.reversed()).forward(nullptr, 1);
    if (is_depthwise(g)) return Depthwise(part).input_gradient();
    Patches<float>(part).input_gradient();
  });
}

inline void convolve_weight_gradient(Array<> grad, Array<> x, Result<> result,
                                     const WindowFields& window, Index groups,
                                     bool allows_winograd) {
  const Geometry g(x, result, grad, window, groups);
  const WithoutGil scope;
  Index stride = allows_winograd ? winograd_stride(g) : 0;
  if (stride == 1 && Winograd<winograd::UnitStride>(g).weight_gradient()) return;
  if (stride == 2 && Winograd<winograd::DoubleStride>(g).weight_gradient()) return;
  if (!segment_of(g)) return LargeWindows(g).weight_gradient();
  Index size = g.weight_size();
  Scratch<float> share(g.x.output > segment_of(g) ? size : 0);
  g.for_each_segment(segment_of(g), [&](Geometry part, bool is_first) {
    if (!is_first) part.weight = share;
    is_depthwise(g) ? Depthwise(part).weight_gradient() : Patches<float>(part).weight_gradient();
    if (!is_first) add_to(g.weight, share, size);
  });
}

}  // namespace minifw
