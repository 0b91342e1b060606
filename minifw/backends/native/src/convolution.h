// 2-D convolution and its two gradients: the choice between the two ways to compute them.
//
// Both add up the products of the definition and no others, so a value reaches only the windows
// that hold it. A faster algorithm has to keep to that, which Winograd's F(4×4, 3×3) does not.
#pragma once

#include "depthwise.h"
#include "patches.h"

namespace minifw {

inline bool is_depthwise(const Geometry& g) { return g.ins == 1 && g.outs == 1; }

inline void convolve(py::handle x, py::handle weight, py::handle bias, py::handle result,
                     const WindowFields& window, Index groups, float slope) {
  Array<> biases(bias);
  const Geometry g(Array<>(x), Array<>(weight), writable_array(result), window, groups);
  require(biases.is_none_or_vector_of(g.output.channels), "convolution: invalid bias");
  py::gil_scoped_release released;
  if (is_depthwise(g)) return Depthwise(g).forward(biases.data, slope);
  Patches<float>(g).forward([&](Matrix<> sums, Index places, Index channel, Index lanes) {
    Floats added = biases ? load(biases.data + channel, lanes) : Floats{};
    for (Index k = 0; (biases || slope != 1) && k < places; ++k) {
      store(&sums.at(k, 0), rectified(load(&sums.at(k, 0)) + added, slope));
    }
  });
}

// For x and a weight that have a pair of 16-bit channels in each element. The sums, which must fit
// in 32 bits, get the bias and the slope, and are then clamped and truncated.
inline void convolve_pairs(py::handle x, py::handle weight, py::handle bias, py::handle result,
                           const WindowFields& window, Index groups, double slope, std::int32_t low,
                           std::int32_t high) {
  using Pairs = Array<std::int32_t>;
  using Doubles = Vector<double>;
  using Halves = Vector<std::int32_t, kVectorBytes / 2>;
  Pairs biases(bias);
  const GeometryOf<std::int32_t> g(Pairs(x), Pairs(weight), writable_array<std::int32_t>(result),
                                   window, groups);
  require(biases.is_none_or_vector_of(g.output.channels) && std::isfinite(slope),
          "convolution: invalid bias or slope");
  py::gil_scoped_release released;
  Patches<std::int32_t>(g).forward(
      [&](Matrix<std::int32_t> sums, Index places, Index channel, Index lanes) {
        Ints both = biases ? load(biases.data + channel, lanes) : Ints{};
        for (Index half = 0; half < kLanes; half += kLanes / 2) {
          Halves words;
          std::memcpy(&words, reinterpret_cast<std::int32_t*>(&both) + half, sizeof words);
          const Doubles added = __builtin_convertvector(words, Doubles), least = splat<double>(low),
                        most = splat<double>(high);
          for (Index k = 0; k < places; ++k) {
            std::memcpy(&words, &sums.at(k, half), sizeof words);
            Doubles value = __builtin_convertvector(words, Doubles) + added;
            value = value < 0 ? value * slope : value;
            words = __builtin_convertvector(value < least  ? least
                                            : value > most ? most
                                                           : value,
                                            Halves);
            std::memcpy(&sums.at(k, half), &words, sizeof words);
          }
        }
      });
}

inline void convolve_input_gradient(py::handle grad, py::handle weight, py::handle result,
                                    const WindowFields& window, Index groups) {
  const Geometry g(writable_array(result), Array<>(weight), Array<>(grad), window, groups);
  py::gil_scoped_release released;
  if (is_depthwise(g))
    return g.has_unit_stride() ? Depthwise(g.reversed()).forward(nullptr, 1)
                               : Depthwise(g).input_gradient();
  Patches<float>(g).input_gradient();
}

inline void convolve_weight_gradient(py::handle grad, py::handle x, py::handle result,
                                     const WindowFields& window, Index groups) {
  const Geometry g(Array<>(x), writable_array(result), Array<>(grad), window, groups);
  py::gil_scoped_release released;
  if (is_depthwise(g)) return Depthwise(g).weight_gradient();
  Patches<float>(g).weight_gradient();
}

}  // namespace minifw
