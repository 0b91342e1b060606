// Batch normalisation of a contiguous array [batch, channel, ...].
//
// Each pass goes through memory in order, a *plane* (one channel of one sample) at a time. The
// planes' sums are then added for each channel, so none depends on the number of threads.
#pragma once

#include <cmath>

#include "array.h"
#include "memory.h"
#include "parallel.h"

namespace minifw {

struct Planes {
  Index batch, channels, size;

  explicit Planes(const Array<>& x)
      : batch(x.shape(0)), channels(x.shape(1)), size(x.size_from(2)) {}

  static bool are_long_in(const Array<>& x) {
    return x.contiguous() && x.ndim() > 2 && x.size() && x.size_from(2) >= kLanes;
  }

  // Calls body(plane, channel, where it starts) for each plane, with the GIL released.
  template <class Body> void for_each(const Body& body) const {
    py::gil_scoped_release released;
    parallel_for(batch * channels, size + 16, [&](Index begin, Index end) MINIFW_FLAT {
      for (Index plane = begin, channel = begin % channels; plane < end; ++plane) {
        body(plane, channel, plane * size);
        if (++channel == channels) channel = 0;
      }
    });
  }

  // The sum of term(plane) over a channel's planes.
  template <class Term> double sum(Index channel, const Term& term) const {
    double total = 0;
    for (Index n = 0; n < batch; ++n) total += term(n * channels + channel);
    return total;
  }
};

inline py::object channel_moments(py::handle input) {
  Array<> x(input);
  if (!Planes::are_long_in(x)) return declined();
  const Planes planes(x);
  // For each plane: nearly its mean, and the sums of the deviations from that and of their squares.
  struct Sums {
    double guess, first, second;
  };
  Scratch<Sums> sums(planes.batch * planes.channels);
  planes.for_each([&, size = planes.size](Index plane, Index, Index start) {
    const float* from = x.data + start;
    double total = sum_of(size, [=](Index k, Index n) { return load(from + k, n); });
    float guess = total / size;
    sums[plane] = {guess, total - double(guess) * size, sum_of(size, [=](Index k, Index n) {
                     Floats deviation = first_lanes(load(from + k, n) - guess, n);
                     return deviation * deviation;
                   })};
  });
  auto centers = Array<>::empty({planes.channels}), variances = Array<>::empty({planes.channels});
  double count = double(planes.batch) * planes.size;
  for (Index channel = 0; channel < planes.channels; ++channel) {
    double center = planes.sum(channel, [&](Index p) {
      return sums[p].guess * planes.size + sums[p].first;
    }) / count;
    centers.data[channel] = center;
    variances.data[channel] = planes.sum(channel, [&](Index p) {
      double shift = sums[p].guess - center;
      return sums[p].second + shift * (2 * sums[p].first + shift * planes.size);
    }) / count;
  }
  return py::make_tuple(centers.object(), variances.object());
}

inline py::object batch_norm(py::handle input, py::handle center, py::handle scale,
                             py::handle shift) {
  Array<> x(input), centers(center), scales(scale), shifts(shift);
  if (!Planes::are_long_in(x)) return declined();
  const Planes planes(x);
  for (const Array<>* vector : {&centers, &scales, &shifts}) {
    if (!vector->is_vector_of(planes.channels)) return declined();
  }
  Array<> result = x.empty_like();
  planes.for_each([&](Index, Index channel, Index start) {
    float *from = x.data + start, *to = result.data + start;
    float middle = centers.data[channel], factor = scales.data[channel],
          added = shifts.data[channel];
    for_each_vector(0, planes.size, [=](Index k, Index n) {
      store(to + k, (load(from + k, n) - middle) * factor + added, n);
    });
  });
  return result.object();
}

// The gradients for the input (if it is needed), the weight and the bias. `BatchNorm.backward` is
// the reference.
inline py::object batch_norm_gradients(py::handle grad, bool needs_input, py::handle input,
                                       py::handle weight, py::handle center, py::handle variance,
                                       bool training, double eps) {
  Array<> x(input), given(grad), weights(weight), centers(center), variances(variance);
  if (!Planes::are_long_in(x) || !given) return declined();
  const Planes planes(x);
  const Index channels = planes.channels, size = planes.size;
  if (!centers.is_vector_of(channels) || !variances.is_vector_of(channels) ||
      !weights.is_none_or_vector_of(channels)) {
    return declined();
  }
  Array<> grads = given.as_laid_out(x);
  Scratch<double> sums(2 * planes.batch * channels);
  planes.for_each([&](Index plane, Index channel, Index start) {
    float *g = grads.data + start, *from = x.data + start, middle = centers.data[channel];
    sums[2 * plane + 1] = sum_of(
        size, [=](Index k, Index n) { return load(g + k, n) * (load(from + k, n) - middle); });
    sums[2 * plane] = sum_of(size, [=](Index k, Index n) { return load(g + k, n); });
  });
  auto for_weight = Array<>::empty({channels}), for_bias = Array<>::empty({channels});
  Scratch<float> scales(channels);
  for (Index channel = 0; channel < channels; ++channel) {
    scales[channel] = 1 / std::sqrt(variances.data[channel] + eps);
    for_bias.data[channel] = planes.sum(channel, [&](Index p) { return sums[2 * p]; });
    for_weight.data[channel] =
        scales[channel] * planes.sum(channel, [&](Index p) { return sums[2 * p + 1]; });
  }
  if (!needs_input) return py::make_tuple(py::none(), for_weight.object(), for_bias.object());
  Array<> for_input = x.empty_like();
  planes.for_each([&, share = float(1.0 / planes.batch / size)](Index, Index channel, Index start) {
    float *g = grads.data + start, *from = x.data + start, *to = for_input.data + start;
    float middle = centers.data[channel],
          factor = scales[channel] * (weights ? weights.data[channel] : 1);
    float offset = for_bias.data[channel] * share,
          slope = scales[channel] * for_weight.data[channel] * share;
    for_each_vector(0, size, [=](Index k, Index n) {
      Floats through_moments = training ? offset + (load(from + k, n) - middle) * slope : Floats{};
      store(to + k, (load(g + k, n) - through_moments) * factor, n);
    });
  });
  return py::make_tuple(for_input.object(), for_weight.object(), for_bias.object());
}

}  // namespace minifw
