// Batch normalisation of a contiguous array [batch, channel, ...].
//
// A task takes whole channels, so its second pass over one finds it in the cache, and no sum
// depends on the number of threads.
#pragma once

#include <cmath>

#include "array.h"
#include "parallel.h"

namespace minifw {

// A contiguous array seen as [outer, channels, inner].
struct Channels {
  Index outer, count, inner;

  // Calls body(channel) for each channel, with the GIL released.
  template <class Body> void in_parallel(double passes, const Body& body) const {
    py::gil_scoped_release released;
    parallel_for(count, passes * outer * inner / 2, [&](Index begin, Index end) {
      for (Index channel = begin; channel < end; ++channel) body(channel);
    });
  }

  // Calls body(start, count) for each vector of a channel.
  template <class Body> MINIFW_INLINE void each_vector(Index channel, const Body& body) const {
    for (Index n = 0; n < outer; ++n) {
      Index start = (n * count + channel) * inner;
      for_each_vector(start, start + inner, body);
    }
  }

  // The sum of term(start, count) over the vectors of a channel.
  template <class Term> MINIFW_INLINE double sum(Index channel, const Term& term) const {
    double total = 0;
    for (Index n = 0; n < outer; ++n) {
      Index start = (n * count + channel) * inner;
      total += sum_of(inner, [&](Index k, Index lanes) { return term(start + k, lanes); });
    }
    return total;
  }
};

inline bool has_long_channels(const Array<>& x) {
  return x.contiguous() && x.ndim() > 2 && x.size() && x.size_from(2) >= kLanes;
}

inline Channels channels_of(const Array<>& x) { return {x.shape(0), x.shape(1), x.size_from(2)}; }

inline py::object channel_moments(py::handle input) {
  Array<> x(input);
  if (!has_long_channels(x)) return declined();
  const Channels channels = channels_of(x);
  auto centers = Array<>::empty({channels.count}), variances = Array<>::empty({channels.count});
  const float* data = x.data;
  double count = double(channels.outer) * channels.inner;
  channels.in_parallel(2, [&](Index channel) {
    float center =
        channels.sum(channel, [=](Index k, Index n) { return load(data + k, n); }) / count;
    centers.data[channel] = center;
    variances.data[channel] = channels.sum(channel, [=](Index k, Index n) {
      Floats deviation = first_lanes(load(data + k, n) - center, n);
      return deviation * deviation;
    }) / count;
  });
  return py::make_tuple(centers.object(), variances.object());
}

inline py::object batch_norm(py::handle input, py::handle center, py::handle scale,
                             py::handle shift) {
  Array<> x(input), centers(center), scales(scale), shifts(shift);
  if (!has_long_channels(x)) return declined();
  const Channels channels = channels_of(x);
  for (const Array<>* vector : {&centers, &scales, &shifts}) {
    if (!vector->is_vector_of(channels.count)) return declined();
  }
  Array<> result = x.empty_like();
  channels.in_parallel(2, [&, source = x.data, target = result.data](Index channel) {
    float middle = centers.data[channel], factor = scales.data[channel],
          added = shifts.data[channel];
    channels.each_vector(channel, [=](Index k, Index n) {
      store(target + k, (load(source + k, n) - middle) * factor + added, n);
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
  if (!has_long_channels(x) || !given) return declined();
  const Channels channels = channels_of(x);
  if (!centers.is_vector_of(channels.count) || !variances.is_vector_of(channels.count) ||
      !(weight.is_none() || weights.is_vector_of(channels.count))) {
    return declined();
  }
  Array<> grads = given.as_laid_out(x),
          for_input = needs_input ? x.empty_like() : Array<>(py::none());
  auto for_weight = Array<>::empty({channels.count}), for_bias = Array<>::empty({channels.count});
  double count = double(channels.outer) * channels.inner;
  channels.in_parallel(
      4, [&, source = x.data, g = grads.data, target = for_input.data](Index channel) {
        float middle = centers.data[channel];
        double scale = 1 / std::sqrt(variances.data[channel] + eps);
        double total = channels.sum(channel, [=](Index k, Index n) { return load(g + k, n); });
        double moment = scale * channels.sum(channel, [=](Index k, Index n) {
          return load(g + k, n) * (load(source + k, n) - middle);
        });
        for_bias.data[channel] = total;
        for_weight.data[channel] = moment;
        if (!target) return;
        float factor = scale * (weights ? weights.data[channel] : 1);
        float offset = total / count, slope = scale * moment / count;
        channels.each_vector(channel, [=](Index k, Index n) {
          Floats through_moments =
              training ? offset + (load(source + k, n) - middle) * slope : Floats{};
          store(target + k, (load(g + k, n) - through_moments) * factor, n);
        });
      });
  return py::make_tuple(for_input.object(), for_weight.object(), for_bias.object());
}

}  // namespace minifw
