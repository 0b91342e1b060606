// 2-D convolution and its two gradients: the choice among the three ways to compute them.
#pragma once

#include <optional>

#include "depthwise.h"
#include "direct.h"
#include "winograd.h"

namespace minifw {

inline bool is_depthwise(const Geometry& g) { return g.ins == 1 && g.outs == 1 && g.groups >= 4; }

// The Winograd convolution of the input, or else of the output's gradient, if that is the faster.
inline std::optional<Winograd> as_winograd(const Geometry& g, bool backward) {
  const Slide &y = g.y, &x = g.x;
  if (y.taps != 3 || x.taps != 3 || y.stride != 1 || x.stride != 1) return std::nullopt;
  Winograd winograd = backward ? Winograd(g.output, g.input, g.groups, 2 * y.dilation - y.before,
                                          2 * x.dilation - x.before, y.dilation, x.dilation)
                               : Winograd(g.input, g.output, g.groups, y.before, x.before, y.dilation, x.dilation);
  double places = double(g.output.count) * (y.output + y.dilation) * (x.output + x.dilation);
  double direct = places * g.groups * (9.0 * g.ins * g.outs / 2 + 4 * (g.ins + g.outs)) / kLanes;
  // A small one gains little, and is more likely to be checked against exact numbers.
  return direct > 20000 && winograd.cost() < direct ? std::optional(winograd) : std::nullopt;
}

// `by_definition` rules out Winograd, which is not exact on whole numbers.
inline void convolve(py::handle x, py::handle weight, py::handle bias, py::handle result,
                     const WindowFields& window, Index groups, float slope, bool by_definition) {
  Array<> biases(bias);
  const Geometry g(Array<>(x), Array<>(weight), writable_array(result), window, groups);
  require(biases.is_none_or_vector_of(g.output.channels), "convolution: invalid bias");
  py::gil_scoped_release released;
  if (is_depthwise(g)) return Depthwise(g).forward(biases.data, slope);
  auto winograd = by_definition ? std::nullopt : as_winograd(g, false);
  if (winograd && winograd->convolve({g.weight, 9 * g.ins, 9}, false, biases.data, slope)) return;
  Direct<float>(g).forward([&](float* sums, Index count, Index channel) {
    float added = biases ? biases.data[channel] : 0;
    if (slope == 1) return added;
    for (Index k = 0; k < count; k += kLanes) store(sums + k, rectified(load(sums + k) + added, slope));
    return 0.f;
  });
}

// For x and a weight that have a pair of 16-bit channels in each element. The sums, which must fit
// in 32 bits, get the bias and the slope, and are then clamped and truncated.
inline void convolve_pairs(py::handle x, py::handle weight, py::handle bias, py::handle result,
                           const WindowFields& window, Index groups, double slope, std::int32_t low, std::int32_t high) {
  using Pairs = Array<std::int32_t>;
  using Doubles = Vector<double>;
  using Halves = Vector<std::int32_t, kVectorBytes / 2>;
  Pairs biases(bias);
  const GeometryOf<std::int32_t> g(Pairs(x), Pairs(weight), writable_array<std::int32_t>(result), window, groups);
  require(biases.is_none_or_vector_of(g.output.channels) && std::isfinite(slope), "convolution: invalid bias or slope");
  py::gil_scoped_release released;
  Direct<std::int32_t>(g).forward([&](std::int32_t* sums, Index count, Index channel) {
    double added = biases ? biases.data[channel] : 0;
    for (Index k = 0; k < count; k += kLanes / 2) {
      Halves words;
      std::memcpy(&words, sums + k, sizeof words);
      Doubles value = __builtin_convertvector(words, Doubles) + added;
      value = value < 0 ? value * slope : value;
      value = value < low ? splat<double>(low) : value > high ? splat<double>(high) : value;
      words = __builtin_convertvector(value, Halves);
      std::memcpy(sums + k, &words, sizeof words);
    }
    return 0;
  });
}

inline void convolve_input_gradient(py::handle grad, py::handle weight, py::handle result,
                                    const WindowFields& window, Index groups) {
  const Geometry g(writable_array(result), Array<>(weight), Array<>(grad), window, groups);
  py::gil_scoped_release released;
  if (is_depthwise(g)) return Depthwise(g).input_gradient();
  auto winograd = as_winograd(g, true);
  if (winograd && winograd->convolve({g.weight, 9, 9 * g.ins}, true, nullptr, 1)) return;
  Direct<float>(g).input_gradient();
}

inline void convolve_weight_gradient(py::handle grad, py::handle x, py::handle result,
                                     const WindowFields& window, Index groups) {
  const Geometry g(Array<>(x), writable_array(result), Array<>(grad), window, groups);
  py::gil_scoped_release released;
  if (is_depthwise(g)) return Depthwise(g).weight_gradient();
  auto winograd = as_winograd(g, false);
  if (winograd && winograd->weight_gradient(g.weight)) return;
  Direct<float>(g).weight_gradient();
}

}  // namespace minifw
