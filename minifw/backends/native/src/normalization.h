// Layer norm and RMS norm of the rows of a contiguous matrix, and the moments and gradients of
// batch norm for a contiguous array [batch, channel, ...]:
//   y = (x - center) * scale * weight + bias,  scale = 1 / sqrt(mean((x - center)²) + eps),
// where the center is the mean, or for RMS norm zero.
#pragma once

#include "softmax.h"

namespace minifw {

template <class T>
MINIFW_INLINE Vector<T> load_or(const T* source, Index k, Index count, int absent) {
  return source ? load(source + k, count) : splat<T>(absent);
}

// Fills `y`, and `kept` with each row's center and scale.
template <class T>
void layer_norm(Array<T> x, Array<T> weights, Array<T> biases, Result<T> y, Result<T> kept,
                double eps, bool centers) {
  require(has_rows(x) && x.contiguous() && y.laid_out_like(x), "layer_norm: invalid input");
  Index width = x.shape(-1);
  require(weights.is_none_or_vector_of(width) && biases.is_none_or_vector_of(width) &&
              kept.is_matrix_of(x.size() / width, 2),
          "layer_norm: shapes do not match");
  auto normalize = [&, w = weights.data, b = biases.data](Index row, Index start) {
    T *from = x.data + start, *to = y.data + start;
    auto values = [=](Index k, Index n) { return load(from + k, n); };
    T center = centers ? sum_of<T>(width, values) / width : 0;
    double squares = sum_of<T>(width, [=](Index k, Index n) {
      Vector<T> deviation = first_lanes(values(k, n) - center, n);
      return deviation * deviation;
    });
    T scale = 1 / std::sqrt(T(squares / width + eps));
    kept.data[2 * row] = center, kept.data[2 * row + 1] = scale;
    for_each_vector<T>(0, width, [=](Index k, Index n) {
      store(to + k, (values(k, n) - center) * scale * load_or(w, k, n, 1) + load_or(b, k, n, 0), n);
    });
  };
  for_each_row(kept.shape(0), width, 2, normalize);
}

// Fills `for_input`, and `sums` [parts, 2 * width] with the gradients of
// the weight and the bias from that many runs of rows.
template <class T>
void layer_norm_gradients(Array<T> grads, Array<T> x, Array<T> weights, Array<T> kept,
                          Result<T> for_input, Result<T> sums, bool centers) {
  require(has_rows(x) && x.contiguous() && grads.laid_out_like(x) && for_input.laid_out_like(x) &&
              has_rows(sums),
          "layer_norm: invalid gradient");
  Index width = x.shape(-1), rows = x.size() / width, parts = sums.shape(0);
  require(weights.is_none_or_vector_of(width) && kept.is_matrix_of(rows, 2) &&
              sums.is_matrix_of(parts, 2 * width),
          "layer_norm: shapes do not match");
  for_each_row(
      parts, 2 * width, 2.0 * rows / parts, [&, w = weights.data](Index part, Index start) {
        T *for_weight = sums.data + start, *for_bias = for_weight + width;
        std::fill_n(for_weight, 2 * width, 0);
        for (Index row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
          T *g = grads.data + row * width, *from = x.data + row * width,
            *to = for_input.data + row * width;
          T center = kept.data[2 * row], scale = kept.data[2 * row + 1];
          auto normalized = [=](Index k, Index n) { return (load(from + k, n) - center) * scale; };
          auto weighted = [=](Index k, Index n) { return load(g + k, n) * load_or(w, k, n, 1); };
          T offset = centers ? sum_of<T>(width, weighted) / width : 0;
          auto both = [=](Index k, Index n) {
            return first_lanes(weighted(k, n) * normalized(k, n), n);
          };
          T slope = sum_of<T>(width, both) / width;
          for_each_vector<T>(0, width, [=](Index k, Index n) {
            Vector<T> own = load(g + k, n), unit = normalized(k, n);
            store(to + k, (weighted(k, n) - offset - unit * slope) * scale, n);
            store(for_weight + k, load(for_weight + k, n) + own * unit, n);
            store(for_bias + k, load(for_bias + k, n) + own, n);
          });
        }
      });
}

// Each pass of batch norm goes through memory in order, a *plane* (one channel of one sample) at a
// time. The planes' sums are then added for each channel, so none depends on the number of threads.
struct Planes {
  Index batch, channels, size;

  explicit Planes(const Array<>& x)
      : batch(x.shape(0)), channels(x.shape(1)), size(x.size_from(2)) {}

  static bool are_long_in(const Array<>& x) {
    return x.contiguous() && x.ndim() > 2 && x.size() && x.size_from(2) >= kLanes;
  }

  // Calls body(plane, channel, where it starts) for each plane.
  template <class Body> void for_each(const Body& body) const {
    for_each_row(batch * channels, size, 1,
                 [&](Index plane, Index start) { body(plane, plane % channels, start); });
  }

  // The sum of term(plane) over a channel's planes.
  template <class Term> double sum(Index channel, const Term& term) const {
    double total = 0;
    for (Index n = 0; n < batch; ++n) total += term(n * channels + channel);
    return total;
  }
};

inline py::object channel_moments(Array<> x) {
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
  return py::make_tuple(centers, variances);
}

// The gradients for the input (if it is needed), the weight and the bias. `BatchNorm.backward` is
// the reference.
inline py::object batch_norm_gradients(Array<> given, bool needs_input, Array<> x, Array<> weights,
                                       Array<> centers, Array<> variances, bool training,
                                       double eps) {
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
  if (!needs_input) return py::make_tuple(py::none(), for_weight, for_bias);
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
  return py::make_tuple(for_input, for_weight, for_bias);
}

}  // namespace minifw
